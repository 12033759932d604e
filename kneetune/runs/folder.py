"""Reading and writing a run folder. Only the driver writes, and only while it holds the lock.

config.yaml  exams.parquet                  what the run is
trials/<key>/record.json                    replaced last: this is what commits a checkpoint
trials/<key>/tuning.parquet                 outputs of every epoch
trials/<key>/epoch-<n>/                     weights, and the state to go on from
test.parquet                                outputs of the kept weights, which no choice reads
test_slices.parquet, train.parquet,         the same for slices, for the train split, and for a segmenter's
tuning.parquet                              tuning distances; each only where it is needed
"""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property
from pathlib import Path

import pandas as pd
from filelock import FileLock, Timeout

from kneetune.errors import UserError, listing
from kneetune.files import link_or_copy, remove, replacing, write_text
from kneetune.outputs import claim
from kneetune.runs.description import Description, read_description, write_description
from kneetune.runs.mirror import Mirror
from kneetune.runs.parquet import write_table
from kneetune.runs.record import Record, read_record
from kneetune.runs.storage import Place
from kneetune.trainables.results import STATE, WEIGHTS

CONFIG, EXAMS, SCRATCH = "config.yaml", "exams.parquet", ".scratch"
WRITTEN = (
    CONFIG, SCRATCH, "trials", "trials.csv", "epochs.csv", "splits.csv", "summary.json", "export", "report.html",
    "optuna.db", "tensorboard", "roi",
)  # fmt: skip
BUSY = "another kneetune command is working in this run folder; see `kneetune status` and `kneetune cancel`"
LABEL = "label."  # before a task's name in exams.parquet


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().absolute()
        self.scratch = self.path / SCRATCH  # checkpoints on their way in
        self.mirror: Mirror | None = None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The lock dies with its process, so a crash leaves none behind."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / ".lock").acquire(timeout=0.5)  # `busy` holds it for a moment
        except Timeout:
            raise UserError(f"{self.path}: {BUSY}") from None
        with lock:
            remove(self.scratch)
            try:
                yield
            finally:
                shutil.rmtree(self.scratch, ignore_errors=True)

    def busy(self) -> bool:
        """Whether some command holds the lock."""
        try:
            with FileLock(self.path / ".lock", timeout=0) if (self.path / ".lock").exists() else nullcontext():
                return False
        except Timeout:
            return True

    def refuse_if_busy(self) -> None:
        if self.busy():
            raise UserError(f"{self.path}: {BUSY}")

    def admit(self, description: Description) -> None:
        """Check that nothing is here but this very run."""
        claim(self.path, EXAMS, WRITTEN)
        if (self.path / CONFIG).exists() and self.records():
            old, new = self.description.identity, description.identity
            changes = [
                f"{key}: was {old.get(key, 'the default')}, now {new.get(key, 'the default')}"
                for key in sorted(old.keys() | new.keys())
                if old.get(key) != new.get(key)
            ]
            if changes:
                raise UserError(f"out: {self.path} holds a different run; choose another folder.{listing(changes)}")

    def begin(self, description: Description, exams: pd.DataFrame) -> None:
        self.admit(description)
        write_table(self.path / EXAMS, exams)
        write_description(self.path / CONFIG, description)
        self.description, self.exams = description, exams

    @cached_property
    def description(self) -> Description:
        file = self.path / CONFIG
        if (self.path / "selection.yaml").is_file():
            raise UserError(f"{self.path}: is a selection from other runs, which its selection.yaml names")
        if not (file.is_file() and (self.path / EXAMS).is_file()):
            raise UserError(f"{self.path}: is not a run folder (it needs {CONFIG} and {EXAMS})")
        return read_description(file)

    @cached_property
    def exams(self) -> pd.DataFrame:
        """Indexed by id: `patient`, `group`, `split`, `fold`, and `label.<task>`."""
        return pd.read_parquet(self.path / EXAMS)

    def records(self) -> list[Record]:
        """The trials that have started."""
        return [read_record(file) for file in sorted(self.path.glob("trials/*/record.json"))]

    def save(self, record: Record) -> None:
        """Write the record, and then delete what it no longer refers to."""
        write_text(self._trial(record) / "record.json", record.model_dump_json(indent=1))
        self.tidy(record)
        if self.mirror:
            self.mirror.push(self._trial(record))

    def tidy(self, record: Record) -> None:
        for folder in self._trial(record).glob("epoch-*"):
            if folder.name != record.checkpoint:
                remove(folder)
            elif record.status in ("finished", "stopped"):
                remove(folder / STATE)

    def adopt_checkpoint(self, record: Record, source: Path, epoch: int) -> str:
        """Bring a worker's checkpoint in beside the current one. Returns its name."""
        name = f"epoch-{epoch}"
        with replacing(self._trial(record) / name) as draft:
            shutil.copytree(source, draft, copy_function=link_or_copy)
        return name

    def share_epochs(self, donor: Record, record: Record) -> None:
        """Give a trial the epochs that another has trained for both."""
        write_table(self._trial(record) / "tuning.parquet", self.tuning_outputs(donor).assign(trial=record.key))
        record.checkpoint = self.adopt_checkpoint(record, self.weights(donor).parent, len(donor.epochs))
        record.epochs, record.shared_epochs, record.status = list(donor.epochs), len(donor.epochs), "paused"
        record.threads, record.device = donor.threads, donor.device
        self.save(record)

    def place(self, path: Path) -> Place:
        """Where a worker finds this file or folder of the run."""
        return self.mirror.place(path) if self.mirror else Place(str(path))

    def checkpoint(self, record: Record) -> Path | None:
        return self._trial(record) / record.checkpoint if record.checkpoint else None

    def weights(self, record: Record) -> Path:
        return self._trial(record) / str(record.checkpoint) / WEIGHTS

    def tuning_outputs(self, record: Record) -> pd.DataFrame:
        """Rows of (trial, epoch, fold, repeat, exam, output, value), for the recorded epochs."""
        table = pd.read_parquet(self._trial(record) / "tuning.parquet")
        return table[table["epoch"] <= len(record.epochs)]

    def add_tuning_outputs(self, record: Record, tables: Sequence[pd.DataFrame]) -> None:
        earlier = [self.tuning_outputs(record)] if record.epochs else []
        write_table(self._trial(record) / "tuning.parquet", pd.concat([*earlier, *tables], ignore_index=True))

    def output_rows(self, trial: str, epoch: int, rows: pd.DataFrame) -> pd.DataFrame:
        """A worker's `long_rows`, as they are stored."""
        table = rows.assign(row=self.exams.index.to_numpy()[rows["row"]]).rename(columns={"row": "exam"})
        return table.assign(trial=trial, epoch=epoch)[["trial", "epoch", *table.columns]]

    def split_outputs(self, split: str) -> dict[tuple[str, int], pd.DataFrame]:
        """Like the tuning outputs, for the kept weights on the `test` or `train` split; by trial and epoch."""
        file = self.path / f"{split}.parquet"
        return dict(iter(pd.read_parquet(file).groupby(["trial", "epoch"]))) if file.exists() else {}

    def write_split_outputs(self, split: str, table: pd.DataFrame) -> None:
        write_table(self.path / f"{split}.parquet", table)

    def _trial(self, record: Record) -> Path:
        return self.path / "trials" / record.key

"""Reading and writing a run folder, whose files `layout` lists. Only the holder of its lock writes."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property
from pathlib import Path

import pandas as pd
from filelock import FileLock, Timeout

from kneetune.errors import DamagedFile, UserError, listing
from kneetune.files import link_or_copy, remove, replacing, write_text
from kneetune.runs import layout
from kneetune.runs.checkpoints import Checkpoint, is_intact
from kneetune.runs.description import Description, is_marked, read_description, write_description
from kneetune.runs.mirror import Mirror
from kneetune.runs.parquet import read_table, write_table
from kneetune.runs.record import Record, read_record
from kneetune.runs.storage import Place
from kneetune.trainables.results import STATE, WEIGHTS

CONFIG, EXAMS, SCRATCH = layout.CONFIG, layout.EXAMS, ".scratch"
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
        """Check that a search may work here: the folder holds this very run, or nothing that the run would replace."""
        if self.path.exists() and not self.path.is_dir():
            raise UserError(f"out: {self.path} is a file, and a folder is needed")
        if not is_marked(self.path / layout.CONFIG):
            self._refuse_if_config_is_lost()
            self._refuse_files_of_others()
        elif self.has_trained():
            self._refuse_another_run(description)

    def _refuse_if_config_is_lost(self) -> None:
        if any(self.path.glob(f"{layout.TRIALS}/*/{layout.RECORD}")):
            raise DamagedFile(self.path / layout.CONFIG, "restore it from a copy, or search again in another folder")

    def _refuse_files_of_others(self) -> None:
        taken = [name for name in (*layout.WRITTEN, SCRATCH) if os.path.lexists(self.path / name)]
        if taken:
            raise UserError(
                f"out: {self.path} already holds {', '.join(taken)}, which a run would replace, "
                f"and has no {layout.CONFIG} that marks it as a run; choose another folder"
            )

    def _refuse_another_run(self, description: Description) -> None:
        old, new = self.description.identity, description.identity
        changes = [
            f"{key}: was {old.get(key, 'the default')}, now {new.get(key, 'the default')}"
            for key in sorted(old.keys() | new.keys())
            if old.get(key) != new.get(key)
        ]
        if changes:
            raise UserError(f"out: {self.path} holds a different run; choose another folder.{listing(changes)}")

    def has_trained(self) -> bool:
        """Tell whether any trial has recorded an epoch."""
        return any(record.epochs for record in self.records())

    def begin(self, description: Description, exams: pd.DataFrame) -> None:
        """Start or resume a run here."""
        self.admit(description)
        if is_marked(self.path / layout.CONFIG) and not self.has_trained():
            self._delete_earlier_outputs(description)
        write_description(self.path / layout.CONFIG, description)
        write_table(self.path / layout.EXAMS, exams)
        self.description = description
        self.exams = exams

    def _delete_earlier_outputs(self, description: Description) -> None:
        """Delete what describes trials that are gone. The export stays until another takes its place."""
        kept = {layout.CONFIG, layout.EXPORT}
        if description.procedure.roi.segmenter:  # it is about to be replaced, perhaps by a copy of itself
            kept.add(layout.SEGMENTER)
        for name in layout.WRITTEN:
            if name not in kept:
                remove(self.path / name)

    @cached_property
    def description(self) -> Description:
        """What the run is, from its config.yaml."""
        file = self.path / layout.CONFIG
        if is_marked(file):
            return read_description(file)
        if (self.path / "selection.yaml").is_file():
            raise UserError(f"{self.path}: is a selection from other runs, which its selection.yaml names")
        self._refuse_if_config_is_lost()
        raise UserError(f"{self.path}: is not a run folder (it needs a {layout.CONFIG} that a search wrote)")

    @cached_property
    def exams(self) -> pd.DataFrame:
        """The exams table, indexed by id: `patient`, `group`, `split`, `fold`, and `label.<task>`."""
        return read_table(self.path / layout.EXAMS, "the run's search command writes it again")

    def records(self) -> list[Record]:
        """Read the records of the trials that have started.

        A trial's folder gets its record before all else, so one that has content and no record is damaged.
        """
        folders = sorted(self.path.glob(f"{layout.TRIALS}/[!.]*/"))
        return [read_record(folder / layout.RECORD) for folder in folders if any(folder.glob("[!.]*"))]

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
        self.save(record)
        write_table(self._trial(record) / "tuning.parquet", self.tuning_outputs(donor).assign(trial=record.key))
        record.checkpoint = self.adopt_checkpoint(record, self.weights(donor).parent, len(donor.epochs))
        record.epochs, record.shared_epochs, record.status = list(donor.epochs), len(donor.epochs), "paused"
        record.checksums, record.weights_id = donor.checksums, donor.weights_id
        record.threads, record.device = donor.threads, donor.device
        self.save(record)

    def place(self, path: Path) -> Place:
        """Where a worker finds this file or folder of the run."""
        return self.mirror.place(path) if self.mirror else Place(str(path))

    def checkpoint(self, record: Record) -> Path | None:
        return self._trial(record) / record.checkpoint if record.checkpoint else None

    def weights(self, record: Record) -> Path:
        return self._trial(record) / str(record.checkpoint) / WEIGHTS

    def verified_weights(self, record: Record) -> Path:
        """Return the path of a trial's best weights in this folder, once they are found intact."""
        file = self.weights(record)
        if not is_intact(file, record.checksums.get(WEIGHTS)):
            raise DamagedFile(file, self._retrain(record))
        return file

    def for_worker(self, record: Record) -> Checkpoint:
        """Return a trial's checkpoint as any worker can open it."""
        place = self.place(self.weights(record).parent)
        return Checkpoint(place.name, place.storage, record.checksums, self._retrain(record))

    def _retrain(self, record: Record) -> str:
        return f"delete {self._trial(record)} and run the search command, to train that trial again"

    def tuning_outputs(self, record: Record) -> pd.DataFrame:
        """Rows of (trial, epoch, fold, repeat, exam, output, value), for the recorded epochs."""
        table = read_table(self._trial(record) / layout.TUNING, self._retrain(record))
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

"""Reading and writing a run folder, whose files `layout` lists. Only the holder of its lock writes."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from filelock import FileLock, Timeout

from kneetune.errors import DamagedFile, UserError, listing
from kneetune.files import remove, write_text
from kneetune.outputs import write_json
from kneetune.runs import layout
from kneetune.runs.checkpoints import Checkpoint, Destination, checkpoint_folder, is_intact, needed_files, unneeded
from kneetune.runs.description import Description, is_marked, read_description, write_description
from kneetune.runs.mirror import Mirror
from kneetune.runs.parquet import read_table, write_table
from kneetune.runs.record import Record, read_record
from kneetune.runs.selection import is_selection
from kneetune.runs.storage import Storage
from kneetune.trainables.results import WEIGHTS

LOCK = ".lock"
BUSY = "another kneetune command is working in this run folder; see `kneetune status` and `kneetune cancel`"
LABEL = "label."  # before a task's name in exams.parquet
LACKS = "lacks."  # before the name of a plane that some exams lack


def having_any(exams: pd.DataFrame, planes: Sequence[str]) -> np.ndarray:
    """Return whether each exam of a run's table has at least one of these planes."""
    lacks = exams.reindex(columns=[LACKS + plane for plane in planes], fill_value=False)
    return ~lacks.to_numpy().all(axis=1)


class RunFolder:
    """One run's folder. A search with storage gives it a `mirror`, and its workers then keep checkpoints there."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().absolute()
        self.mirror: Mirror | None = None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the right to write here. The lock dies with its process, so a crash leaves none behind."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / LOCK).acquire(timeout=0.5)  # `busy` holds it for a moment
        except Timeout:
            raise UserError(f"{self.path}: {BUSY}") from None
        with lock:
            yield

    def busy(self) -> bool:
        """Tell whether some command holds the lock."""
        if not (self.path / LOCK).exists():
            return False
        try:
            with FileLock(self.path / LOCK, timeout=0):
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
        taken = [name for name in layout.WRITTEN if os.path.lexists(self.path / name)]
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
        if is_selection(self.path):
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
        return [_read_own_record(folder) for folder in folders if any(folder.glob("[!.]*"))]

    def write_record(self, record: Record) -> None:
        write_text(self._trial(record) / layout.RECORD, record.model_dump_json(indent=1))

    def save(self, record: Record) -> None:
        """Write a record while no search is running, and delete the checkpoints that no record names any more."""
        self.write_record(record)
        self.sweep(self.records())

    def sweep(self, records: Sequence[Record]) -> None:
        """Delete the checkpoints in this folder that none of the run's records names."""
        needed = {name for record in records for name in needed_files(record)}
        present = []
        for checkpoint in self.path.glob(layout.CHECKPOINTS):
            # Counting its weights in, whether or not they are there, lets an empty folder go too.
            present += [checkpoint / WEIGHTS, *checkpoint.glob("*")]
        for name in unneeded([file.relative_to(self.path).as_posix() for file in present], needed):
            remove(self.path / name)

    def checkpoint(self, record: Record) -> Path | None:
        """Return the path that a trial's checkpoint has in this folder, or None if it has no checkpoint."""
        return self.path / checkpoint_folder(record) if record.checkpoint else None

    def weights(self, record: Record) -> Path:
        """Return the path of a trial's best weights. To load them, use `verified_weights`."""
        return self.path / checkpoint_folder(record) / WEIGHTS

    def verified_weights(self, record: Record) -> Path:
        """Return the path of a trial's best weights in this folder, once they are found intact."""
        file = self.weights(record)
        if is_intact(file, record.checksums.get(WEIGHTS)):
            return file
        mirror = self.noted_mirror()
        if mirror:
            raise DamagedFile(file, f"the run's search command fetches it from {mirror.address}")
        raise DamagedFile(file, self.how_to_retrain(record))

    def for_worker(self, record: Record) -> Checkpoint:
        """Return a trial's checkpoint as any worker can open it."""
        folder, storage = self._for_workers(checkpoint_folder(record))
        return Checkpoint(folder, storage, record.checksums, self.how_to_retrain(record))

    def destination(self, record: Record) -> Destination:
        """Return where a worker is to put a trial's checkpoints."""
        return Destination(*self._for_workers(f"{layout.TRIALS}/{record.key}"))

    def _for_workers(self, name: str) -> tuple[str, Storage | None]:
        if self.mirror:
            return self.mirror.stored(name), self.mirror.storage
        return str(self.path / name), None

    def how_to_retrain(self, record: Record) -> str:
        """Say how to get past a damaged file of this trial."""
        folders = str(self._trial(record))
        if self.mirror:
            folders += f" and {self.mirror.address}/{layout.TRIALS}/{record.key}"
        return f"delete {folders}, and the search command trains that trial again"

    def note_mirror(self) -> None:
        """Write down which mirror holds the run's checkpoints from now on, if any does."""
        file = self.path / layout.MIRROR_NOTE
        if self.mirror:
            write_json(file, {"storage": self.mirror.storage.address, "name": self.mirror.name})
        else:
            remove(file)

    def noted_mirror(self) -> Mirror | None:
        """Return the mirror that the run last trained with, if it had one."""
        file = self.path / layout.MIRROR_NOTE
        if not file.exists():
            return None
        try:
            note = json.loads(file.read_bytes())
            return Mirror(Storage(note["storage"]), note["name"])
        except (ValueError, KeyError, TypeError) as error:
            raise DamagedFile(file, "search again with the same storage= as before") from error

    def tuning_outputs(self, record: Record) -> pd.DataFrame:
        """Read a trial's rows of (trial, epoch, fold, repeat, exam, output, value), for its recorded epochs."""
        table = read_table(self._trial(record) / layout.TUNING, self.how_to_retrain(record))
        return table[table["epoch"] <= len(record.epochs)]  # a crash can leave later ones

    def write_tuning_outputs(self, record: Record, table: pd.DataFrame) -> None:
        write_table(self._trial(record) / layout.TUNING, table)

    def output_rows(self, trial: str, epoch: int, rows: pd.DataFrame) -> pd.DataFrame:
        """Turn a worker's `long_rows` into rows as they are stored: with their trial and epoch, and exams by id."""
        columns = {"trial": trial, "epoch": epoch}
        for name in rows.columns:
            if name == "row":
                columns["exam"] = self.exams.index.to_numpy()[rows["row"]]
            else:
                columns[name] = rows[name]
        return pd.DataFrame(columns)

    def _trial(self, record: Record) -> Path:
        return self.path / layout.TRIALS / record.key


def _read_own_record(trial_folder: Path) -> Record:
    """Read a trial's record. What it names will be replaced and deleted, so that must lie where it belongs."""
    file = trial_folder / layout.RECORD
    record = read_record(file)
    if record.key != trial_folder.name or ".." in checkpoint_folder(record).split("/"):
        raise DamagedFile(file, "it is not the record of this folder's trial, so delete the folder")
    return record

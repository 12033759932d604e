"""`optuna.db`: a study for each cell, for optuna-dashboard. It is a view of the records, rebuilt at each start."""

from collections.abc import Iterable
from pathlib import Path

import optuna
from sqlalchemy.exc import SQLAlchemyError

from kneetune.files import remove
from kneetune.runs.record import Record
from kneetune.search.scheduling.sampler import Sampler, new_study
from kneetune.trainables.settings import Cell

FILE = "optuna.db"


class Journal:
    def __init__(self, folder: Path, samplers: dict[Cell, Sampler]) -> None:
        self.file, self.samplers = folder / FILE, samplers
        for stale in (self.file, self.file.with_name(f"{FILE}-journal")):
            remove(stale)
        self.storage = optuna.storages.RDBStorage(f"sqlite:///{self.file}".replace("%", "%25").replace("?", "%3F"))
        self.studies: dict[Cell, optuna.Study] = {}
        self.written: set[str] = set()

    def update(self, records: Iterable[Record]) -> None:
        """Add the trials that have ended."""
        try:
            self._add(records)
        except (optuna.exceptions.StorageInternalError, SQLAlchemyError) as error:
            raise OSError(f"{self.file}: {error.__cause__ or error}") from error

    def _add(self, records: Iterable[Record]) -> None:
        for record in records:
            if record.live or record.key in self.written or record.cell not in self.samplers:
                continue
            self.written.add(record.key)
            if record.cell not in self.studies:
                self.studies[record.cell] = new_study(record, storage=self.storage, study_name=record.cell.name)
            if trial := self.samplers[record.cell].told(record):
                self.studies[record.cell].add_trial(trial)

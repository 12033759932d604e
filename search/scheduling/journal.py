"""`optuna.db` is a view for optuna-dashboard: a study for each cell, rebuilt from the records at each start."""

from collections.abc import Iterable
from pathlib import Path

import optuna
from sqlalchemy.exc import SQLAlchemyError

from kneetune.files import remove
from kneetune.runs import layout
from kneetune.runs.record import Record
from kneetune.search.scheduling.sampler import Sampler, new_study
from kneetune.trainables.cell import Cell


class Journal:
    def __init__(self, folder: Path, samplers: dict[Cell, Sampler]) -> None:
        self.file = folder / layout.STUDY
        self.samplers = samplers
        remove(self.file)
        remove(folder / layout.STUDY_JOURNAL)
        quoted = str(self.file).replace("%", "%25").replace("?", "%3F")
        self._database = optuna.storages.RDBStorage(f"sqlite:///{quoted}")
        self._studies: dict[Cell, optuna.Study] = {}
        self._written: set[str] = set()  # the keys of the trials that it holds

    def update(self, records: Iterable[Record]) -> None:
        """Add the trials that have ended since the last update."""
        try:
            for record in records:
                is_new = not record.live and record.key not in self._written
                if is_new and not record.refit and record.cell in self.samplers:
                    self._add(record)
        except (optuna.exceptions.StorageInternalError, SQLAlchemyError) as error:
            raise OSError(f"{self.file}: {error.__cause__ or error}") from error

    def _add(self, record: Record) -> None:
        self._written.add(record.key)
        if record.cell not in self._studies:
            self._studies[record.cell] = new_study(record, storage=self._database, study_name=record.cell.name)
        trial = self.samplers[record.cell].as_optuna_trial(record)
        if trial:
            self._studies[record.cell].add_trial(trial)

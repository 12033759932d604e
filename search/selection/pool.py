"""The saved predictions of one or more runs, as arrays."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from search.runs.folder import LABEL, RunFolder
from search.runs.record import Record
from trainables.errors import UserError
from trainables.settings import Cell


@dataclass(frozen=True, eq=False)
class Candidate:
    """A trial with at least one scored epoch."""

    run: RunFolder
    record: Record
    curve: np.ndarray  # (epochs, tuning exams, tasks), averaged over repeats

    @property
    def kept(self) -> bool:
        return self.record.checkpoint is not None

    def tuning(self, task: str) -> np.ndarray:
        """Its probabilities at its best epoch."""
        return self.curve[self.record.best().epoch - 1, :, self.record.cell.tasks.index(task)]


class Pool:
    def __init__(self, runs: Sequence[RunFolder]) -> None:
        for other, run in ((other, run) for i, run in enumerate(runs) for other in runs[:i]):
            if reason := _mismatch(other, run):
                raise UserError(f"{other.path} and {run.path} cannot be selected from together: {reason}")
        self.runs = runs
        self.procedure = runs[0].description.procedure
        table = pd.concat([run.exams for run in runs], axis=1)
        self.exams = table.loc[:, ~table.columns.duplicated()]
        self.records = [(run, record) for run in runs for record in run.records()]
        self._outputs: dict[tuple[RunFolder, str], dict[tuple[str, int], pd.DataFrame]] = {}

    @cached_property
    def cells(self) -> dict[Cell, list[Candidate]]:
        """The candidates of each cell that has weights to export, best first."""
        cells = defaultdict(list)
        for run, record in self.records:
            if record.eligible:
                curve = self._array(run.tuning_outputs(record), "tuning", record, first_epoch=1)
                cells[record.cell].append(Candidate(run, record, curve))
        return {
            cell: sorted(cells[cell], key=lambda c: (c.record.merit(), c.record.key), reverse=True)
            for cell in sorted(cells, key=lambda cell: (cell.task, cell.plane))
            if any(candidate.kept for candidate in cells[cell])
        }

    def split(self, name: str) -> pd.DataFrame:
        return self.exams[self.exams["split"] == name]

    def labels(self, split: str, tasks: Sequence[str]) -> np.ndarray:
        """(exams, tasks), NaN where missing."""
        return self.split(split)[[LABEL + task for task in tasks]].to_numpy(dtype=float)

    def outputs(self, candidate: Candidate, split: str, task: str) -> np.ndarray:
        """A kept candidate's probabilities on a split; outside tuning, the mean of its folds and repeats."""
        if split == "tuning":
            return candidate.tuning(task)
        run, record = candidate.run, candidate.record
        if (run, split) not in self._outputs:
            self._outputs[run, split] = run.split_outputs(split)
        epoch = record.best().epoch
        if (rows := self._outputs[run, split].get((record.key, epoch))) is None:
            raise UserError(f"{run.path}: was interrupted; run its command again (add budget=1s to end it here)")
        return self._array(rows, split, record, epoch)[0, :, record.cell.tasks.index(task)]

    def _array(self, rows: pd.DataFrame, split: str, record: Record, first_epoch: int) -> np.ndarray:
        """Long rows -> (epochs, exams, tasks), the mean over members, NaN where there is none."""
        ids, tasks = self.exams.index[self.exams["split"] == split], pd.Index(record.cell.tasks)
        epochs = rows["epoch"].to_numpy() - first_epoch
        where = (epochs, ids.get_indexer(rows["exam"]), tasks.get_indexer(rows["output"]))
        total, members = np.zeros((2, epochs.max() + 1, len(ids), len(tasks)))
        np.add.at(total, where, rows["value"].to_numpy())
        np.add.at(members, where, 1)
        return total / np.where(members > 0, members, np.nan)


def _mismatch(first: RunFolder, second: RunFolder) -> str | None:
    a, b = first.description, second.description
    shared = [column for column in first.exams if column.startswith(LABEL) and column in second.exams]
    if (
        any(b.data.planes.get(plane, digest) != digest for plane, digest in a.data.planes.items())
        or not first.exams[shared].equals(second.exams[shared])
        or a.demo != b.demo
    ):
        return "their data differs"
    for key in ("protocol", "paper", "objective"):
        if getattr(a.procedure, key) != getattr(b.procedure, key):
            return f"their {key} differs"
    if not first.exams[["fold", "group"]].equals(second.exams[["fold", "group"]]):
        return "their splits differ"
    return None

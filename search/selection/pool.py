"""The saved predictions of one or more runs, as arrays."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from kneetune.errors import UserError
from kneetune.runs.folder import LABEL, RunFolder
from kneetune.runs.record import Record, scored_as
from kneetune.trainables.settings import Cell
from kneetune.trainables.tasks.segmentation.metrics import output_names


@dataclass(frozen=True, eq=False)
class Candidate:
    """A trial with at least one scored epoch."""

    run: RunFolder
    record: Record
    curve: np.ndarray  # (epochs, tuning exams, outputs), averaged over repeats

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
        self.mask_labels = list(runs[0].description.data.labels)  # none for classification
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
        return self.required([candidate], split)[:, candidate.record.cell.tasks.index(task)]

    def rows(self, members: Sequence[Candidate], split: str) -> pd.DataFrame | None:
        """What was saved after training for one kept candidate, or for several segmenters fused."""
        run = members[0].run
        if (run, split) not in self._outputs:
            self._outputs[run, split] = run.split_outputs(split)
        return self._outputs[run, split].get(scored_as([member.record for member in members]))

    def required(self, members: Sequence[Candidate], split: str) -> np.ndarray:
        """`rows` as (exams, outputs)."""
        if (rows := self.rows(members, split)) is None:
            raise UserError(
                f"{members[0].run.path}: was interrupted; run its command again (add budget=1s to end it here)"
            )
        return self._array(rows, split, members[0].record, rows["epoch"].iloc[0])[0]

    def _array(self, rows: pd.DataFrame, split: str, record: Record, first_epoch: int) -> np.ndarray:
        """Long rows -> (epochs, exams, outputs), the mean over members, NaN where there is none."""
        ids = self.exams.index[self.exams["split"] == split]
        tasks = pd.Index(output_names(self.mask_labels) or record.cell.tasks)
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
        or (a.demo, a.data.labels) != (b.demo, b.data.labels)
    ):
        return "their data differs"
    for key in ("protocol", "objective", "roi"):
        if getattr(a.procedure, key) != getattr(b.procedure, key):
            return f"their {key} differs"
    if a.procedure.protocol == "paper" and a.procedure.paper != b.procedure.paper:
        return "their paper differs"
    if not first.exams[["fold", "group"]].equals(second.exams[["fold", "group"]]):
        return "their splits differ"
    return None

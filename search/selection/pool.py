"""The saved outputs of one or more runs, as arrays."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from kneetune.data.targets import Target
from kneetune.errors import DamagedFile, UserError
from kneetune.files import digest
from kneetune.kinds import Metric
from kneetune.kinds.kind import TaskKind
from kneetune.runs.folder import LABEL, RunFolder, having_any
from kneetune.runs.held_out import REMEDY, Source, held_out_file, read_held_out
from kneetune.runs.record import Record
from kneetune.search.selection.members import standing_epoch, usable_refits, with_stand_ins
from kneetune.search.selection.selector import needed_outputs
from kneetune.search.selection.uncertainty import resample
from kneetune.trainables.cell import Cell


@dataclass(frozen=True, eq=False)
class Candidate:
    """A trial with at least one scored epoch, or a refit with the tuning outputs of its stand-in."""

    run: RunFolder
    record: Record
    curve: np.ndarray  # (epochs, tuning exams, outputs), averaged over repeats
    stand_in: "Candidate | None" = None

    @property
    def exportable(self) -> bool:
        """Whether its weights are kept."""
        return self.record.checkpoint is not None

    @property
    def scored(self) -> bool:
        """Whether it has outputs on the other splits. Those outlast `kneetune clean`."""
        return self.record.weights_id is not None

    @property
    def best_outputs(self) -> np.ndarray:
        """Its tuning outputs at its best epoch, as (exams, outputs)."""
        epoch = standing_epoch(self.record, self.stand_in.record) if self.stand_in else self.record.best()
        return self.curve[epoch.epoch - 1]


class Pool:
    """The trials of runs that share their data and splits. The order in which the runs are given changes nothing."""

    def __init__(self, runs: Sequence[RunFolder]) -> None:
        self.runs = sorted(runs, key=lambda run: (run.description.space, digest(run.description.identity), run.path))
        for first, second in itertools.combinations(self.runs, 2):
            reason = _mismatch(first, second)
            if reason:
                raise UserError(f"{first.path} and {second.path} cannot be selected from together: {reason}")
        self.description = self.runs[0].description  # for what the runs have in common
        self.procedure = self.description.procedure
        table = pd.concat([run.exams for run in self.runs], axis=1)
        self.exams = table.loc[:, ~table.columns.duplicated()]
        self.records = [(run, record) for run in self.runs for record in run.records()]
        self._saved: dict[tuple[RunFolder, str], dict[Source, pd.DataFrame]] = {}
        self._splits: dict[str, pd.DataFrame] = {}
        self._arrays: dict[tuple[Source, str], np.ndarray] = {}

    @cached_property
    def cells(self) -> dict[Cell, list[Candidate]]:
        """The candidates of each cell that has weights to export, best first."""
        found = defaultdict(list)
        for run, record in self.records:
            if record.eligible:
                curve = self._as_array(run.tuning_outputs(record), "tuning", run, record.cell, first_epoch=1)
                found[record.cell].append(Candidate(run, record, curve))
        cells = {}
        for cell in sorted(found, key=lambda cell: (cell.task, cell.plane)):
            if any(candidate.exportable for candidate in found[cell]):
                cells[cell] = sorted(found[cell], key=lambda c: (c.record.merit(), c.record.key), reverse=True)
        return cells

    @cached_property
    def refits(self) -> list[Candidate]:
        """The refits of all cells."""
        trials = {(trial.run, trial.record.key): trial for cell in self.cells.values() for trial in cell}
        refits = []
        for run in self.runs:
            for refit, repeated in with_stand_ins([record for owner, record in self.records if owner is run]):
                stand_in = trials.get((run, repeated.key))
                if stand_in:
                    refits.append(Candidate(run, refit, stand_in.curve, stand_in))
        return refits

    @property
    def most_members(self) -> int:
        """The most trials that a cell may export."""
        return max(run.description.members for run in self.runs)

    def refits_for(self, winner: Candidate) -> list[Candidate]:
        """Return the refits that can join or replace a cell's winner, best first."""
        kept = {id(refit.record): refit for refit in self.refits if refit.exportable}
        pairs = [(refit.record, refit.stand_in.record) for refit in kept.values() if refit.stand_in]
        return [kept[id(record)] for record in usable_refits(winner.record, pairs)]

    def members_for(self, winner: Candidate) -> list[Candidate]:
        """Return the networks to average in a winner's cell: it, the refits, and the trials that match it.

        Where only one may be exported, a refit takes the winner's place.
        """
        refits = self.refits_for(winner)
        if self.most_members == 1:
            return refits[:1] or [winner]
        others = [trial for trial in self.cells[winner.record.cell] if trial.exportable and trial is not winner]
        matching = [trial for trial in others if winner.record.matches(trial.record.best().score)]
        return [winner, *refits, *matching][: self.most_members]

    @cached_property
    def tuning_resamples(self) -> np.ndarray:
        """How often each tuning exam is drawn in each resample of the patients, as (exams, draws)."""
        return resample(self.groups("tuning"))

    @property
    def varied(self) -> list[str]:
        """The names that any of the runs varied."""
        return list(dict.fromkeys(name for run in self.runs for name in run.description.varied))

    def require_outputs(self) -> None:
        """Refuse a run that lacks some of its outputs, since a choice without them could be a worse one."""
        for run in self.runs:
            for item in needed_outputs(run):
                for file in item.files:
                    if item.source not in self._saved_in(run, file):
                        raise DamagedFile(held_out_file(run, file), REMEDY)

    def candidate(self, key: str, weights_id: str) -> Candidate:
        """Return the trial that has these weights."""
        candidates = itertools.chain(*self.cells.values(), self.refits)
        return next(c for c in candidates if (c.record.key, c.record.weights_id) == (key, weights_id))

    def target(self, task: str) -> Target:
        return self._serving(task)[0].run.description.data.target(task)

    def kind(self, task: str) -> TaskKind:
        return self._serving(task)[0].record.cell.task_family.kind_of(self.target(task))

    def objective(self, task: str) -> Metric:
        """Return the metric by which a task's models are compared."""
        return self.procedure.objective or self.kind(task).objectives[0]

    def plane_name(self, cell: Cell, task: str) -> str:
        """Return a cell's key among the `planes` of a task: its plane, unless the task has another cell there."""
        alike = [other for other in self.cells if task in other.tasks and other.planes == cell.planes]
        return cell.plane if cell.task == task or len(alike) == 1 else f"{cell.task}-{cell.plane}"

    def split(self, name: str) -> pd.DataFrame:
        if name not in self._splits:
            self._splits[name] = self.exams[self.exams["split"] == name]
        return self._splits[name]

    def groups(self, split: str) -> np.ndarray:
        """Return a number for each exam of a split, which the exams of one patient share."""
        return self.split(split)["group"].to_numpy()

    def labels(self, split: str, tasks: Sequence[str]) -> np.ndarray:
        """Return a split's labels as (exams, tasks), with NaN where one is missing."""
        exams = self.split(split)
        return np.stack([exams[LABEL + task].to_numpy(dtype=float) for task in tasks], axis=1)

    def saved_rows(self, members: Sequence[Candidate], split: str) -> pd.DataFrame | None:
        """Return what was saved after training for one trial, or for several fused. None means that nothing was."""
        source = Source.of([member.record for member in members])
        return self._saved_in(members[0].run, split).get(source)

    def saved_outputs(self, members: Sequence[Candidate], split: str) -> np.ndarray:
        """Return `saved_rows` as (exams, outputs), averaged over replicas. An exam that lacks the plane has NaN."""
        run, cell = members[0].run, members[0].record.cell
        key = Source.of([member.record for member in members]), split
        if key not in self._arrays:  # a network may serve many tasks, each of which asks many times
            rows = self.saved_rows(members, split)
            if rows is not None:
                self._arrays[key] = self._as_array(rows, split, run, cell, rows["epoch"].iloc[0])[0]
            elif having_any(self.split(split), cell.planes).any():
                raise DamagedFile(held_out_file(run, split), REMEDY)
            else:
                names = cell.task_family.selector.output_names(run.description, cell)
                self._arrays[key] = np.full((len(self.split(split)), len(names)), np.nan)
        return self._arrays[key]

    def _serving(self, task: str) -> list[Candidate]:
        """Return the candidates of one of the cells that serve a task."""
        return next(candidates for cell, candidates in self.cells.items() if task in cell.tasks)

    def _saved_in(self, run: RunFolder, split: str) -> dict[Source, pd.DataFrame]:
        if (run, split) not in self._saved:
            self._saved[run, split] = read_held_out(run, split)
        return self._saved[run, split]

    def _as_array(self, rows: pd.DataFrame, split: str, run: RunFolder, cell: Cell, first_epoch: int) -> np.ndarray:
        """Turn long rows into (epochs, exams, outputs): the mean over replicas, and NaN where there is none."""
        ids = self.exams.index[self.exams["split"] == split]
        names = pd.Index(cell.task_family.selector.output_names(run.description, cell))
        epochs = rows["epoch"].to_numpy() - first_epoch
        places = (epochs, ids.get_indexer(rows["exam"]), names.get_indexer(rows["output"]))
        shape = (epochs.max() + 1, len(ids), len(names))
        totals, counts = np.zeros(shape), np.zeros(shape)
        np.add.at(totals, places, rows["value"].to_numpy())
        np.add.at(counts, places, 1)
        return totals / np.where(counts > 0, counts, np.nan)


def _mismatch(first: RunFolder, second: RunFolder) -> str | None:
    """Return why two runs' trials cannot be compared, or None if they can."""
    one, other = first.description, second.description
    planes = one.data.planes.keys() & other.data.planes.keys()
    labels = [column for column in first.exams if column.startswith(LABEL) and column in second.exams]
    same_images = all(one.data.planes[plane] == other.data.planes[plane] for plane in planes)
    same_labels = first.exams[labels].equals(second.exams[labels]) and one.data.labels == other.data.labels
    tasks = [column.removeprefix(LABEL) for column in labels]
    same_values = all(one.data.target(task).value_names == other.data.target(task).value_names for task in tasks)
    if not (same_images and same_labels and same_values and one.demo == other.demo):
        return "their data differs"
    for key in ("protocol", "objective", "roi"):
        if getattr(one.procedure, key) != getattr(other.procedure, key):
            return f"their {key} differs"
    if one.procedure.protocol == "paper" and one.procedure.paper != other.procedure.paper:
        return "their paper differs"
    if not first.exams[["fold", "group"]].equals(second.exams[["fold", "group"]]):
        return "their splits differ; a search with base=RUN takes that run's"
    return None

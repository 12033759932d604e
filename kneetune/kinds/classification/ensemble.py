"""Classifiers joined by a logistic regression, from their saved probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kneetune.kinds.classification.bootstrap import Bootstrap, Calls
from kneetune.kinds.scores import Threshold
from kneetune.runs.folder import LABEL
from kneetune.runs.held_out import TEST_SLICES
from kneetune.search.selection import regression
from kneetune.search.selection.ensemble import Ensemble
from kneetune.search.selection.pool import Candidate, Pool
from kneetune.search.selection.regression import Regression, Scale, scale_of
from kneetune.search.selection.schema import SliceScores, TaskSummary
from kneetune.trainables.cell import Cell
from kneetune.trainables.tasks.classification.coding import Coding, coding_of
from kneetune.trainables.tasks.classification.heads import Heads


class Scored(NamedTuple):
    """The exams of a split that have both a label and a model's probabilities."""

    ids: pd.Index
    labels: np.ndarray  # (exams,)
    probabilities: np.ndarray  # (exams, outputs)


@dataclass(frozen=True)
class LabelEnsemble(Ensemble):
    """Members joined by a regression, or with none by their mean. Its threshold comes from the tuning split.

    The regression has one weight for each cell, which that cell's members share equally.
    """

    pool: Pool
    task: str
    members: Sequence[Candidate]
    joiner: Regression | None = None

    @classmethod
    def fitted(cls, pool: Pool, task: str, members: Sequence[Candidate], signed: bool = False) -> "LabelEnsemble":
        """Fit the regression. Its weights may be negative only if `signed`, or under the paper's protocol."""
        paper = pool.procedure.protocol == "paper"
        has_train_split = len(pool.split("train")) > 0  # with folds, every exam is a tuning exam
        split = pool.procedure.paper.ensemble_split if paper and has_train_split else "tuning"

        unjoined = cls(pool, task, members)
        scale = scale_of(unjoined.coding.exclusive, paper)
        inputs = unjoined._inputs(split, scale)[Calls(unjoined.probabilities(split)).given]
        truth = unjoined.coding.truth(unjoined.scored(split).labels)
        joiner = regression.fit(inputs, truth, np.ones((len(truth), 1)), scale, signed=signed or paper)
        return cls(pool, task, members, joiner)

    @classmethod
    def of_summary(cls, pool: Pool, task: str, found: TaskSummary) -> "LabelEnsemble":
        """Fit again the ensemble that a summary describes, with the signs that its weights have there."""
        members = [pool.candidate(member.trial, member.weights_id) for member in found.members.values()]
        return cls.fitted(pool, task, members, signed=any(member.weight < 0 for member in found.members.values()))

    @cached_property
    def coding(self) -> Coding:
        return coding_of(self.pool.target(self.task))

    @cached_property
    def threshold(self) -> Threshold:
        tuning = self.scored("tuning")
        by_draw = self.coding.weighted(tuning.labels).threshold(tuning.probabilities)
        return None if by_draw is None else by_draw[0].tolist()

    def probabilities(self, split: str) -> np.ndarray:
        """Return (exams, outputs) for the split's labelled exams, with NaN for those that have none of its planes."""
        if self.joiner is not None:
            return self.joiner(self._inputs(split, self.joiner.scale))[:, 0]
        outputs = np.ma.masked_invalid([self._outputs(member, split) for member in self.members])
        return outputs.mean(axis=0).filled(np.nan)

    def scored(self, split: str) -> Scored:
        has_label = labelled(self.pool, split, self.task)
        probabilities = self.probabilities(split)
        given = Calls(probabilities).given
        exams = self.pool.split(split)[has_label][given]
        return Scored(exams.index, exams[LABEL + self.task].to_numpy(dtype=float), probabilities[given])

    def weight(self, member: Candidate) -> float:
        assert self.joiner is not None
        if member not in self.members:
            return 0.0
        cell = member.record.cell
        return float(self.joiner.weights[0, list(self._cells).index(cell)]) / len(self._cells[cell])

    def joining(self) -> dict[str, Any]:
        assert self.joiner is not None
        intercepts, gaps = self.joiner.intercepts[0].tolist(), self.joiner.gaps
        joining = {"scale": self.joiner.scale, "intercept": intercepts if len(intercepts) > 1 else intercepts[0]}
        if gaps:
            joining["gaps"] = {
                "incomplete_exams": int(np.isnan(self._inputs("tuning", self.joiner.scale)).any(axis=(1, 2, 3)).sum()),
                "centres": gaps.centres[0].tolist(),
                "spreads": gaps.spreads[0].tolist(),
                "correlations": gaps.correlations[0].tolist(),
            }
        return joining

    def calls(self, split: str) -> Calls:
        return Calls(self.probabilities(split), self.threshold)

    def scorer(self, split: str) -> Bootstrap | None:
        if split == "tuning":  # the same resamples serve every task, as one network may serve several
            return tuning_bootstrap(self.pool, self.task)
        has_label = labelled(self.pool, split, self.task)
        if not has_label.any() or not self.coding.weighted(self.scored(split).labels).scorable[0]:
            return None
        labels = self.pool.labels(split, [self.task])[has_label, 0]
        return Bootstrap.of(self.coding, labels, self.pool.groups(split)[has_label])

    def alone(self, member: Candidate) -> "LabelEnsemble":
        return LabelEnsemble(self.pool, self.task, [member])

    def like(self, candidates: Sequence[Candidate]) -> "LabelEnsemble":
        return LabelEnsemble.fitted(self.pool, self.task, candidates)

    def for_config(self, trials: Sequence[Candidate]) -> "LabelEnsemble":
        return self.alone(trials[0]) if len(trials) == 1 else self.like(trials)

    def simpler_joins(self) -> dict[str, tuple[str, Ensemble]]:
        return {"mean": ("a plain mean", LabelEnsemble(self.pool, self.task, self.members))}

    def slice_scores(self, member: Candidate) -> SliceScores | None:
        """Score each slice against its exam's label, at the exams' threshold, where slices are the samples."""
        if member.record.settings.sample != "slice":
            return None
        test, alone = None, self.alone(member)
        rows = self.pool.saved_rows([member], TEST_SLICES)
        if rows is not None and alone.scorer("test"):
            values = rows.pivot_table("value", ["exam", "slice"], "output")[self.coding.output_names(self.task)]
            exams = self.pool.exams.loc[values.index.get_level_values("exam")]
            labels = exams[LABEL + self.task].to_numpy(dtype=float)
            has_label = ~np.isnan(labels)
            slices = Bootstrap.of(self.coding, labels[has_label], exams["group"].to_numpy()[has_label])
            test = slices.scores(Calls(values.to_numpy()[has_label], alone.threshold))
        return SliceScores(tuning=member.record.best().slice_score, test=test)

    @cached_property
    def _cells(self) -> dict[Cell, list[Candidate]]:
        cells: dict[Cell, list[Candidate]] = {}
        for member in self.members:
            cells.setdefault(member.record.cell, []).append(member)
        return cells

    def _outputs(self, member: Candidate, split: str) -> np.ndarray:
        outputs = member.best_outputs if split == "tuning" else self.pool.saved_outputs([member], split)
        return outputs[labelled(self.pool, split, self.task), outputs_of(member, self.task)]

    def _inputs(self, split: str, scale: Scale) -> np.ndarray:
        """Return what the regression takes: each cell's probabilities, as (exams, 1, outputs, cells)."""
        by_cell = [[self._outputs(member, split) for member in members] for members in self._cells.values()]
        return regression.cell_inputs(by_cell, scale)


def labelled(pool: Pool, split: str, task: str) -> np.ndarray:
    """Return whether each exam of a split has a label for a task."""
    return ~np.isnan(pool.labels(split, [task])[:, 0])


def outputs_of(trial: Candidate, task: str) -> slice:
    """Return the place of a task's outputs among a trial's."""
    return Heads(trial.record.cell.tasks, trial.run.description.data.targets).by_task[task].outputs


def tuning_bootstrap(pool: Pool, task: str) -> Bootstrap:
    """Return the tuning exams that have a label for this task, under the pool's resamples."""
    labels = pool.labels("tuning", [task])[:, 0]
    everyone = Bootstrap(coding_of(pool.target(task)), labels, pool.groups("tuning"), pool.tuning_resamples)
    return everyone.among(~np.isnan(labels))

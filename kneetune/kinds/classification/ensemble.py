"""Classifiers joined by a logistic regression, from their saved probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kneetune.kinds.classification.bootstrap import Bootstrap, Calls
from kneetune.runs.folder import LABEL
from kneetune.runs.held_out import TEST_SLICES
from kneetune.search.selection import regression
from kneetune.search.selection.ensemble import Ensemble
from kneetune.search.selection.pool import Candidate, Pool
from kneetune.search.selection.regression import Regression, Scale
from kneetune.search.selection.schema import SliceScores, TaskSummary
from kneetune.trainables.cell import Cell
from kneetune.trainables.tasks.binary.metrics import WeightedExams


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
        scale: Scale = "probability" if paper else "logit"
        has_train_split = len(pool.split("train")) > 0  # with folds, every exam is a tuning exam
        split = pool.procedure.paper.ensemble_split if paper and has_train_split else "tuning"

        unjoined = cls(pool, task, members)
        labels = unjoined.labels(split)
        each_once = np.ones((len(labels), 1))
        joiner = regression.fit(unjoined._inputs(split, scale), labels, each_once, scale, signed=signed or paper)
        return cls(pool, task, members, joiner)

    @classmethod
    def of_summary(cls, pool: Pool, task: str, found: TaskSummary) -> "LabelEnsemble":
        """Fit again the ensemble that a summary describes, with the signs that its weights have there."""
        members = [pool.candidate(member.trial, member.weights_id) for member in found.members.values()]
        return cls.fitted(pool, task, members, signed=any(member.weight < 0 for member in found.members.values()))

    @cached_property
    def threshold(self) -> float:
        return float(WeightedExams(self.labels("tuning")).threshold(self.probabilities("tuning"))[0])

    def labels(self, split: str) -> np.ndarray:
        """Return the labels of the split's exams that have one for this task."""
        return self.pool.labels(split, [self.task])[self.labelled(split), 0]

    def labelled(self, split: str) -> np.ndarray:
        """Return whether each exam of the split has a label for this task."""
        return ~np.isnan(self.pool.labels(split, [self.task])[:, 0])

    def probabilities(self, split: str) -> np.ndarray:
        """Return its probability for each exam of the split that has a label for this task."""
        if self.joiner is None:
            return np.mean([self._outputs(member, split) for member in self.members], axis=0)
        return self.joiner(self._inputs(split, self.joiner.scale))[:, 0]

    def weight(self, member: Candidate) -> float:
        assert self.joiner is not None
        if member not in self.members:
            return 0.0
        cell = member.record.cell
        return float(self.joiner.weights[0, list(self._cells).index(cell)]) / len(self._cells[cell])

    def joining(self) -> dict[str, Any]:
        assert self.joiner is not None
        return {"scale": self.joiner.scale, "intercept": float(self.joiner.intercept[0])}

    def calls(self, split: str) -> Calls:
        return Calls(self.probabilities(split), self.threshold)

    def scorer(self, split: str) -> Bootstrap | None:
        labelled = self.labelled(split)
        if not labelled.any():
            return None
        if split == "tuning":  # the same resamples serve every task, as one network may serve several
            return tuning_bootstrap(self.pool, self.task)
        return Bootstrap.of(self.labels(split), self.pool.groups(split)[labelled])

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
        test = None
        rows = self.pool.saved_rows([member], TEST_SLICES)
        if rows is not None:
            values = rows[rows["output"] == self.task].groupby(["exam", "slice"])["value"].mean()
            exams = self.pool.exams.loc[values.index.get_level_values("exam")]
            labels = exams[LABEL + self.task].to_numpy(dtype=float)
            labelled = ~np.isnan(labels)
            slices = Bootstrap.of(labels[labelled], exams["group"].to_numpy()[labelled])
            test = slices.scores(Calls(values.to_numpy()[labelled], self.alone(member).threshold))
        return SliceScores(tuning=member.record.best().slice_score, test=test)

    @cached_property
    def _cells(self) -> dict[Cell, list[Candidate]]:
        cells: dict[Cell, list[Candidate]] = {}
        for member in self.members:
            cells.setdefault(member.record.cell, []).append(member)
        return cells

    def _outputs(self, member: Candidate, split: str) -> np.ndarray:
        outputs = member.best_outputs if split == "tuning" else self.pool.saved_outputs([member], split)
        return outputs[self.labelled(split), member.record.cell.tasks.index(self.task)]

    def _inputs(self, split: str, scale: Scale) -> np.ndarray:
        """Return what the regression takes: each cell's probabilities, as (exams, 1, cells)."""
        columns = []
        for members in self._cells.values():
            outputs = np.array([self._outputs(member, split) for member in members])
            columns.append(regression.mean_on_scale(outputs, scale))
        return np.stack(columns, axis=-1)[:, None]


def tuning_bootstrap(pool: Pool, task: str) -> Bootstrap:
    """Return the tuning exams that have a label for this task, under the pool's resamples."""
    labels = pool.labels("tuning", [task])[:, 0]
    labelled = ~np.isnan(labels)
    return Bootstrap(labels[labelled], pool.groups("tuning")[labelled], pool.tuning_resamples[labelled])

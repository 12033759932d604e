"""Every choice that a run makes after training: winners, ensembles and thresholds. None reads the test split."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from kneetune.kinds import direction
from kneetune.kinds.segmentation import MASK_TASK
from kneetune.search.selection import regression
from kneetune.search.selection.combinations import best_combination, leaders_per_plane, search_gain
from kneetune.search.selection.correction import Ranking, corrected_scores, rank
from kneetune.search.selection.masks import MaskBootstrap, MaskModel, MaskScores, corrected_masks
from kneetune.search.selection.pool import Candidate, Pool
from kneetune.search.selection.regression import Regression
from kneetune.search.selection.uncertainty import RESAMPLES, Bootstrap, Calls, Difference, Scores, resample
from kneetune.trainables.settings import Cell
from kneetune.trainables.tasks.binary.metrics import WeightedExams


@dataclass(frozen=True)
class Model:
    """Candidates joined by a regression, or else by their mean, with a threshold from the tuning split."""

    pool: Pool
    task: str
    members: Sequence[Candidate]
    joiner: Regression | None = None

    @classmethod
    def ensemble(cls, pool: Pool, task: str, members: Sequence[Candidate]) -> "Model":
        paper = pool.procedure.protocol == "paper"
        # With folds, every exam is a tuning exam.
        split = pool.procedure.paper.ensemble_split if paper and len(pool.split("train")) else "tuning"
        labels, inputs = cls(pool, task, members)._labelled(split)
        once = np.ones((len(labels), 1))
        joiner = regression.fit(inputs[:, None], labels, once, "probability" if paper else "logit")
        return cls(pool, task, members, joiner)

    def like(self, members: Sequence[Candidate]) -> "Model":
        """What this run would have made of those candidates."""
        return Model.ensemble(self.pool, self.task, members)

    def alone(self, member: Candidate) -> "Model":
        return Model(self.pool, self.task, [member])

    def weight(self, member: Candidate) -> float:
        assert self.joiner is not None
        return float(self.joiner.weights[0, list(self.members).index(member)])

    def exams(self, split: str) -> Bootstrap | None:
        """The split's exams that have this task's label."""
        labels, groups = self.pool.labels(split, [self.task])[:, 0], self.pool.split(split)["group"].to_numpy()
        known = ~np.isnan(labels)
        return Bootstrap.of(labels[known], groups[known]) if known.any() else None

    def probabilities(self, split: str) -> np.ndarray:
        """For the split's exams that have this task's label."""
        _, inputs = self._labelled(split)
        return self.joiner(inputs[:, None])[:, 0] if self.joiner else inputs.mean(axis=1)

    @cached_property
    def threshold(self) -> float:
        return float(WeightedExams(self._labelled("tuning")[0]).threshold(self.probabilities("tuning"))[0])

    def calls(self, split: str) -> Calls:
        return self.probabilities(split), self.threshold

    def _labelled(self, split: str) -> tuple[np.ndarray, np.ndarray]:
        labels = self.pool.labels(split, [self.task])[:, 0]
        inputs = np.stack([self.pool.outputs(member, split, self.task) for member in self.members], axis=1)
        return labels[~np.isnan(labels)], inputs[~np.isnan(labels)]


@dataclass(frozen=True)
class Choice:
    """One task's outcome, frozen before any test score exists."""

    ensemble: Model | MaskModel
    winners: Sequence[Candidate]  # one a cell; a segmenter may leave some out of its ensemble
    tuning: Bootstrap | MaskBootstrap
    corrected: Scores | MaskScores | None
    search_gain: Difference | None = None  # of searching combinations, where that was tried
    combined: bool = False  # whether the members differ from the winners as a result


def choose(pool: Pool, combinations: bool) -> dict[str, Choice]:
    if pool.mask_labels:
        winners = [next(c for c in candidates if c.kept) for candidates in pool.cells.values()]
        exams = MaskBootstrap.of(pool, "tuning")
        return {MASK_TASK: Choice(MaskModel.best(pool, winners), winners, exams, corrected_masks(pool, winners, exams))}
    objective = pool.procedure.objective
    groups = pool.split("tuning")["group"].to_numpy()
    counts = resample(groups, RESAMPLES)

    @cache
    def ranking(cell: Cell) -> Ranking:
        return rank([c.curve for c in pool.cells[cell]], pool.labels("tuning", cell.tasks), counts, objective)

    choices = {}
    for task in sorted({task for cell in pool.cells for task in cell.tasks}):
        cells = [cell for cell in pool.cells if task in cell.tasks]
        labels = pool.labels("tuning", [task])[:, 0]
        known = ~np.isnan(labels)
        tuning = Bootstrap(labels[known], groups[known], counts[known])
        # A cell has one export, so a network that serves several tasks cannot differ between them.
        free = combinations and len(cells) > 1 and all(len(cell.tasks) == 1 for cell in cells)
        width = leaders_per_plane(len(cells)) if free and pool.procedure.protocol != "paper" else 1
        leaders = [[c for c in pool.cells[cell] if c.kept][:width] for cell in cells]
        outputs = [np.array([candidate.tuning(task)[known] for candidate in plane]) for plane in leaders]
        gain = search_gain(outputs, tuning, objective) if max(map(len, leaders)) > 1 else None
        picks = np.zeros(len(cells), dtype=int)
        if gain and not gain.tied and direction(objective) * gain.difference > 0:
            whole = [plane[..., None] for plane in outputs]
            picks = best_combination(whole, tuning.labels, tuning.whole.weights, objective)[0][0]
        combined = bool(picks.any())
        redrawn = [ranking(cell).leaders(width if combined else 1, cell.tasks.index(task))[:, known] for cell in cells]
        members = [plane[pick] for plane, pick in zip(leaders, picks, strict=True)]
        corrected = corrected_scores(redrawn, tuning, objective)
        choices[task] = Choice(Model.ensemble(pool, task, members), members, tuning, corrected, gain, combined)
    return choices

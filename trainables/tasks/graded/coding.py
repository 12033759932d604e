"""A graded task has an output for each grade but the lowest: the probability that the exam reaches that grade.

The outputs add up to an *expected grade*, and *cuts* on that give the call.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kneetune.kinds.graded import Graded
from kneetune.kinds.graded.scores import GradedScores
from kneetune.trainables.tasks.classification.many_valued import ManyValuedCoding, WeightedValues, by_draw

LEAST_SPREAD = 1e-6  # of the expected grades, as a share of the true grades'; it keeps the cuts apart


class GradedCoding(ManyValuedCoding):
    @property
    def grades(self) -> np.ndarray:
        return np.array(self.target.grades)

    @property
    def output_values(self) -> Sequence[str]:
        return self.target.value_names[1:]

    def output_names(self, task: str) -> list[str]:
        return [f"{task}>={grade}" for grade in self.output_values]

    def truth(self, labels: np.ndarray) -> np.ndarray:
        return (labels[:, None] >= self.grades[1:]).astype(float)

    def loss_targets(self, labels: np.ndarray, training_labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Weigh all exams alike. A weight for each threshold's rarer side would put the outputs out of order."""
        truth = self.truth(labels)
        return truth, np.full(truth.shape, 1 / self.width)

    def expected(self, probabilities: np.ndarray) -> np.ndarray:
        return self.grades[0] + probabilities @ np.diff(self.grades)

    def calls(self, probabilities: np.ndarray, threshold: Any) -> np.ndarray:
        expected, cuts = self.expected(probabilities), np.asarray(threshold)
        called = np.array(self.grades[0], dtype=np.int8)  # a bootstrap makes very many, so they are kept small
        for number, step in enumerate(np.diff(self.grades).astype(np.int8)):
            called = called + step * (expected >= cuts[..., number])
        return called

    def by_value(self, probabilities: np.ndarray) -> np.ndarray:
        reaches = np.pad(probabilities, [(0, 0), (1, 1)], constant_values=(1, 0))
        return reaches[:, :-1] - reaches[:, 1:]

    def shown(self, calls: np.ndarray) -> np.ndarray:
        return calls.astype(int)

    def weighted(self, labels: np.ndarray, weights: np.ndarray | None = None) -> "WeightedGrades":
        return WeightedGrades(self, labels, weights)

    def scores(
        self,
        labels: np.ndarray,
        estimates: Mapping[str, float],
        intervals: dict[str, list[float]],
        calls: np.ndarray | None,
    ) -> GradedScores:
        fields = self.shared_scores(labels, estimates, calls)
        return GradedScores(grades=self.counts(labels), intervals=intervals, **fields)

    def counted(self, labels: np.ndarray) -> str:
        return ", ".join(f"{count} of grade {grade}" for grade, count in self.counts(labels).items())


class WeightedGrades(WeightedValues):
    objectives = Graded.objectives
    coding: GradedCoding

    def threshold(self, probabilities: np.ndarray) -> np.ndarray:
        """Return each draw's cuts, as (draws, outputs).

        An expected grade leans towards the mean, so rounding it would seldom call the ends of the scale. The cuts
        round it after stretching it to the true grades' mean and spread, which is the stretch that maximises kappa.
        """
        expected = self.coding.expected(by_draw(probabilities))
        with np.errstate(divide="ignore", invalid="ignore"):
            narrowing = np.sqrt(self._variance(expected) / self._variance(self.labels)).clip(min=LEAST_SPREAD)
        halfway = (self.coding.grades[1:] + self.coding.grades[:-1]) / 2
        return self.mean(expected)[:, None] + (halfway - self.mean(self.labels)[:, None]) * narrowing[:, None]

    def own_score(self, metric: str, probabilities: np.ndarray, called: np.ndarray) -> np.ndarray:
        called = called.astype(float)
        errors = called - self.labels
        if metric == "mae":
            return self.mean(np.abs(errors))
        # Kappa compares the squared error with that of the same calls, dealt to the exams at random.
        by_chance = self.mean(called**2) - 2 * self.mean(called) * self.mean(self.labels) + self.mean(self.labels**2)
        return 1 - self.mean(errors**2) / by_chance

    def _variance(self, values: np.ndarray) -> np.ndarray:
        centred = values - values.mean(axis=0)  # or rounding could swamp a small variance
        return (self.mean(centred**2) - self.mean(centred) ** 2).clip(min=0)

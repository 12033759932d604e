"""A task of classes has an output for each class. They sum to 1, and the call is the likeliest class."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kneetune.kinds.classes import Classes
from kneetune.kinds.classes.scores import ClassScores
from kneetune.trainables.tasks.binary.metrics import EPSILON
from kneetune.trainables.tasks.classification.many_valued import ManyValuedCoding, WeightedValues


class ClassCoding(ManyValuedCoding):
    exclusive = True

    @property
    def output_values(self) -> Sequence[str]:
        return self.target.classes

    def output_names(self, task: str) -> list[str]:
        return [f"{task}={name}" for name in self.output_values]

    def truth(self, labels: np.ndarray) -> np.ndarray:
        return (labels[:, None] == np.arange(self.width)).astype(float)

    def loss_targets(self, labels: np.ndarray, training_labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Make every class weigh the same in all."""
        counts = self.truth(training_labels).sum(axis=0).clip(min=1)
        truth = self.truth(labels)
        return truth, truth * counts.mean() / counts

    def calls(self, probabilities: np.ndarray, threshold: Any) -> np.ndarray:
        return probabilities.argmax(axis=-1)

    def by_value(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities

    def shown(self, calls: np.ndarray) -> np.ndarray:
        return np.array(self.target.classes, dtype=object)[calls]

    def weighted(self, labels: np.ndarray, weights: np.ndarray | None = None) -> "WeightedClasses":
        return WeightedClasses(self, labels, weights)

    def scores(
        self,
        labels: np.ndarray,
        estimates: Mapping[str, float],
        intervals: dict[str, list[float]],
        calls: np.ndarray | None,
    ) -> ClassScores:
        fields = self.shared_scores(labels, estimates, calls)
        return ClassScores(classes=self.counts(labels), intervals=intervals, **fields)

    def counted(self, labels: np.ndarray) -> str:
        return ", ".join(f"{count} of class '{name}'" for name, count in self.counts(labels).items())


class WeightedClasses(WeightedValues):
    objectives = Classes.objectives

    def own_score(self, metric: str, probabilities: np.ndarray, called: np.ndarray) -> np.ndarray:
        """Return the log loss."""
        of_truth = np.take_along_axis(probabilities, self.labels[..., None].astype(int), axis=-1)[..., 0]
        return self.mean(-np.log(of_truth.clip(min=EPSILON)))

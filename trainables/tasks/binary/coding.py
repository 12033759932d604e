"""A binary task has one output: the probability that the exam is positive."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kneetune.data.soft import hardened, is_soft
from kneetune.kinds.binary.scores import BinaryScores
from kneetune.trainables.tasks.binary.metrics import WeightedExams
from kneetune.trainables.tasks.classification.coding import Coding


class BinaryCoding(Coding):
    def output_names(self, task: str) -> list[str]:
        return [task]

    def truth(self, labels: np.ndarray) -> np.ndarray:
        return labels[:, None]

    def loss_targets(self, labels: np.ndarray, training_labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Make both classes weigh the same in all. A soft label of 0.7 is 0.7 of a positive and 0.3 of a negative."""
        positive_weight = (1 - training_labels).sum() / training_labels.sum()
        as_positive = positive_weight * self.truth(labels)
        weights = as_positive + (1 - self.truth(labels))
        return as_positive / weights, weights

    def calls(self, probabilities: np.ndarray, threshold: Any) -> np.ndarray:
        return (probabilities[..., 0] >= threshold).astype(int)

    def weighted(self, labels: np.ndarray, weights: np.ndarray | None = None) -> WeightedExams:
        return WeightedExams(labels, weights)

    def scores(
        self,
        labels: np.ndarray,
        estimates: Mapping[str, float],
        intervals: dict[str, list[float]],
        calls: np.ndarray | None,
    ) -> BinaryScores:
        positives, soft = int((hardened(labels) == 1).sum()), int(is_soft(labels).sum())
        return BinaryScores(exams=len(labels), positives=positives, soft=soft, intervals=intervals, **estimates)

    def columns(self, task: str, probabilities: np.ndarray, threshold: Any) -> dict[str, np.ndarray]:
        return {task: probabilities[:, 0]}

    def counted(self, labels: np.ndarray) -> str:
        text = f"{(hardened(labels) == 1).sum()} positive, {(hardened(labels) == 0).sum()} negative"
        return f"{text} ({is_soft(labels).sum()} soft labels)" if is_soft(labels).any() else text

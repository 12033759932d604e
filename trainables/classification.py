"""What the training loop needs to know about classification: its loss and its score."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import expit

from trainables.metrics import Sample, direction


@dataclass(frozen=True)
class Classification:
    """Binary tasks. Labels are (exams, tasks), NaN where missing."""

    labels: np.ndarray
    objective: str

    @property
    def direction(self) -> int:
        return direction(self.objective)

    def targets(self, training_rows: np.ndarray) -> np.ndarray:
        """(exams, 2, tasks): each label and its weight in the loss.

        Positives weigh negatives/positives of the training rows; a missing label weighs nothing.
        """
        seen = self.labels[training_rows]
        positive = (seen == 0).sum(axis=0) / (seen == 1).sum(axis=0)
        weights = (self.labels == 0) + (self.labels == 1) * positive
        return np.stack([np.nan_to_num(self.labels), weights], axis=1).astype(np.float32)

    @staticmethod
    def loss(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.binary_cross_entropy_with_logits(logits, targets[:, 0], weight=targets[:, 1])

    @staticmethod
    def outputs(logits: np.ndarray) -> np.ndarray:
        """Probabilities, in float64 so that confident ones do not tie at 1."""
        return expit(logits.astype(np.float64))

    def score(self, rows: np.ndarray, outputs: np.ndarray) -> float:
        """The objective on these rows, averaged over the tasks."""
        scores = []
        for labels, probabilities in zip(self.labels[rows].T, outputs.T, strict=True):
            known = ~np.isnan(labels)
            scores.append(Sample(labels[known]).score(self.objective, probabilities[known]))
        return float(np.mean(scores))

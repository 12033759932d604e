"""The loss of binary tasks: cross-entropy, with the two classes weighing the same in all."""

import numpy as np
import torch
from torch.nn import functional


def weighted_targets(labels: np.ndarray, training_rows: np.ndarray) -> np.ndarray:
    """Turn labels (exams, tasks), NaN where missing, into (exams, 2, tasks): each label and its weight in the loss.

    A negative weighs 1, a positive weighs negatives/positives of the training rows, and a missing label nothing.
    """
    seen = labels[training_rows]
    positive_weight = (seen == 0).sum(axis=0) / (seen == 1).sum(axis=0)
    weights = np.select([labels == 0, labels == 1], [1, positive_weight], default=0)
    return np.stack([np.nan_to_num(labels), weights], axis=1).astype(np.float32)


def weighted_loss(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Return the mean loss of logits (samples, tasks) against those samples' rows of `weighted_targets`."""
    labels, weights = targets.unbind(dim=1)
    return functional.binary_cross_entropy_with_logits(logits, labels, weight=weights)

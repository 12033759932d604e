"""What the training loop needs to know about the thing that is being learnt."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch

from kneetune.trainables.batches import TrainingSet
from kneetune.trainables.device import Device


@dataclass(frozen=True)
class Evaluation:
    """One network on some held-out exams."""

    values: np.ndarray  # (exams, outputs), NaN where there is none
    loss: float  # not finite if the network has diverged
    slice_score: float | None = None


class Task(Protocol):
    width: int  # of the network's last layer
    outputs: list[str]  # the names of what is recorded for each exam
    fold: np.ndarray
    usable: np.ndarray  # whether each exam may be trained or tuned on: never a test exam

    def training_set(self, rows: np.ndarray) -> TrainingSet: ...

    def loss(self, logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor: ...

    def evaluate(self, model: torch.nn.Module, fold: int, epoch: int, device: Device) -> Evaluation:
        """On the usable exams of this fold."""

    def score(self, rows: np.ndarray, values: np.ndarray) -> float:
        """The objective."""

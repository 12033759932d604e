"""What a trial needs to know about the exams and targets that it learns from."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch

from kneetune.trainables.device import Device
from kneetune.trainables.models.network import Network
from kneetune.trainables.settings import Settings
from kneetune.trainables.training_set import TrainingSet


@dataclass(frozen=True)
class Evaluation:
    """An evaluation is what one network gave on the exams that it held out."""

    values: np.ndarray  # (exams, outputs), NaN where there is none
    loss: float  # not finite if the network has diverged
    slice_score: float | None = None  # the objective over slices, where those are the samples


class Task(Protocol):
    """A task holds one trial's cached images and targets. Its arrays have a row for each exam of the run."""

    width: int  # units in the network's last layer
    outputs: list[str]  # the names of the values that are recorded for each exam
    fold: np.ndarray  # the fold that holds each exam out; negative where none does
    usable: np.ndarray  # whether each exam may be trained or tuned on, which a test exam never is

    def training_set(self, rows: np.ndarray) -> TrainingSet:
        """Return the samples and targets of these exams."""

    def loss(self, settings: Settings, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """Return the mean loss of the network's outputs for a batch."""

    def evaluate(self, network: Network, fold: int, epoch: int, device: Device) -> Evaluation:
        """Run a network on the usable exams of this fold."""

    def score(self, rows: np.ndarray, values: np.ndarray) -> float:
        """Return the objective of these exams, given their values from `evaluate`."""

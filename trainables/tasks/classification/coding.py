"""A *coding* says how one task's labels become a network's outputs, and how those become calls and scores.

Labels are (exams,), as the task's `Target` describes them. Probabilities are (exams, outputs), or (exams, draws,
outputs) where each draw of a bootstrap has its own. Nothing here needs torch.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Protocol

import numpy as np

from kneetune.data.targets import Target
from kneetune.kinds.classification import Classification
from kneetune.kinds.scores import Scores


class WeightedLabels(Protocol):
    """Labelled exams under many weightings at once, so that a whole bootstrap is one call."""

    weights: np.ndarray  # (exams, draws): how often each exam counts in each draw

    @property
    def metrics(self) -> Sequence[str]:
        """The names of all that `score` can give."""

    @property
    def scorable(self) -> np.ndarray:
        """Whether each draw holds exams of at least two labels."""

    def score(self, metric: str, probabilities: np.ndarray, threshold: Any = None) -> np.ndarray:
        """Return a metric for each draw, NaN where it is undefined. With no threshold, each draw takes its own."""

    def threshold(self, probabilities: np.ndarray) -> np.ndarray | None:
        """Return the threshold that suits each draw, with the draws first; or None, if calls need none."""


class Coding(ABC):
    """One task's outputs."""

    # Exclusive outputs are probabilities that sum to 1. Others each answer a yes or no, in falling order.
    exclusive: ClassVar[bool] = False

    def __init__(self, target: Target) -> None:
        self.target = target

    @abstractmethod
    def output_names(self, task: str) -> list[str]:
        """Return the names under which a run folder stores its outputs."""

    @abstractmethod
    def truth(self, labels: np.ndarray) -> np.ndarray:
        """Return the outputs (exams, outputs) that would be right for these labels."""

    @abstractmethod
    def loss_targets(self, labels: np.ndarray, training_labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return what the loss asks of each output, and that output's weight in it: both (exams, outputs)."""

    @abstractmethod
    def calls(self, probabilities: np.ndarray, threshold: Any) -> np.ndarray:
        """Return the label that each exam is given."""

    @abstractmethod
    def weighted(self, labels: np.ndarray, weights: np.ndarray | None = None) -> WeightedLabels:
        """Return these exams, ready to score any number of models. With no weights, each counts once."""

    @abstractmethod
    def scores(
        self,
        labels: np.ndarray,
        estimates: Mapping[str, float],
        intervals: dict[str, list[float]],
        calls: np.ndarray | None,
    ) -> Scores:
        """Gather the metrics that are defined on these exams. A corrected score has no calls."""

    @abstractmethod
    def columns(self, task: str, probabilities: np.ndarray, threshold: Any) -> dict[str, np.ndarray]:
        """Return the task's columns in a prediction."""

    @abstractmethod
    def counted(self, labels: np.ndarray) -> str:
        """Say in words how many exams have each label."""

    def output_of(self, metric: str) -> int | None:
        """Return which output a metric is about, or None if it is about them all."""
        return None

    @property
    def width(self) -> int:
        return len(self.output_names(""))


def coding_of(target: Target) -> Coding:
    return Classification().kind_of(target).coding(target)

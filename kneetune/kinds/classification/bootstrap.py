"""A binary task's scores with 95% intervals. Every resample draws whole patients."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from kneetune.kinds.binary.scores import BinaryScores
from kneetune.search.selection.uncertainty import RESAMPLES, Difference, Z, resample
from kneetune.trainables.tasks.binary.metrics import METRICS, WeightedExams


class Calls(NamedTuple):
    """What a model says of some exams."""

    probabilities: np.ndarray
    threshold: float | None = None  # with none, each resample takes the threshold that suits it best


@dataclass(frozen=True)
class Bootstrap:
    """One task's labelled exams, and their resamples."""

    labels: np.ndarray  # (exams,)
    groups: np.ndarray  # (exams,)
    counts: np.ndarray  # (exams, draws)

    @classmethod
    def of(cls, labels: np.ndarray, groups: np.ndarray, draws: int = RESAMPLES) -> "Bootstrap":
        return cls(labels, groups, resample(groups, draws))

    @cached_property
    def whole(self) -> WeightedExams:
        return WeightedExams(self.labels)

    @cached_property
    def drawn(self) -> WeightedExams:
        return WeightedExams(self.labels, self.counts)

    @cached_property
    def left_out(self) -> WeightedExams:
        return WeightedExams(self.labels, (self.counts == 0).astype(np.float32))

    def score(self, metric: str, calls: Calls) -> float:
        return float(self.whole.score(metric, *calls)[0])

    def scores(self, calls: Calls) -> BinaryScores:
        """Return every metric with its interval."""
        estimates = {metric: self.score(metric, calls) for metric in METRICS}
        intervals = {
            metric: self.interval(metric, estimate, self.drawn.score(metric, *calls))
            for metric, estimate in estimates.items()
        }
        return self.describe(estimates, intervals)

    def difference(self, metric: str, first: Calls, second: Calls) -> Difference:
        def gap(exams: WeightedExams) -> np.ndarray:
            return exams.score(metric, *first) - exams.score(metric, *second)

        return Difference.of(gap(self.whole), gap(self.drawn))

    def describe(self, estimates: dict[str, float], intervals: dict[str, list[float]]) -> BinaryScores:
        return BinaryScores(exams=len(self.labels), positives=int(self.labels.sum()), intervals=intervals, **estimates)

    def interval(self, metric: str, estimate: float, draws: np.ndarray) -> list[float]:
        """Carry the resamples' standard error to the logit scale, where it stays symmetric near 0 and 1."""
        error = float(np.nanstd(draws))
        if metric == "log_loss":  # it has no upper bound, so the log scale serves
            reach = Z * error / max(estimate, 1e-12)
            return [float(estimate * np.exp(-reach)), float(estimate * np.exp(min(reach, 20)))]

        # Kappa and MCC run from -1 to 1, so they are first mapped onto 0 to 1.
        floor = -1 if metric.startswith(("kappa", "mcc")) else 0
        share = (estimate - floor) / (1 - floor)
        error /= 1 - floor
        if 1e-9 < share < 1 - 1e-9:
            ends = expit(logit(share) + np.array([-Z, Z]) * error / (share * (1 - share)))
        else:  # every resample of a perfect score is perfect, so the exact bound for that many patients is used
            patients = min(len(np.unique(self.groups[self.labels == label])) for label in (0, 1))
            bound = 0.025 ** (1 / patients)
            ends = np.array([bound, 1] if share > 0.5 else [0, 1 - bound])
        return (floor + ends * (1 - floor)).tolist()

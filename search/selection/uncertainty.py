"""Scores with 95% intervals. Every resample draws whole patients."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from kneetune.strict import Strict
from kneetune.trainables.tasks.binary.metrics import METRICS, WeightedExams

RESAMPLES = 1000
Z = 1.96


class Scores(Strict):
    """Every metric on one set of exams. `kappa_50` to `kappa_90` are kappa at thresholds 0.5 to 0.9."""

    exams: int
    positives: int
    auc: float
    accuracy: float
    sensitivity: float
    specificity: float
    precision: float
    f1: float
    mcc: float
    kappa: float
    kappa_50: float
    kappa_60: float
    kappa_70: float
    kappa_80: float
    kappa_90: float
    brier: float
    log_loss: float
    ece: float
    intervals: dict[str, list[float]]  # [low, high] by metric


class Difference(Strict):
    """One model's objective minus another's, on the same exams."""

    difference: float
    interval: list[float]

    @classmethod
    def of(cls, whole: np.ndarray, draws: np.ndarray) -> "Difference":
        estimate, error = float(whole[0]), float(np.nanstd(draws))
        return cls(difference=estimate, interval=[estimate - Z * error, estimate + Z * error])

    @property
    def tied(self) -> bool:
        return self.interval[0] <= 0 <= self.interval[1]


def resample(groups: np.ndarray, draws: int, seed: int = 0) -> np.ndarray:
    """(exams, draws): how often each exam is drawn when its group is drawn with replacement."""
    _, group = np.unique(groups, return_inverse=True)
    count = group.max() + 1
    drawn = np.random.default_rng(seed).multinomial(count, np.full(count, 1 / count), size=draws)
    return drawn.T[group].astype(np.float32, order="C")


@dataclass(frozen=True)
class Bootstrap:
    """One task's labelled exams, and their resamples."""

    labels: np.ndarray
    groups: np.ndarray
    counts: np.ndarray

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

    def score(self, metric: str, calls: "Calls") -> float:
        return float(self.whole.score(metric, *calls)[0])

    def scores(self, probabilities: np.ndarray, threshold: float) -> Scores:
        estimates = {metric: float(self.whole.score(metric, probabilities, threshold)[0]) for metric in METRICS}
        intervals = {
            metric: self.interval(metric, estimate, self.drawn.score(metric, probabilities, threshold))
            for metric, estimate in estimates.items()
        }
        return self.describe(estimates, intervals)

    def describe(self, estimates: dict[str, float], intervals: dict[str, list[float]]) -> Scores:
        return Scores(exams=len(self.labels), positives=int(self.labels.sum()), intervals=intervals, **estimates)

    def interval(self, metric: str, estimate: float, draws: np.ndarray) -> list[float]:
        """The resamples' standard error, carried to the logit scale, where it stays symmetric near 0 and 1."""
        error = float(np.nanstd(draws))
        if metric == "log_loss":  # unbounded above: the log scale serves
            return [float(estimate * np.exp(min(sign * Z * error / max(estimate, 1e-12), 20))) for sign in (-1, 1)]
        floor = -1 if metric.startswith(("kappa", "mcc")) else 0
        share, error = (estimate - floor) / (1 - floor), error / (1 - floor)
        if 1e-9 < share < 1 - 1e-9:
            ends = expit(logit(share) + np.array([-Z, Z]) * error / (share * (1 - share)))
        else:  # every resample of a perfect score is perfect: use the exact bound for that many patients
            patients = min(len(np.unique(self.groups[self.labels == label])) for label in (0, 1))
            bound = 0.025 ** (1 / patients)
            ends = np.array([bound, 1] if share > 0.5 else [0, 1 - bound])
        return (floor + ends * (1 - floor)).tolist()

    def difference(self, metric: str, first: "Calls", second: "Calls") -> Difference:
        def gap(sample: WeightedExams) -> np.ndarray:
            return sample.score(metric, *first) - sample.score(metric, *second)

        return Difference.of(gap(self.whole), gap(self.drawn))


Calls = tuple[np.ndarray, float | None]  # a model's probabilities, and its threshold (None: this sample's)

"""A task's scores with 95% intervals. Every resample draws whole patients."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from kneetune.data.soft import hardened
from kneetune.kinds.scores import Scores, Threshold
from kneetune.search.selection.uncertainty import RESAMPLES, Difference, Z, resample
from kneetune.trainables.tasks.classification.coding import Coding, WeightedLabels

UNBOUNDED = ("log_loss", "mae")  # these metrics run from 0 upwards,
SIGNED = ("kappa", "qwk", "mcc")  # those that start so from -1 to 1, and the others from 0 to 1


class Calls(NamedTuple):
    """What a model says of some exams."""

    probabilities: np.ndarray  # (exams, outputs), NaN for an exam that has none of the model's planes
    threshold: Threshold = None  # with none, each resample takes the threshold that suits it best

    @property
    def given(self) -> np.ndarray:
        """Whether the model says anything of each exam."""
        return ~np.isnan(self.probabilities).any(axis=-1)

    def of(self, rows: np.ndarray) -> "Calls":
        return Calls(self.probabilities[rows], self.threshold)


@dataclass(frozen=True)
class Bootstrap:
    """One task's labelled exams, and their resamples. It scores a model on the exams that the model has calls for."""

    coding: Coding
    labels: np.ndarray  # (exams,)
    groups: np.ndarray  # (exams,)
    counts: np.ndarray  # (exams, draws)

    @classmethod
    def of(cls, coding: Coding, labels: np.ndarray, groups: np.ndarray, draws: int = RESAMPLES) -> "Bootstrap":
        return cls(coding, labels, groups, resample(groups, draws))

    @cached_property
    def truth(self) -> np.ndarray:
        return self.coding.truth(self.labels)

    @cached_property
    def whole(self) -> WeightedLabels:
        return self.coding.weighted(self.labels)

    @cached_property
    def drawn(self) -> WeightedLabels:
        return self.coding.weighted(self.labels, self.counts)

    @cached_property
    def left_out(self) -> WeightedLabels:
        return self.coding.weighted(self.labels, (self.counts == 0).astype(np.float32))

    def among(self, rows: np.ndarray) -> "Bootstrap":
        """Return the exams for which `rows` is true, under the same resamples."""
        return self if rows.all() else Bootstrap(self.coding, self.labels[rows], self.groups[rows], self.counts[rows])

    def in_draws(self, draws: np.ndarray) -> "Bootstrap":
        return Bootstrap(self.coding, self.labels, self.groups, np.ascontiguousarray(self.counts[:, draws]))

    def score(self, metric: str, calls: Calls) -> float:
        return float(self.among(calls.given).whole.score(metric, *calls.of(calls.given))[0])

    def scores(self, calls: Calls) -> Scores:
        """Return every metric that is defined on these exams, with its interval."""
        exams, calls = self.among(calls.given), calls.of(calls.given)
        estimates, intervals = {}, {}
        for metric in exams.whole.metrics:
            estimate = exams.score(metric, calls)
            if not np.isnan(estimate):
                estimates[metric] = estimate
                intervals[metric] = exams.interval(metric, estimate, exams.drawn.score(metric, *calls))
        return self.coding.scores(exams.labels, estimates, intervals, self.coding.calls(*calls))

    def difference(self, metric: str, first: Calls, second: Calls) -> Difference:
        """Compare two models on the exams that both have calls for."""
        shared = first.given & second.given

        def gap(exams: WeightedLabels) -> np.ndarray:
            return exams.score(metric, *first.of(shared)) - exams.score(metric, *second.of(shared))

        exams = self.among(shared)
        return Difference.of(gap(exams.whole), gap(exams.drawn))

    def interval(self, metric: str, estimate: float, draws: np.ndarray) -> list[float]:
        """Carry the resamples' standard error to a scale on which it stays symmetric near the metric's bounds."""
        error = float(np.nanstd(draws))
        if metric in UNBOUNDED and estimate > 1e-9:
            reach = Z * error / estimate
            return [float(estimate * np.exp(-reach)), float(estimate * np.exp(min(reach, 20)))]

        floor = -1 if metric.startswith(SIGNED) else 0
        share = (estimate - floor) / (1 - floor)
        error /= 1 - floor
        if 1e-9 < share < 1 - 1e-9:
            ends = expit(logit(share) + np.array([-Z, Z]) * error / (share * (1 - share)))
        else:  # every resample of a perfect score is perfect, so the exact bound for that many patients is used
            bound = 0.025 ** (1 / self._fewest_patients(metric))
            ends = np.array([bound, 1] if share > 0.5 else [0, 1 - bound])
        return (floor + ends * (1 - floor)).tolist()

    def percentile_interval(self, metric: str, draws: np.ndarray) -> list[float]:
        """Return the range that holds 95% of the draws, but claim no more than a perfect score on these exams would."""
        low, high = np.percentile(draws, [2.5, 97.5]).tolist()
        if high - low < 1e-9:  # the draws show no spread, so their one value's own interval stands in
            return self.interval(metric, low, draws)
        if metric not in UNBOUNDED:
            low = min(low, self.interval(metric, 1, draws)[0])
        return [low, high]

    def _fewest_patients(self, metric: str) -> int:
        """Count the patients on the rarer side of the output that a metric is about, or of the most even output."""
        by_output = []
        for truth in hardened(self.truth).T:
            by_output.append(min(len(np.unique(self.groups[truth == side])) for side in (0, 1)))
        about = self.coding.output_of(metric)
        return max(by_output) if about is None else by_output[about]

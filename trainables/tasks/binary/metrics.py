"""Classification metrics under many weightings of the exams at once, so that a bootstrap is one call.

Labels are (exams,), 0 or 1. Probabilities are (exams,), or (exams, draws) where each draw has its own.
Weights are (exams, draws): how often each exam counts. A metric is (draws,), NaN where it is undefined.
"""

from functools import cached_property
from typing import get_args

import numpy as np

from kneetune.kinds.binary import BinaryMetric

METRICS: tuple[str, ...] = get_args(BinaryMetric)
CALIBRATION = ("brier", "log_loss", "ece")
EPSILON = 1e-12
BINS = 10


class WeightedExams:
    """Weighted, labelled exams. It scores any number of models' probabilities."""

    def __init__(self, labels: np.ndarray, weights: np.ndarray | None = None) -> None:
        self.weights = np.ones((len(labels), 1)) if weights is None else weights
        self.labels = labels[:, None]
        self.positive = self.weights * (self.labels == 1)
        self.negative = self.weights * (self.labels == 0)
        self.positives = self.positive.sum(axis=0, dtype=float)
        self.negatives = self.negative.sum(axis=0, dtype=float)

    def score(self, metric: str, probabilities: np.ndarray, threshold: np.ndarray | float | None = None) -> np.ndarray:
        """Metrics of decisions use `threshold`; by default, the operating threshold of this very sample."""
        values = probabilities.reshape(len(probabilities), -1)
        with np.errstate(divide="ignore", invalid="ignore"):
            if metric == "auc":
                return self._auc(values)
            if metric in CALIBRATION:
                return self._calibration_error(metric, values)
            metric, _, percent = metric.partition("_")
            if percent:
                threshold = int(percent) / 100
            return self._decision(metric, values >= (self.threshold(values) if threshold is None else threshold))

    def threshold(self, probabilities: np.ndarray) -> np.ndarray:
        """The operating threshold: it maximises sensitivity + specificity, halfway between two exams."""
        ranking = _Ranking(probabilities.reshape(len(probabilities), -1))
        with np.errstate(divide="ignore", invalid="ignore"):
            gain = self.negative / self.negatives - self.positive / self.positives
        youden = _take(_running_total(ranking.sort(gain)), ranking.below).round(6)  # of a cut under each exam
        cut = _take(ranking.below, youden.argmax(axis=0)[None])
        return ((_take(ranking.values, cut) + _take(ranking.values, (cut - 1).clip(0))) / 2)[0]

    def _auc(self, values: np.ndarray) -> np.ndarray:
        ranking = _Ranking(values)
        negatives = _running_total(ranking.sort(self.negative))
        beaten = _take(negatives, ranking.below) + _take(negatives, ranking.through)  # ties count half
        pairs = np.einsum("ij,ij->j", ranking.sort(self.positive), beaten)
        return pairs / (2 * self.positives * self.negatives)

    def _decision(self, metric: str, called: np.ndarray) -> np.ndarray:
        tp, fp = (
            (self.positive * called).sum(axis=0, dtype=float),
            (self.negative * called).sum(axis=0, dtype=float),
        )
        fn, tn = self.positives - tp, self.negatives - fp
        match metric:
            case "accuracy":
                return (tp + tn) / (tp + fp + fn + tn)
            case "sensitivity":
                return tp / (tp + fn)
            case "specificity":
                return tn / (tn + fp)
            case "precision":
                return np.nan_to_num(tp / (tp + fp))
            case "f1":
                return np.nan_to_num(2 * tp / (2 * tp + fp + fn))
            case "mcc":
                return np.nan_to_num((tp * tn - fp * fn) / np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)))
            case "kappa":
                return np.nan_to_num(2 * (tp * tn - fp * fn) / ((tp + fp) * (fp + tn) + (tp + fn) * (fn + tn)))
        raise ValueError(f"unknown metric '{metric}'; choose from {', '.join(METRICS)}")

    def _calibration_error(self, metric: str, values: np.ndarray) -> np.ndarray:
        total, error = self.positives + self.negatives, values - self.labels
        if metric == "ece":
            bins, weighted = np.minimum((values * BINS).astype(int), BINS - 1), self.weights * error
            return sum(np.abs((weighted * (bins == number)).sum(axis=0)) for number in range(BINS)) / total
        losses = error**2 if metric == "brier" else -np.log((1 - np.abs(error)).clip(EPSILON))
        return (self.weights * losses).sum(axis=0) / total


class _Ranking:
    """Each column of values in rising order, with its ties."""

    def __init__(self, values: np.ndarray) -> None:
        self.order = values.argsort(axis=0, kind="stable")
        self.values = _take(values, self.order)
        self.position = np.arange(len(values))[:, None]
        self.rises = self.values[1:] > self.values[:-1]

    def sort(self, table: np.ndarray) -> np.ndarray:
        return _take(table, self.order)

    @cached_property
    def below(self) -> np.ndarray:
        """How many values are smaller than each."""
        starts = np.zeros_like(self.order)
        starts[1:] = self.position[1:] * self.rises
        return np.maximum.accumulate(starts, axis=0)

    @cached_property
    def through(self) -> np.ndarray:
        """How many values are no larger than each."""
        ends = np.full_like(self.order, len(self.order))
        ends[:-1] = np.where(self.rises, self.position[1:], len(self.order))
        return np.minimum.accumulate(ends[::-1], axis=0)[::-1]


def _take(table: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Pick rows, column by column. One column of rows serves all, and is far quicker."""
    return table[rows[:, 0]] if rows.shape[1] == 1 else np.take_along_axis(table, rows, axis=0)


def _running_total(table: np.ndarray) -> np.ndarray:
    """Row i is the sum of the first i rows."""
    totals = np.zeros((len(table) + 1, table.shape[1]), dtype=table.dtype)
    np.cumsum(table, axis=0, out=totals[1:])
    return totals

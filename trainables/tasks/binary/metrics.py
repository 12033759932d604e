"""Classification metrics under many weightings of the exams at once, so that a whole bootstrap is one call.

Labels are (exams,), from 0 to 1. Weights are (exams, draws), and say how often each exam counts in each draw.
Probabilities are (exams,), or (exams, draws) where each draw has its own, with or without a last axis of one output.
A metric is (draws,), NaN where undefined.

The metrics of calibration take a soft label as it is. The others take it hardened.
"""

from functools import cached_property
from typing import get_args

import numpy as np

from kneetune.data.soft import hardened
from kneetune.kinds.binary import BinaryMetric

METRICS: tuple[str, ...] = get_args(BinaryMetric)
CALIBRATION = ("brier", "log_loss", "ece")
EPSILON = 1e-12  # the least probability that the log loss takes
BINS = 10  # of the expected calibration error


class WeightedExams:
    """This holds labelled, weighted exams, and scores any number of models' probabilities on them."""

    metrics = METRICS

    def __init__(self, labels: np.ndarray, weights: np.ndarray | None = None) -> None:
        self.labels = labels[:, None]
        self.weights = np.ones((len(labels), 1)) if weights is None else weights
        # These are (exams, draws), with the other class's exams at 0.
        self.positive = self.weights * (hardened(self.labels) == 1)
        self.negative = self.weights * (hardened(self.labels) == 0)
        # These are their totals, (draws,).
        self.positives = self.positive.sum(axis=0, dtype=float)
        self.negatives = self.negative.sum(axis=0, dtype=float)

    @property
    def scorable(self) -> np.ndarray:
        return (self.positives > 0) & (self.negatives > 0)

    def score(self, metric: str, probabilities: np.ndarray, threshold: np.ndarray | float | None = None) -> np.ndarray:
        """Return a metric for each draw.

        A metric of decisions calls an exam positive from `threshold`, by default that of `self.threshold`. A name
        such as `kappa_70` fixes the threshold, in per cent.
        """
        values = _columns(probabilities)
        with np.errstate(divide="ignore", invalid="ignore"):
            if metric == "auc":
                return self._auc(values)
            if metric in CALIBRATION:
                return self._calibration_error(metric, values)
            name, _, percent = metric.partition("_")
            if percent:
                threshold = int(percent) / 100
            elif threshold is None:
                threshold = self.threshold(values)
            return self._decision(name, called=values >= threshold)

    def threshold(self, probabilities: np.ndarray) -> np.ndarray:
        """Return each draw's operating threshold. It maximises sensitivity + specificity, halfway between two exams."""
        ranking = _Ranking(_columns(probabilities))
        with np.errstate(divide="ignore", invalid="ignore"):
            gain = self.negative / self.negatives - self.positive / self.positives  # of calling each exam negative
        # Youden's index of a cut just under each exam. Rounding lets equal cuts tie, and the lowest of them wins.
        youden = _take(_running_total(ranking.sort(gain)), ranking.below).round(6)
        best = youden.argmax(axis=0)[None]
        first_called = _take(ranking.below, best)  # (1, draws)
        above = _take(ranking.values, first_called)
        under = _take(ranking.values, (first_called - 1).clip(min=0))
        return ((above + under) / 2)[0]

    def _auc(self, values: np.ndarray) -> np.ndarray:
        """Return the share of pairs in which the positive outranks the negative. A tie counts as half."""
        ranking = _Ranking(values)
        negatives_so_far = _running_total(ranking.sort(self.negative))
        twice_beaten = _take(negatives_so_far, ranking.below) + _take(negatives_so_far, ranking.through)
        twice_won = np.einsum("ij,ij->j", ranking.sort(self.positive), twice_beaten)
        return twice_won / (2 * self.positives * self.negatives)

    def _decision(self, metric: str, called: np.ndarray) -> np.ndarray:
        # The weights of the true and false positives, and of the false and true negatives.
        tp = (self.positive * called).sum(axis=0, dtype=float)
        fp = (self.negative * called).sum(axis=0, dtype=float)
        fn = self.positives - tp
        tn = self.negatives - fp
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
        total_weight = self.weights.sum(axis=0, dtype=float)
        errors = values - self.labels
        if metric == "ece":
            bins = np.minimum((values * BINS).astype(int), BINS - 1)
            weighted_errors = self.weights * errors
            by_bin = [(weighted_errors * (bins == number)).sum(axis=0) for number in range(BINS)]
            return np.abs(by_bin).sum(axis=0) / total_weight
        if metric == "brier":
            losses = errors**2
        else:
            if_positive, if_negative = -np.log(values.clip(min=EPSILON)), -np.log((1 - values).clip(min=EPSILON))
            losses = self.labels * if_positive + (1 - self.labels) * if_negative
        return (self.weights * losses).sum(axis=0) / total_weight


class _Ranking:
    """A ranking holds each column of some values in rising order, and knows where they tie."""

    def __init__(self, values: np.ndarray) -> None:
        self.order = values.argsort(axis=0, kind="stable")
        self.values = _take(values, self.order)
        self.positions = np.arange(len(values))[:, None]
        self.rises = self.values[1:] > self.values[:-1]  # whether each value after the first starts a new run of ties

    def sort(self, table: np.ndarray) -> np.ndarray:
        """Put the rows of a table (exams, draws) in this order."""
        return _take(table, self.order)

    @cached_property
    def below(self) -> np.ndarray:
        """For each sorted value, this counts those that are smaller: it is where its run of ties starts."""
        starts = np.zeros_like(self.order)
        starts[1:] = np.where(self.rises, self.positions[1:], 0)
        return np.maximum.accumulate(starts, axis=0)

    @cached_property
    def through(self) -> np.ndarray:
        """For each sorted value, this counts those that are no larger: it is where its run of ties ends."""
        count = len(self.order)
        ends = np.full_like(self.order, count)
        ends[:-1] = np.where(self.rises, self.positions[1:], count)
        return np.minimum.accumulate(ends[::-1], axis=0)[::-1]


def _columns(probabilities: np.ndarray) -> np.ndarray:
    """Return probabilities as (exams, draws), or as (exams, 1) if all draws share them."""
    return probabilities.reshape(len(probabilities), -1)


def _take(table: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Pick these rows from each column of a table. If one column of rows serves them all, that is far quicker."""
    if rows.shape[1] == 1:
        return table[rows[:, 0]]
    return np.take_along_axis(table, rows, axis=0)


def _running_total(table: np.ndarray) -> np.ndarray:
    """Return a table with one more row, whose row i is the sum of the first i rows."""
    totals = np.zeros((len(table) + 1, table.shape[1]), dtype=table.dtype)
    np.cumsum(table, axis=0, out=totals[1:])
    return totals

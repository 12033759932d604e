"""The tuning score, corrected for having been chosen as the best of many (Tsamardinos et al. 2018).

Each resample of the tuning patients repeats the whole choice (the epoch, the trial, the combination, the
regression and the threshold) and scores the outcome on the patients that it left out.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kneetune.kinds import direction
from kneetune.search.selection.combinations import best_combination
from kneetune.search.selection.uncertainty import Bootstrap, Scores
from kneetune.trainables.tasks.binary.metrics import METRICS, WeightedExams


@dataclass(frozen=True)
class Ranking:
    """One cell's trials, ranked afresh in every draw."""

    curves: Sequence[np.ndarray]  # a trial each: (epochs, exams, tasks)
    order: np.ndarray  # (trials, draws), best first
    epochs: np.ndarray  # (trials, draws): the index of each trial's best epoch

    def leaders(self, count: int, task: int) -> np.ndarray:
        """The outputs of each draw's leading trials at their best epochs: (leaders, exams, draws)."""
        return np.array(
            [
                np.stack([self.curves[t][self.epochs[t, draw], :, task] for draw, t in enumerate(place)], axis=1)
                for place in self.order[:count]
            ]
        )


def rank(curves: Sequence[np.ndarray], labels: np.ndarray, counts: np.ndarray, objective: str) -> Ranking:
    """`labels` is (exams, tasks), NaN where missing, and `counts` is (exams, draws)."""
    known = [~np.isnan(column) for column in labels.T]
    samples = [WeightedExams(column[rows], counts[rows]) for column, rows in zip(labels.T, known, strict=True)]
    best, epochs = [], []
    for curve in curves:
        scores = [
            sum(sample.score(objective, outputs[known[task], task]) for task, sample in enumerate(samples))
            for outputs in curve
        ]
        merits = np.nan_to_num(direction(objective) * np.array(scores), nan=-np.inf)  # (epochs, draws)
        best.append(merits.max(axis=0))
        epochs.append(merits.argmax(axis=0))
    return Ranking(curves, np.argsort(-np.array(best), axis=0, kind="stable"), np.array(epochs))


def corrected_scores(leaders: Sequence[np.ndarray], tuning: Bootstrap, objective: str) -> Scores | None:
    """`leaders` holds each plane's `Ranking.leaders`. None if too few exams leave both classes on both sides."""
    sides = (tuning.drawn, tuning.left_out)
    usable = np.all([(side.positives > 0) & (side.negatives > 0) for side in sides], axis=0)
    if usable.mean() < 0.1:
        return None
    tuning = Bootstrap(tuning.labels, tuning.groups, tuning.counts[:, usable])
    _, outputs = best_combination([plane[..., usable] for plane in leaders], tuning.labels, tuning.counts, objective)
    threshold = tuning.drawn.threshold(outputs)
    draws = {metric: tuning.left_out.score(metric, outputs, threshold) for metric in METRICS}
    estimates = {metric: float(values.mean()) for metric, values in draws.items()}
    # A draw that picks badly lies far out on one side, so the interval comes from percentiles, which are the same
    # on the logit scale. Where they meet, as for a nearly perfect score, that value's own interval stands in.
    intervals = {metric: np.percentile(values, [2.5, 97.5]).tolist() for metric, values in draws.items()}
    for metric, (low, high) in intervals.items():
        if high - low < 1e-9:
            intervals[metric] = tuning.interval(metric, low, draws[metric])
    return tuning.describe(estimates, intervals)

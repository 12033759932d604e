"""The tuning score, corrected for having been chosen as the best of many (Tsamardinos et al. 2018).

Each resample of the tuning patients repeats the whole choice (the epoch, the trials that are averaged, the
combination, the regression and the threshold) and scores the outcome on the patients that it left out. Refits have no
part in it, since the exams that a resample leaves out have helped to choose which there are.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kneetune.kinds import direction
from kneetune.kinds.classification.bootstrap import Bootstrap
from kneetune.kinds.classification.combinations import best_combination
from kneetune.kinds.scores import Scores
from kneetune.search.selection.regression import Scale, averaged, scale_of

FEWEST_USABLE = 0.1  # the share of the resamples that must be scorable, among the drawn and among the left out
VALUES_AT_ONCE = 500_000  # exams × outputs × planes × draws: it bounds the memory, and keeps to the processor's cache


@dataclass(frozen=True)
class Judge:
    """One of a cell's tasks: where its outputs lie in a trial's curve, and the exams that score them."""

    rows: np.ndarray  # whether each tuning exam is one of those
    outputs: slice
    exams: Bootstrap


@dataclass(frozen=True)
class Ranking:
    """One cell's trials, ranked afresh in every draw."""

    curves: Sequence[np.ndarray]  # a trial each: (epochs, exams, outputs)
    order: np.ndarray  # (trials, draws), best first
    epochs: np.ndarray  # (trials, draws): the index of each trial's best epoch
    behind: np.ndarray  # (ranks, draws): by how much each rank's score is worse than the first's
    margin: float | None = None  # if given, the ranks that are no further behind are averaged into one

    def narrowed(self, count: int, rows: np.ndarray, outputs: slice) -> "Ranking":
        """Return so many leaders of each draw, with only these exams and outputs."""
        curves = [curve[..., outputs][:, rows] for curve in self.curves]
        return replace(self, curves=curves, order=self.order[:count], behind=self.behind[:count])

    def outputs(self, draws: np.ndarray, scale: Scale) -> np.ndarray:
        """Return the ranked trials' outputs at their best epochs, as (ranks, exams, draws, outputs)."""
        by_rank = []
        for trials in self.order:
            columns = [self.curves[trials[draw]][self.epochs[trials[draw], draw]] for draw in draws]
            by_rank.append(np.stack(columns, axis=1))
        if self.margin is None or len(by_rank) == 1:
            return np.array(by_rank)
        is_close = self.behind[:, None, draws, None] <= self.margin
        return averaged(np.array(by_rank), scale, is_close)[None]


def rank(curves: Sequence[np.ndarray], judges: Sequence[Judge], objective: str) -> Ranking:
    """Rank a cell's trials in each draw, by the sum of its tasks' objectives."""

    def summed_over_tasks(outputs: np.ndarray) -> np.ndarray:
        scores = [judge.exams.drawn.score(objective, outputs[judge.rows, judge.outputs]) for judge in judges]
        return np.nansum(scores, axis=0)  # a task that is undefined in a draw is so for every trial

    best_merits, best_epochs = [], []
    for curve in curves:
        merits = direction(objective) * np.array([summed_over_tasks(outputs) for outputs in curve])  # (epochs, draws)
        best_merits.append(merits.max(axis=0))
        best_epochs.append(merits.argmax(axis=0))
    order = np.argsort(-np.array(best_merits), axis=0, kind="stable")
    in_order = np.take_along_axis(np.array(best_merits), order, axis=0)
    return Ranking(curves, order, np.array(best_epochs), behind=(in_order[0] - in_order) / len(judges))


def corrected_scores(planes: Sequence[Ranking], tuning: Bootstrap, objective: str) -> Scores | None:
    """Return the corrected scores, given each plane's `Ranking.narrowed`. With too few exams, there are none."""
    usable = np.flatnonzero(tuning.drawn.scorable & tuning.left_out.scorable)
    if len(usable) < FEWEST_USABLE * tuning.counts.shape[1]:
        return None
    at_once = max(1, VALUES_AT_ONCE // (tuning.truth.size * len(planes)))
    chunks = [usable[start : start + at_once] for start in range(0, len(usable), at_once)]
    by_metric = np.concatenate([_left_out_scores(planes, tuning, objective, draws) for draws in chunks], axis=1)

    estimates, intervals = {}, {}
    for metric, draws in zip(tuning.whole.metrics, by_metric, strict=True):
        draws = draws[~np.isnan(draws)]
        if len(draws) < FEWEST_USABLE * len(usable):  # the AUC of a grade or class that few exams have
            continue
        estimates[metric] = float(draws.mean())
        intervals[metric] = tuning.percentile_interval(metric, draws)  # a draw that picks badly lies far to one side
    return tuning.coding.scores(tuning.labels, estimates, intervals, calls=None)


def _left_out_scores(planes: Sequence[Ranking], tuning: Bootstrap, objective: str, draws: np.ndarray) -> np.ndarray:
    """Join the planes in each of these draws, and return (metrics, draws) on the exams that each left out."""
    exams = tuning.in_draws(draws)
    scale = scale_of(tuning.coding.exclusive)
    _, probabilities = best_combination([plane.outputs(draws, scale) for plane in planes], exams, objective)
    threshold = exams.drawn.threshold(probabilities)
    return np.array([exams.left_out.score(metric, probabilities, threshold) for metric in exams.drawn.metrics])

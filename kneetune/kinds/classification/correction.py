"""The tuning score, corrected for having been chosen as the best of many (Tsamardinos et al. 2018).

Each resample of the tuning patients repeats the whole choice (the epoch, the trial, the combination, the
regression and the threshold) and scores the outcome on the patients that it left out.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kneetune.kinds import direction
from kneetune.kinds.binary.scores import BinaryScores
from kneetune.kinds.classification.bootstrap import Bootstrap
from kneetune.kinds.classification.combinations import best_combination
from kneetune.trainables.tasks.binary.metrics import METRICS, WeightedExams

FEWEST_USABLE = 0.1  # the share of the resamples that must have both classes, among the drawn and the left out


@dataclass(frozen=True)
class Ranking:
    """One cell's trials, ranked afresh in every draw."""

    curves: Sequence[np.ndarray]  # a trial each: (epochs, exams, tasks)
    order: np.ndarray  # (trials, draws), best first
    epochs: np.ndarray  # (trials, draws): the index of each trial's best epoch

    def leaders(self, count: int, task: int) -> np.ndarray:
        """Return the outputs of each draw's leading trials at their best epochs, as (leaders, exams, draws)."""
        leaders = []
        for trial_by_draw in self.order[:count]:
            columns = [
                self.curves[trial][self.epochs[trial, draw], :, task] for draw, trial in enumerate(trial_by_draw)
            ]
            leaders.append(np.stack(columns, axis=1))
        return np.array(leaders)


def rank(curves: Sequence[np.ndarray], labels: np.ndarray, counts: np.ndarray, objective: str) -> Ranking:
    """Rank a cell's trials in each draw. `labels` is (exams, tasks), NaN where missing; `counts` is (exams, draws)."""
    labelled = [~np.isnan(column) for column in labels.T]
    drawn = [WeightedExams(column[rows], counts[rows]) for column, rows in zip(labels.T, labelled, strict=True)]

    def summed_over_tasks(outputs: np.ndarray) -> np.ndarray:
        return np.sum(
            [exams.score(objective, outputs[labelled[task], task]) for task, exams in enumerate(drawn)], axis=0
        )

    best_merits, best_epochs = [], []
    for curve in curves:
        scores = np.array([summed_over_tasks(outputs) for outputs in curve])  # (epochs, draws)
        merits = np.nan_to_num(direction(objective) * scores, nan=-np.inf)
        best_merits.append(merits.max(axis=0))
        best_epochs.append(merits.argmax(axis=0))
    order = np.argsort(-np.array(best_merits), axis=0, kind="stable")
    return Ranking(curves, order, np.array(best_epochs))


def corrected_scores(leaders: Sequence[np.ndarray], tuning: Bootstrap, objective: str) -> BinaryScores | None:
    """Return the corrected scores, given each plane's `Ranking.leaders`. With too few exams, there are none."""
    has_both_classes = [(side.positives > 0) & (side.negatives > 0) for side in (tuning.drawn, tuning.left_out)]
    usable = np.all(has_both_classes, axis=0)
    if usable.mean() < FEWEST_USABLE:
        return None
    tuning = Bootstrap(tuning.labels, tuning.groups, tuning.counts[:, usable])
    leaders = [plane[..., usable] for plane in leaders]

    _, probabilities = best_combination(leaders, tuning.labels, tuning.counts, objective)
    threshold = tuning.drawn.threshold(probabilities)
    estimates, intervals = {}, {}
    for metric in METRICS:
        draws = tuning.left_out.score(metric, probabilities, threshold)
        estimates[metric] = float(draws.mean())
        # A draw that picks badly lies far out on one side, so the interval comes from percentiles. Where they
        # meet, as for a nearly perfect score, that value's own interval stands in.
        low, high = np.percentile(draws, [2.5, 97.5]).tolist()
        intervals[metric] = [low, high] if high - low >= 1e-9 else tuning.interval(metric, low, draws)
    return tuning.describe(estimates, intervals)

"""Looking past each plane's winner, for leading candidates that do better together."""

import itertools
from collections.abc import Sequence

import numpy as np

from kneetune.kinds import direction
from kneetune.search.selection import regression
from kneetune.search.selection.uncertainty import Bootstrap, Difference
from kneetune.trainables.tasks.binary.metrics import WeightedExams

MAX_LEADERS, MAX_COMBINATIONS = 4, 64
FOLDS, REPEATS = 5, 4


def leaders_per_plane(planes: int) -> int:
    return min(MAX_LEADERS, int(MAX_COMBINATIONS ** (1 / planes) + 1e-9))


def best_combination(
    leaders: Sequence[np.ndarray], labels: np.ndarray, counts: np.ndarray, objective: str
) -> tuple[np.ndarray, np.ndarray]:
    """In each draw, the combination whose ensemble scores best on the drawn exams; the winners on a tie.

    `leaders` holds each plane's candidates, best first, as (candidates, exams, draws or 1).
    Returns the picks (draws, planes) and their ensemble's probabilities (exams, draws).
    """
    sample, draws = WeightedExams(labels, counts), counts.shape[1]
    best, picks = np.full(draws, -np.inf), np.zeros((draws, len(leaders)), dtype=int)
    outputs = np.zeros(counts.shape)
    for number, combination in enumerate(itertools.product(*(range(len(plane)) for plane in leaders))):
        inputs = np.stack([plane[pick] for plane, pick in zip(leaders, combination, strict=True)], axis=-1)
        joined = regression.fit(inputs, labels, counts)(inputs)
        merit = direction(objective) * sample.score(objective, joined)
        better = (merit > best) | (number == 0)
        best[better], picks[better], outputs[:, better] = merit[better], combination, joined[:, better]
    return picks, outputs


def search_gain(leaders: Sequence[np.ndarray], tuning: Bootstrap, objective: str) -> Difference:
    """What searching combinations gains over joining the winners, by repeated cross-validation.

    `leaders` holds each plane's candidates as (candidates, exams). The search is redone inside each fold.
    """
    _, group = np.unique(tuning.groups, return_inverse=True)
    random = np.random.default_rng(0)
    folds = [random.permutation(group.max() + 1)[group] % FOLDS for _ in range(REPEATS)]
    held_out = np.stack([fold == number for fold in folds for number in range(FOLDS)], axis=1)

    def out_of_fold(candidates: int | None) -> np.ndarray:
        planes = [plane[:candidates, :, None] for plane in leaders]
        _, outputs = best_combination(planes, tuning.labels, (~held_out).astype(np.float32), objective)
        return (outputs * held_out).sum(axis=1) / REPEATS

    return tuning.difference(objective, (out_of_fold(None), None), (out_of_fold(1), None))

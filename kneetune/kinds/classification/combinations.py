"""Looking past each plane's winner, for leading candidates that do better together."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kneetune.kinds import direction
from kneetune.kinds.classification.bootstrap import Bootstrap, Calls
from kneetune.search.selection import regression
from kneetune.search.selection.regression import scale_of
from kneetune.search.selection.uncertainty import Difference

MAX_LEADERS = 4  # of a plane
MAX_COMBINATIONS = 64
FOLDS = 5
REPEATS = 4


def leaders_per_plane(planes: int) -> int:
    return min(MAX_LEADERS, int(MAX_COMBINATIONS ** (1 / planes) + 1e-9))


def best_combination(leaders: Sequence[np.ndarray], exams: Bootstrap, objective: str) -> tuple[np.ndarray, np.ndarray]:
    """Find, in each draw, the combination whose ensemble scores best on the drawn exams. A tie goes to the winners.

    `leaders` holds each plane's candidates, best first, as (candidates, exams, draws or 1, outputs).
    It returns the picks (draws, planes) and their ensemble's probabilities (exams, draws, outputs).
    """
    draws = exams.counts.shape[1]
    best_merit = np.full(draws, -np.inf)
    picks = np.zeros((draws, len(leaders)), dtype=int)
    probabilities = np.zeros((*exams.counts.shape, exams.coding.width))
    combinations = itertools.product(*(range(len(plane)) for plane in leaders))
    for number, combination in enumerate(combinations):
        inputs = np.stack([plane[pick] for plane, pick in zip(leaders, combination, strict=True)], axis=-1)
        joined = regression.fit(inputs, exams.truth, exams.counts, scale_of(exams.coding.exclusive))(inputs)
        merit = direction(objective) * exams.drawn.score(objective, joined)
        better = (merit > best_merit) | (number == 0)  # the first fills even a draw whose score is undefined
        best_merit[better] = merit[better]
        picks[better] = combination
        probabilities[:, better] = joined[:, better]
    return picks, probabilities


def search_gain(leaders: Sequence[np.ndarray], tuning: Bootstrap, objective: str) -> Difference:
    """Measure what searching combinations gains over joining the winners, by repeated cross-validation.

    `leaders` holds each plane's candidates as (candidates, exams, outputs). The search is redone inside each fold.
    """
    _, group_of_exam = np.unique(tuning.groups, return_inverse=True)
    random = np.random.default_rng(0)
    columns = []
    for _ in range(REPEATS):
        fold_of_exam = random.permutation(group_of_exam.max() + 1)[group_of_exam] % FOLDS
        columns += [fold_of_exam == fold for fold in range(FOLDS)]
    held_out = np.stack(columns, axis=1)  # (exams, repeats × folds)
    folds = replace(tuning, counts=(~held_out).astype(np.float32))

    def out_of_fold(candidates: Sequence[np.ndarray]) -> Calls:
        _, probabilities = best_combination([plane[:, :, None] for plane in candidates], folds, objective)
        return Calls((probabilities * held_out[..., None]).sum(axis=1) / REPEATS)

    winners = [plane[:1] for plane in leaders]
    return tuning.difference(objective, out_of_fold(leaders), out_of_fold(winners))

"""The noise of training, as a cell's repeats and folds show it, or as the other cells do."""

from collections.abc import Hashable, Sequence

import numpy as np

from kneetune.runs.record import Record
from kneetune.search.selection.claims.process import Noise

MOST_SCORES = 600  # in one estimate, which more would hardly improve
Entry = tuple[Hashable, Hashable, float]  # a row, a column, and their score


def replica_noise(trials: Sequence[Record]) -> Noise:
    """Estimate it from how the finished trials' order changes between their folds and repeats."""
    entries: list[Entry] = []
    replicas = 1
    for number, trial in enumerate(trials):
        scores = trial.best().replica_scores if trial.status == "finished" else []
        replicas = max(replicas, len(scores))
        entries += [(number, replica, score) for replica, score in enumerate(scores) if np.isfinite(score)]
    residuals, shares = _residuals(entries[:MOST_SCORES])
    return _noise(residuals / np.sqrt(replicas), shares)  # a trial's score pools its replicas


def noise_between_cells(trials: Sequence[Record], others: Sequence[Record], varied: Sequence[str]) -> Noise:
    """Estimate it from how the finished configs' order changes between this cell and the others.

    Cells that truly want different configs make it too large, which errs towards a tie.
    """
    cell, objective = trials[0].cell, trials[0].objective
    finished = [trial for trial in [*trials, *others] if trial.status == "finished" and trial.objective == objective]
    finished = finished[:MOST_SCORES]
    residuals, shares = _residuals([(tuple(t.varied(varied).values()), t.cell, t.best().score) for t in finished])
    own = np.array([trial.cell == cell for trial in finished], dtype=bool)
    pooled = _noise(residuals, shares)
    # Easy cells, whose scores all lie near the best, must not vouch for a hard one.
    return Noise(max(pooled.variance, _noise(residuals[own], shares[own]).variance), pooled.freedom)


def _residuals(entries: Sequence[Entry]) -> tuple[np.ndarray, np.ndarray]:
    """Take each row's and column's effect out of a table with gaps.

    Return what is left of each score, and its share of the degrees of freedom.
    """
    if not entries:
        return np.zeros(0), np.zeros(0)
    rows, columns, scores = zip(*entries, strict=True)
    design = np.hstack([_indicators(rows), _indicators(columns)])
    projection = design @ np.linalg.pinv(design, rcond=1e-8)
    return np.array(scores) - projection @ np.array(scores), 1 - projection.diagonal()


def _indicators(labels: Sequence[Hashable]) -> np.ndarray:
    numbers = {label: number for number, label in enumerate(dict.fromkeys(labels))}
    return np.eye(len(numbers))[[numbers[label] for label in labels]]


def _noise(residuals: np.ndarray, shares: np.ndarray) -> Noise:
    freedom = round(float(shares.sum()), 6)
    return Noise(float((residuals**2).sum()) / freedom, freedom) if freedom > 0 else Noise()

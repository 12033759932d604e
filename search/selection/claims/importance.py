"""Which settings of a sampled search mattered more than shuffled scores would make them seem to.

Settings are taken one at a time, each for what it adds to those before it. So one that the sampler merely drew
together with a good backbone gets no credit for that.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from kneetune.runs.record import Record
from kneetune.search.config.space import Space
from kneetune.search.selection.claims.axes import Axis

FEWEST_TRIALS = 5
SHUFFLES = 2000
RISK = 0.02  # the chance that a task has a chart although no setting matters


class Importances(NamedTuple):
    shares: dict[str, float]  # of the variance of the scores' ranks, by path under `vary`; the clearest first
    epoch: int  # by which the trials were compared


def importances(space: Space, records: Sequence[Record], cells: int = 1) -> Importances | None:
    """Return the importances in one cell, or None if no setting stands out. The chart has so many `cells`."""
    ended = [record for record in records if record.eligible and not record.live and record.explores]
    located = [(record, space.locate(record.settings)) for record in sorted(ended, key=lambda record: record.key)]
    trials = [(record, choices) for record, choices in located if choices]
    if len(trials) < FEWEST_TRIALS:
        return None
    epoch = min(record.scored_epochs for record, _ in trials)  # the stopped ones reached it too
    ranks = pd.Series([record.best(epoch).score for record, _ in trials]).rank().to_numpy()
    terms = {path: _term(path, [choices for _, choices in trials]) for path, _ in space.walk()}
    shares = _clear_shares(terms, ranks, RISK / cells)
    return Importances(shares, epoch) if shares else None


def _term(path: str, trials: Sequence[Mapping[str, Any]]) -> np.ndarray:
    """Return the columns, (trials, columns), that one dimension's effect is made of.

    A setting inside an option is compared only among the trials that have that option: its columns are centred on
    those, and 0 for the others.
    """
    active = np.array([path in choices for choices in trials])
    values = [choices[path] for choices in trials if path in choices]
    if not values:
        return np.zeros((len(trials), 0))
    axis = Axis.of(path.rpartition(".")[2], values)
    positions = axis.positions(values)[:, None]
    own = positions ** [1, 2] if axis.ordered else (positions == np.arange(len(axis.values))).astype(float)
    columns = np.zeros((len(trials), own.shape[1]))
    columns[active] = own - own.mean(axis=0)
    return columns


def _clear_shares(terms: Mapping[str, np.ndarray], ranks: np.ndarray, risk: float) -> dict[str, float]:
    """Take the clearest term for as long as it is clearer than the clearest one of nearly every shuffle."""
    random = np.random.default_rng(0)
    total = ((ranks - ranks.mean()) ** 2).sum()
    taken = _basis(np.ones((len(ranks), 1)))
    shares: dict[str, float] = {}
    while True:
        left = _without(taken, ranks)
        bases = {path: _basis(_without(taken, columns)) for path, columns in terms.items() if path not in shares}
        freedom = len(ranks) - taken.shape[1]
        bases = {path: basis for path, basis in bases.items() if 0 < basis.shape[1] < freedom}
        if not bases or left @ left < 1e-9:
            return shares
        shuffled = random.permuted(np.tile(left, (SHUFFLES, 1)), axis=1).T
        scores = np.column_stack([left, _without(taken, shuffled)])  # (trials, 1 + shuffles)
        chances = np.array([_chance(basis, scores, freedom) for basis in bases.values()])
        clearest = chances.min(axis=0)
        if np.mean(clearest <= clearest[0] * (1 + 1e-9)) > risk:
            return shares
        path = list(bases)[chances[:, 0].argmin()]
        shares[path] = float(((bases[path].T @ left) ** 2).sum() / total)
        taken = np.hstack([taken, bases[path]])


def _chance(basis: np.ndarray, scores: np.ndarray, freedom: int) -> np.ndarray:
    """Return the F test's p for a term under each column of scores. It puts terms of any size on one scale."""
    size = basis.shape[1]
    explained = ((basis.T @ scores) ** 2).sum(axis=0)
    unexplained = np.maximum((scores**2).sum(axis=0) - explained, 1e-9)
    return fdtrc(size, freedom - size, explained / size / (unexplained / (freedom - size)))


def _basis(columns: np.ndarray) -> np.ndarray:
    """Return orthonormal columns that span these."""
    vectors, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return vectors[:, sizes > 1e-8]


def _without(basis: np.ndarray, values: np.ndarray) -> np.ndarray:
    return values - basis @ (basis.T @ values)

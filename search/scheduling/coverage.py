"""Fair promotion along ordered settings, and the order in which their values start.

At an early rung the best scores belong to the values that learn fastest, which need not be those that end best. So a
trial first competes only with its neighbours. Later, those go on that between them are likeliest to hold the best.
"""

from collections.abc import Sequence

import numpy as np

from kneetune.runs.record import Record
from kneetune.search.selection.claims.axes import axes_of, places_of
from kneetune.search.selection.claims.fit import Fit

FEWEST_VALUES = 4  # of a setting, for there to be a range to cover
Heat = tuple[list[Record], int]  # neighbouring trials, and how many of them go on


def has_range(trials: Sequence[Record]) -> bool:
    """Tell whether these trials spread along an ordered setting."""
    axes = axes_of([trial.settings for trial in trials])
    return any(axis.ordered and len(axis.values) >= FEWEST_VALUES for axis in axes)


def heats(trials: Sequence[Record], places: int) -> list[Heat]:
    """Split trials into groups of neighbours, and share the places among those."""
    return _split(list(trials), _positions(trials), places)


def likeliest_best(trials: Sequence[Record], rungs: Sequence[int], rivals: Sequence[Record], places: int) -> set[str]:
    """Return the keys of the rivals that, with the default, are expected to reach the highest score between them.

    All the trials' scores at these rungs inform that. Neighbours rise and fall together, so a second one adds less than
    a trial elsewhere that could still win.
    """
    fit = Fit(trials, rungs=rungs)
    merits = dict(zip((trial.key for trial in fit.trials), fit.trial_merits().T, strict=True))
    best = np.full(len(next(iter(merits.values()))), -np.inf)  # in each draw, of the trials that are taken
    for trial in trials:
        if trial.default:
            best = merits[trial.key]
    left = sorted(trial.key for trial in rivals)
    taken: set[str] = set()
    while left and len(taken) < places:
        key = max(left, key=lambda key: (np.maximum(best, merits[key]).mean(), merits[key].mean()))
        best = np.maximum(best, merits[key])
        left.remove(key)
        taken.add(key)
    return taken


def coarse_to_fine(trials: Sequence[Record]) -> list[Record]:
    """Order trials so that each lies as far as it can from those before it. The first stays first."""
    positions = _positions(trials)
    order = []
    distances = np.full(len(trials), np.inf)  # to the nearest trial that has its place
    for _ in trials:
        farthest = int(distances.argmax())
        order.append(trials[farthest])
        distances = np.minimum(distances, np.linalg.norm(positions - positions[farthest], axis=1).round(9))
        distances[farthest] = -1
    return order


def _positions(trials: Sequence[Record]) -> np.ndarray:
    recipes = [trial.settings for trial in trials]
    return places_of(recipes, [axis for axis in axes_of(recipes) if axis.ordered])


def _split(trials: list[Record], positions: np.ndarray, places: int) -> list[Heat]:
    """Cut trials in two across the axis along which they spread most, and so on until each part has one place."""
    spreads = np.ptp(positions, axis=0)
    if places <= 1 or places >= len(trials) or not spreads.any():
        return [(trials, places)]
    along = positions[:, spreads.argmax()]
    cuts = np.unique(along)[:-1]
    counts = np.searchsorted(np.sort(along), cuts, side="right")
    lower = along <= cuts[np.abs(counts - len(trials) * (places // 2) / places).argmin()]
    lower_places = int(np.clip(round(places * lower.mean()), 1, places - 1))
    found = []
    for side, own_places in ((lower, lower_places), (~lower, places - lower_places)):
        found += _split([trials[index] for index in np.flatnonzero(side)], positions[side], own_places)
    return found

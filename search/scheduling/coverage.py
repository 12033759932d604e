"""Fair promotion along ordered settings, and the order in which their values start.

At an early rung the best scores belong to the values that learn fastest, which need not be those that end best. So a
trial first competes only with its neighbours. Later, a fit to all the scores tells which range could still win, and
those go on that span it.
"""

from collections.abc import Sequence

import numpy as np

from kneetune.runs.record import Record
from kneetune.search.selection.claims.axes import axes_of, places_of
from kneetune.search.selection.claims.fit import Fit

FEWEST_VALUES = 4  # of a setting, for there to be a range to cover
PLACES_FOR_ENDS = 5  # at a rung, for two of them to go to the ends of the range
CHANCE = 0.1  # a trial could still win if it is so likely to end above the favourite
Heat = tuple[list[Record], int]  # neighbouring trials, and how many of them go on


def has_range(trials: Sequence[Record]) -> bool:
    """Tell whether these trials spread along an ordered setting."""
    axes = axes_of([trial.settings for trial in trials])
    return any(axis.ordered and len(axis.values) >= FEWEST_VALUES for axis in axes)


def heats(trials: Sequence[Record], places: int) -> list[Heat]:
    """Split trials into groups of neighbours, and share the places among those.

    Each end of a single range is a group of its own, since a curve is least sure where it has neighbours on one side.
    """
    positions = _positions(trials)
    if positions.shape[1] != 1 or places < PLACES_FOR_ENDS:
        return _split(list(trials), positions, places)
    lowest, highest = positions[:, 0] == positions.min(), positions[:, 0] == positions.max()
    inner = ~(lowest | highest)
    ends = [(_among(trials, end), 1) for end in (lowest, highest)]
    return ends + _split(_among(trials, inner), positions[inner], places - len(ends))


def contenders(
    trials: Sequence[Record], rungs: Sequence[int], rivals: Sequence[Record], places: int, gone: Record | None = None
) -> set[str]:
    """Return the keys of the rivals that go on, given all the trials' scores at these rungs.

    `gone` is a rival that has one of the places already.

    The first is the one that is expected to add most to the default's score. Each next one is, of those that could
    still win, the farthest from all that go on. Where none is left that could, it is again the one that adds most.
    """
    fit = Fit(trials, rungs=rungs)
    merits = fit.trial_merits()  # (draws, trials)
    keys = {rival.key for rival in rivals}
    left = [number for number, trial in enumerate(fit.trials) if trial.key in keys and trial is not gone]
    going = [number for number, trial in enumerate(fit.trials) if trial.default or trial is gone]
    favourite = merits[:, max([*going, *left], key=lambda number: merits[:, number].mean())]
    could_win = (merits >= favourite[:, None]).mean(axis=0) >= CHANCE

    def expected_best(number: int) -> tuple[float, float]:
        return merits[:, [*going, number]].max(axis=1).mean(), merits[:, number].mean()

    def distance(number: int) -> float:
        return np.linalg.norm(fit.places[going] - fit.places[number], axis=1).min()

    for place in range(min(places - 1 if gone else places, len(left))):
        hopeful = [number for number in left if could_win[number]]
        chosen = max(hopeful, key=distance) if place and hopeful else max(left, key=expected_best)
        going.append(chosen)
        left.remove(chosen)
    return keys & {fit.trials[number].key for number in going}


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


def _among(trials: Sequence[Record], chosen: np.ndarray) -> list[Record]:
    return [trials[index] for index in np.flatnonzero(chosen).tolist()]


def _split(trials: list[Record], positions: np.ndarray, places: int) -> list[Heat]:
    """Cut trials in two across the axis along which they spread most, and so on until each part has one place."""
    if places <= 1 or places >= len(trials) or not np.ptp(positions, axis=0).any():
        return [(trials, places)] if trials else []
    along = positions[:, np.ptp(positions, axis=0).argmax()]
    cuts = np.unique(along)[:-1]
    counts = np.searchsorted(np.sort(along), cuts, side="right")
    lower = along <= cuts[np.abs(counts - len(trials) * (places // 2) / places).argmin()]
    lower_places = int(np.clip(round(places * lower.mean()), 1, places - 1))
    found = []
    for side, own_places in ((lower, lower_places), (~lower, places - lower_places)):
        found += _split(_among(trials, side), positions[side], own_places)
    return found

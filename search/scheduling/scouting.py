"""Along a fine grid of one ordered setting, a few *scouts* go ahead to see whether the rest are worth training.

The scouts lie evenly over the range, and train up to the second rung. The most promising one, the *leader*, finishes,
as the default config does. The other trials wait after one epoch. If some value is then likely to beat the default,
the ladder opens to them all. If none is, they are stopped.

Stopping so can leave a better value unfound. It cannot add a false `better`, as it happens only far from that verdict.
"""

from collections.abc import Sequence
from typing import Literal

from kneetune.runs.record import Record
from kneetune.search.scheduling.coverage import PLACES_FOR_ENDS, contenders
from kneetune.search.selection.claims.axes import axes_of
from kneetune.search.selection.claims.fit import MOST_TRIALS, Fit
from kneetune.search.selection.claims.noise import replica_noise

SCOUTS = 4  # with the default config they make five points, the fewest whose scatter about a curve shows the noise
GLANCE = 1  # the epochs after which the other trials wait
HOPE = 0.85  # the ladder opens if some value is so likely to beat the default
Verdict = Literal["go", "wait", "stop"]


def can_scout(trials: Sequence[Record], rungs: Sequence[int], places: int) -> bool:
    """Tell whether scouts would save epochs on a grid, of which `places` trials go on from the first rung."""
    has_room = len(rungs) == 2 and rungs[0] > GLANCE and places >= PLACES_FOR_ENDS and len(trials) <= MOST_TRIALS
    if not (has_room and any(trial.default for trial in trials)):
        return False
    recipes = [trial.settings for trial in trials]
    is_one_range = [axis.ordered for axis in axes_of(recipes)] == [True]
    return is_one_range and {(recipe.epochs, recipe.frozen_epochs) for recipe in recipes} == {(recipes[0].epochs, 0)}


def early_verdicts(rivals: Sequence[Record], rungs: Sequence[int]) -> dict[str, Verdict] | None:
    """Return the verdicts of the trials that may not go on, or None once the ladder is open to all."""
    ahead = _ahead(rivals)
    has_opened = any(not (rival.default or rival.scouted_at) and rival.scored_epochs > GLANCE for rival in rivals)
    if has_opened or any(_has_dropped_out(trial, rungs) for trial in ahead):
        return None
    leader = leading_scout(rivals, rungs)
    standing = [
        rival.key
        for rival in rivals
        if rival.live
        and not rival.default
        and rival is not leader
        and rival.scored_epochs == (rungs[-1] if rival.scouted_at else GLANCE)
    ]
    if leader is None or any(trial.live for trial in ahead if trial.default or trial is leader):
        return dict.fromkeys(standing, "wait")
    return None if _best_chance(rivals) >= HOPE else dict.fromkeys(standing, "stop")


def leading_scout(rivals: Sequence[Record], rungs: Sequence[int]) -> Record | None:
    """Return the scout that finishes. There is none until all of them, and the default, have reached the last rung."""
    ahead = _ahead(rivals)
    scouts = [trial for trial in ahead if not trial.default]
    if not scouts or any(trial.scored_epochs < rungs[-1] for trial in ahead):
        return None
    (key,) = contenders(ahead, rungs, scouts, places=1)
    return next(scout for scout in scouts if scout.key == key)


def _ahead(rivals: Sequence[Record]) -> list[Record]:
    return [rival for rival in rivals if rival.default or rival.scouted_at]


def _has_dropped_out(trial: Record, rungs: Sequence[int]) -> bool:
    """A scout can have been stopped early only by an earlier start of the run, which had another grid."""
    return trial.status in ("failed", "diverged") or (trial.status == "stopped" and trial.scored_epochs < rungs[-1])


def _best_chance(rivals: Sequence[Record]) -> float:
    """Return the highest chance that a value of the grid has of beating the default. The other trials add no score."""
    fit = Fit(rivals, replica_noise(rivals))
    merits = fit.config_merits()  # (draws, trials)
    default = next(number for number, trial in enumerate(fit.trials) if trial.default)
    return float((merits > merits[:, [default]]).mean(axis=0).max())

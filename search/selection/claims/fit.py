"""The final score of a cell's configs, fitted to its trials at all their lengths."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from kneetune.kinds import direction
from kneetune.runs.record import Record
from kneetune.search.selection.claims.axes import Axis, axes_of, places_of
from kneetune.search.selection.claims.process import Noise, Points, Process

MOST_TRIALS = 150  # in one fit, whose cost grows with the cube of their number
MOST_LENGTHS = 3  # short of the full one
CURVE_STEPS = 41
BAND = 0.95  # the chance that the whole curve lies within its band


class Curve(NamedTuple):
    """The tuning score that a full training is expected to reach along one setting, with its 95% band."""

    axis: Axis
    values: list[Any]
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray


class Fit:
    """A fit lets each trial's scores inform its neighbours'. Its draws are merits: scores of which more is better."""

    def __init__(self, trials: Sequence[Record], noise: Noise | None = None, rungs: Sequence[int] = ()) -> None:
        """With `rungs`, it sees the trials' scores at those epochs alone, however far they have gone since."""
        self.trials = sorted(trials, key=lambda trial: trial.key)
        self.sign = direction(self.trials[0].objective)
        self.axes = axes_of([trial.settings for trial in self.trials])
        self.places = places_of([trial.settings for trial in self.trials], self.axes)

        full = max(trial.settings.epochs for trial in self.trials)
        # Beside scouts, trials may stand after one epoch, which says too little of the end to be fitted.
        early = rungs or max(trial.scouted_at for trial in self.trials) or _common_lengths(self.trials)
        rows = []  # the trial, the length and the score
        for number, trial in enumerate(self.trials):
            reached = [epoch for epoch in early if epoch <= trial.scored_epochs and epoch < trial.settings.epochs]
            rows += [(number, epoch / full, trial.best(epoch).score) for epoch in reached]
            if trial.status == "finished" and not rungs:
                rows.append((number, 1.0, trial.best().score))
        numbers, lengths, scores = map(np.array, zip(*rows, strict=True))
        self.scored = sorted(set(numbers.tolist()))  # the numbers of the trials that the fit has a score of
        points = Points(self.places, numbers, lengths, numbers)
        ordered = np.array([axis.ordered for axis in self.axes])
        self.process = Process(points, self.sign * scores, ordered, noise or Noise())

    @property
    def has_curve(self) -> bool:
        """Whether the trials differ in one ordered setting alone."""
        return len(self.axes) == 1 and self.axes[0].ordered

    def config_merits(self) -> np.ndarray:
        """Draw what each trial's config reaches in full, on average over seeds, as (draws, trials)."""
        return self._merits_at(self.places)

    def trial_merits(self) -> np.ndarray:
        """Draw what each of these very trials reaches if it finishes, as (draws, trials)."""
        numbers = np.arange(len(self.trials))
        return self.process.draw(Points(self.places, numbers, np.ones(len(numbers)), numbers))

    def curve(self) -> Curve:
        """Return the curve of a fit that has one. Some trial must have finished."""
        (axis,) = self.axes
        values = list(axis.values)
        if axis.numeric:
            positive = [value for value in values if value > 0]
            ends = (positive[0] if axis.log else values[0], values[-1])
            steps = np.geomspace(*ends, CURVE_STEPS) if axis.log else np.linspace(*ends, CURVE_STEPS)
            values = sorted({*values, *(float(f"{step:.12g}") for step in steps)})
        scores = self.sign * self._merits_at(axis.positions(values)[:, None])
        mean = scores.mean(axis=0)
        errors = np.abs(scores - mean)
        usual = np.quantile(errors, BAND, axis=0)  # at each value alone
        reach = usual * np.quantile((errors / usual).max(axis=1), BAND)
        return Curve(axis, values, *np.clip([mean, mean - reach, mean + reach], *self._possible_scores()))

    def _possible_scores(self) -> tuple[float, float]:
        """No loss lies below 0, and no other metric above 1. Only a kappa that has been negative is taken below 0."""
        if self.sign < 0:
            return 0, np.inf
        return (-1 if any(trial.best().score < 0 for trial in self.trials) else 0), 1

    def _merits_at(self, places: np.ndarray) -> np.ndarray:
        distinct, index = np.unique(places, axis=0, return_inverse=True)
        count = len(distinct)
        return self.process.draw(Points(distinct, np.arange(count), np.ones(count), np.full(count, -1)))[:, index]


def _common_lengths(trials: Sequence[Record]) -> list[int]:
    """Return the epochs at which most of the unfinished trials stand. Those are the rungs, unless a budget ended."""
    counts = Counter(trial.scored_epochs for trial in trials if trial.status != "finished")
    return sorted(counts, key=lambda epoch: (-counts[epoch], epoch))[:MOST_LENGTHS]

"""What a cell's trials can show of its configs: nothing, until the noise of training is known."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from kneetune.runs.record import Record
from kneetune.search.selection.claims.axes import axes_of
from kneetune.search.selection.claims.fit import MOST_TRIALS, Curve, Fit
from kneetune.search.selection.claims.noise import noise_between_cells, replica_noise
from kneetune.search.selection.claims.process import Noise

FEWEST_SPARE = 2  # scores, beyond those that the configs' effects take up, that can show the noise


class Evidence:
    """One cell's trials, and the fit to them. A trial's number is its place in `trials`, and in the fit."""

    def __init__(self, records: Sequence[Record], others: Sequence[Record], varied: Sequence[str]) -> None:
        """`records` are the cell's, of which at least one has a score. `others` are those of the other cells."""
        self.records = records
        self.others = others
        self.varied = varied
        scored = [record for record in records if record.eligible]
        scored.sort(key=lambda record: (not record.default, not record.is_rerun, -record.scored_epochs, record.key))
        self.trials = sorted(scored[:MOST_TRIALS], key=lambda trial: trial.key)
        self.finished = [number for number, trial in enumerate(self.trials) if trial.status == "finished"]
        self.finished_configs = len({self.trials[number].settings.config() for number in self.finished})

    @cached_property
    def can_compare(self) -> bool:
        """Whether two configs have finished, and something shows the noise of training."""
        return self.finished_configs > 1 and self._noise.freedom + self._spare_scores >= FEWEST_SPARE

    @cached_property
    def fit(self) -> Fit:
        return Fit(self.trials, self._noise)

    @cached_property
    def merits(self) -> np.ndarray:
        """Draws of what each trial's config reaches, as (draws, trials). More is better."""
        return self.fit.config_merits()

    @cached_property
    def fitted(self) -> list[Record]:
        """The trials of which something may be claimed. The others stopped too early to be fitted."""
        return [self.trials[number] for number in self.fit.scored] if self.can_compare else self.trials

    @property
    def untried(self) -> int:
        """How many configs the scouts have stopped, before the first rung."""
        rungs = max(trial.scouted_at for trial in self.trials)
        return sum(trial.status == "stopped" and trial.scored_epochs < min(rungs, default=0) for trial in self.trials)

    def curve(self) -> Curve | None:
        """Return the final score along the setting, if one ordered setting alone was varied."""
        return self.fit.curve() if self.can_compare and self.fit.has_curve else None

    def number(self, record: Record) -> int | None:
        """Return a trial's number, or None if the fit does not take it."""
        return next((number for number, trial in enumerate(self.trials) if trial is record), None)

    def distance(self, one: int, other: int) -> float:
        """Return how far apart two trials lie on the axis that parts them most. Other choices lie 1 or more apart."""
        return float(np.abs(self.fit.places[one] - self.fit.places[other]).max())

    @cached_property
    def _spare_scores(self) -> int:
        """How many of the trials' own scores are left to show the noise, once the effects have taken theirs."""
        axes = axes_of([trial.settings for trial in self.trials])
        spare = len(self.finished) - self.finished_configs  # a config that was trained twice shows it
        if any(axis.ordered for axis in axes):  # and so does the scatter about a curve, which takes a slope and a bend
            taken = 1 + sum(2 if axis.ordered else len(axis.values) - 1 for axis in axes)
            spare = max(spare, len(self.trials) - taken)
        return spare

    @cached_property
    def _noise(self) -> Noise:
        """What is known of the noise besides that. The other cells are the last resort."""
        noise = replica_noise(self.trials)
        if noise.freedom + self._spare_scores >= FEWEST_SPARE:
            return noise
        return max(noise, noise_between_cells(self.trials, self.others, self.varied), key=lambda one: one.freedom)

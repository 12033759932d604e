"""Which config of a cell to use, and whether it is better than the default."""

from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

import numpy as np

from kneetune.runs.record import Record, ranked
from kneetune.search.selection.claims.axes import Axis
from kneetune.search.selection.claims.evidence import Evidence
from kneetune.search.selection.schema import Doubt, FittedCurve, Recommendation, Verdict
from kneetune.search.selection.uncertainty import Difference, Z

# The chance of being wrong that is allowed when one config is called better than another. It is under 5%, because
# the leader was picked from many.
RISK = 0.04
GAIN_INTERVAL = (0.05, 0.95)
CAUTION = 0.25  # configs are ranked by this quantile of their merit, so that a wild guess does not lead
FEWEST_AHEAD = 2  # finished trials, for the default to lag behind them all
TWINS = 0.16  # trials that lie this near are taken to suit the same patients
# It returns the variance, over resamples of the tuning patients, of the difference between two trials' scores.
PatientVariance = Callable[[Record, Record], float]


class Judge:
    """A judge compares a cell's configs, under the noise of both training and the tuning patients."""

    def __init__(self, evidence: Evidence, patient_variance: PatientVariance) -> None:
        self.evidence = evidence
        self.trials = evidence.trials
        self._patient_variance = cache(lambda one, other: patient_variance(self.trials[one], self.trials[other]))

    def recommendation(self) -> Recommendation:
        default, doubt = self._default, self._doubt()
        if default is None or default.status == "diverged":
            return self._recommend(self._best_guess(), "unknown", doubt=doubt)
        if doubt:
            return self._recommend(default, "unknown", doubt=doubt)

        number = self.evidence.number(default)
        assert number is not None
        if not self._beats(self._leader, number):
            if self._lags_alone(number):
                return self._recommend(default, "unknown", doubt="default_lags")
            return self._recommend(default, "tie")
        gains = self.evidence.fit.sign * self._gains(self._leader, number)
        gain = Difference(difference=float(gains.mean()), interval=np.quantile(gains, GAIN_INTERVAL).tolist())
        return self._recommend(self.trials[self._leader], "better", gain=gain)

    def tells_apart(self, first: Record, second: Record) -> bool:
        """Tell whether either trial's config is shown to be better than the other's."""
        one, other = self.evidence.number(first), self.evidence.number(second)
        if one is None or other is None or not self.evidence.can_compare:
            return False
        return self._beats(one, other) or self._beats(other, one)

    def first_training(self, record: Record) -> Record:
        """Return the trial that a rerun repeats. Any other trial is its own first training."""
        config = record.settings.config()
        firsts = (other for other in self.evidence.records if not other.is_rerun and other.settings.config() == config)
        return next(firsts, record) if record.is_rerun else record

    @cached_property
    def _default(self) -> Record | None:
        """The default config's trial. Of several runs' defaults, it is the hardest to beat."""
        defaults = [record for record in self.evidence.records if record.default]
        finished = ranked(record for record in defaults if record.status == "finished")
        return next(iter(finished or defaults), None)

    def _doubt(self) -> Doubt | None:
        """Return why no verdict can be given, if there is a reason."""
        evidence = self.evidence
        if self._default is None:
            return "no_default"
        if self._default.status == "diverged":
            return "default_diverged"
        if self._default.status != "finished":
            return "unfinished"
        if evidence.finished_configs > 1:
            return None if evidence.can_compare else "no_noise"
        if any(record.live for record in evidence.records):
            return "unfinished"
        return "one_finished" if len({trial.settings.config() for trial in self.trials}) > 1 else "one_config"

    @cached_property
    def _leader(self) -> int:
        """The trial whose config is the surest to be good. Only along a curve may that be one that was stopped."""
        merits, finished = self.evidence.merits, self.evidence.finished
        numbers = list(range(len(self.trials))) if self.evidence.fit.has_curve else finished
        relative = merits[:, numbers] - merits[:, finished].mean(axis=1, keepdims=True)
        return numbers[int(np.quantile(relative, CAUTION, axis=0).argmax())]

    def _best_guess(self) -> Record:
        if self.evidence.can_compare:
            return self.trials[self._leader]
        return ranked([self.trials[number] for number in self.evidence.finished] or self.trials)[0]

    def _beats(self, one: int, other: int) -> bool:
        # The patients' noise is dear to find and only adds doubt, so it is not asked for where there is enough.
        if np.quantile(self.evidence.merits[:, one] - self.evidence.merits[:, other], RISK) <= 0:
            return False
        return bool(np.quantile(self._gains(one, other), RISK) > 0)

    def _lags_alone(self, default: int) -> bool:
        """Tell whether the default's one training ended far behind all the others.

        A smooth fit takes that for a failed training. It may as well be a cliff at the default, which a rerun shows.
        """
        config = self.trials[default].settings.config()
        others = [number for number in self.evidence.finished if number != default]
        if len(others) < FEWEST_AHEAD or any(self.trials[number].settings.config() == config for number in others):
            return False
        scores = {number: self.evidence.fit.sign * self.trials[number].best().score for number in [default, *others]}
        worst, best = min(others, key=scores.__getitem__), max(others, key=scores.__getitem__)
        lag = scores[worst] - scores[default]
        return lag > scores[best] - scores[worst] and lag > Z * float(np.sqrt(self._patient_variance(default, worst)))

    def _gains(self, one: int, other: int) -> np.ndarray:
        """Draw by how much one config is better than another, over both seeds and tuning patients."""
        gains = self.evidence.merits[:, one] - self.evidence.merits[:, other]
        variance = self._lasting_variance(self._stand_in(one), self._stand_in(other))
        return gains + np.random.default_rng(1).normal(0, np.sqrt(variance), len(gains))

    def _lasting_variance(self, one: int, other: int) -> float:
        """Return the part of the patients' noise in two trials' difference that would be there under every seed.

        Two trainings of one config err on different patients too, and the fit has counted that as noise of training.
        What lasts is the covariance of the difference with that of the trials' twins. A trial that has no twin stands
        for its own, and then all of its noise counts.
        """

        def variance(first: int, second: int) -> float:
            return 0.0 if first == second else self._patient_variance(*sorted((first, second)))

        twin = self._twin(one, taken={one, other})
        others_twin = self._twin(other, taken={one, other, twin})
        across = variance(one, others_twin) + variance(twin, other)
        within = variance(one, twin) + variance(other, others_twin)
        return float(np.clip((across - within) / 2, 0, variance(one, other)))

    def _twin(self, number: int, taken: set[int]) -> int:
        """Return the longest of the trials that lie right beside this one, or else this one."""
        distances = {other: self.evidence.distance(number, other) for other in self.evidence.fit.scored}
        near = [other for other, distance in distances.items() if distance <= TWINS and other not in taken]
        return min(near, key=lambda other: (-self.trials[other].scored_epochs, distances[other]), default=number)

    def _stand_in(self, number: int) -> int:
        """Return the finished trial that is nearest to this one."""
        return min(self.evidence.finished, key=lambda other: (other != number, self.evidence.distance(number, other)))

    def _recommend(self, chosen: Record, verdict: Verdict, **details: Any) -> Recommendation:
        chosen, varied = self.first_training(chosen), self.evidence.varied
        alike = [chosen, *(trial for trial in self.evidence.fitted if not self.tells_apart(chosen, trial))]
        values = [trial.varied(varied) for trial in alike]
        return Recommendation(
            settings=chosen.varied(varied),
            choices=chosen.label(varied),
            verdict=verdict,
            as_good={name: list(Axis.of(name, [one[name] for one in values]).values) for name in varied},
            default=self._default.varied(varied) if self._default else None,
            trial=chosen.key,
            untried=self.evidence.untried,
            curve=self._curve(),
            **details,
        )

    def _curve(self) -> FittedCurve | None:
        curve = self.evidence.curve()
        if curve is None:
            return None
        mean, low, high = (scores.round(6).tolist() for scores in (curve.mean, curve.low, curve.high))
        return FittedCurve(setting=curve.axis.name, values=curve.values, mean=mean, low=low, high=high)

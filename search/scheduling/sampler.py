"""A sampler proposes a cell's next trials, by Optuna's tree-structured Parzen estimator (TPE).

Its study is rebuilt from the records at each proposal, and its seed comes from the trial's number. So it has no
state of its own to lose, and a resumed search proposes what an uninterrupted one would.
"""

import warnings
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from kneetune.files import digest
from kneetune.kinds import direction
from kneetune.runs.record import Record
from kneetune.search.config.space import Dimension, Point, Space
from kneetune.search.scheduling.ladder import FIRST_SAMPLED
from kneetune.trainables.settings import Settings

GUIDED_DRAWS = 8  # by TPE, to find a trial that is new and fits the budget; the rest are at random
ALL_DRAWS = 200

optuna.logging.set_verbosity(optuna.logging.ERROR)


@dataclass
class Sampler:
    space: Space
    seed: Hashable
    limit: int  # the most trials that the cell may have
    record_of: Callable[[Point], Record]  # the trial that a point of the space stands for
    effect_of: Callable[[Settings], Hashable]  # it is equal for recipes that would train the same
    # Given a trial, the cell's others and the seconds left, it tells whether the trial fits the budget.
    fits: Callable[[Record, Sequence[Record], float], bool] | None = None

    def propose(self, records: Sequence[Record], seconds_left: float) -> list[Record]:
        """Return the cell's next trials: none once it has enough, or once nothing new would fit."""
        wanted = min(self.limit, max(FIRST_SAMPLED, len(records) + 1))
        proposed: list[Record] = []
        while len(records) + len(proposed) < wanted:
            record = self._draw([*records, *proposed], seconds_left)
            if record is None:
                break
            proposed.append(record)
        return proposed

    def as_optuna_trial(self, record: Record) -> FrozenTrial | None:
        """Return a trial as Optuna is to see it, or None if it lies outside the space."""
        params = self.space.locate(record.settings)
        if params is None:
            return None
        best_so_far = {}
        if record.eligible:
            best_so_far = {epoch: record.best(epoch).score for epoch in range(1, record.scored_epochs + 1)}
        state = _state(record)
        return optuna.trial.create_trial(
            state=state,
            value=record.best().score if record.eligible and state != TrialState.FAIL else None,
            params=params,
            distributions={path: self._distributions[path] for path in params},
            intermediate_values=best_so_far,
            user_attrs={"trial": record.key, "default": record.default},
        )

    @cached_property
    def _distributions(self) -> dict[str, BaseDistribution]:
        return {path: _distribution(dimension) for path, dimension in self.space.walk()}

    def _draw(self, records: Sequence[Record], seconds_left: float) -> Record | None:
        """Draw until a trial is found that differs from these and fits the budget."""
        seed = int(digest(self.seed, len(records)), 16) % 2**32
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            guided = optuna.samplers.TPESampler(seed=seed, n_startup_trials=FIRST_SAMPLED - 1, constant_liar=True)
        study = new_study(records[0], sampler=guided)
        study.add_trials(filter(None, map(self.as_optuna_trial, records)))
        tried = {self.effect_of(record.settings) for record in records}
        for draw in range(ALL_DRAWS):
            if draw == GUIDED_DRAWS:
                study.sampler = optuna.samplers.RandomSampler(seed)
            trial = study.ask()
            record = self.record_of(self.space.sample(partial(_suggest, trial)))
            is_new = self.effect_of(record.settings) not in tried
            if is_new and (self.fits is None or self.fits(record, records, seconds_left)):
                record.number = len(records)
                return record
            if draw >= GUIDED_DRAWS:  # a refused guess of TPE's stays running, which steers its next one away
                study.tell(trial, state=TrialState.FAIL)
        return None


def new_study(record: Record, **options: Any) -> optuna.Study:
    """Create an empty study for this trial's objective. The options are those of `optuna.create_study`."""
    return optuna.create_study(direction="maximize" if direction(record.objective) > 0 else "minimize", **options)


def _state(record: Record) -> TrialState:
    if record.status == "finished":
        return TrialState.COMPLETE
    if record.status == "failed":
        return TrialState.FAIL
    if record.live and not record.eligible:
        return TrialState.RUNNING
    return TrialState.PRUNED  # a paused trial too, so that TPE learns from its score so far


def _distribution(dimension: Dimension) -> BaseDistribution:
    if isinstance(dimension, list):
        return CategoricalDistribution(dimension)
    if isinstance(dimension.low, int):
        return IntDistribution(dimension.low, int(dimension.high), log=dimension.log)
    return FloatDistribution(dimension.low, dimension.high, log=dimension.log)


def _suggest(trial: optuna.Trial, path: str, dimension: Dimension) -> Any:
    if isinstance(dimension, list):
        return trial.suggest_categorical(path, dimension)
    if isinstance(dimension.low, int):
        return trial.suggest_int(path, dimension.low, int(dimension.high), log=dimension.log)
    value = trial.suggest_float(path, dimension.low, dimension.high, log=dimension.log)
    rounded = float(f"{value:.3g}")  # people will read and type it
    return min(max(rounded, dimension.low), dimension.high)

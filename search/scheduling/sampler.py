"""Optuna's TPE over one cell's space.

Its study is rebuilt from the records at each proposal, and its seed comes from the trial's number. So it has no
state of its own to lose, and a resumed search proposes what an uninterrupted one would.
"""

import warnings
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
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

GUIDED, TRIES = 8, 200  # draws by TPE, and then in all, to find a trial that is new and fits the budget

optuna.logging.set_verbosity(optuna.logging.ERROR)


@dataclass
class Sampler:
    space: Space
    seed: Hashable
    limit: int
    record_of: Callable[[Point], Record]
    effect_of: Callable[[Settings], Hashable]
    fits: Callable[[Record, Sequence[Record], float], bool] | None = None
    distributions: dict[str, BaseDistribution] = field(init=False)

    def __post_init__(self) -> None:
        self.distributions = distributions_of(self.space)

    def propose(self, records: Sequence[Record], seconds_left: float) -> list[Record]:
        """The cell's next trials; none once it has enough, or nothing new would fit."""
        known = list(records)
        while len(known) < min(self.limit, max(FIRST_SAMPLED, len(records) + 1)):
            if (record := self._next(known, seconds_left)) is None:
                break
            known.append(record)
        return known[len(records) :]

    def told(self, record: Record) -> FrozenTrial | None:
        """A trial as Optuna is to see it; None if it lies outside the space. One that did not finish is pruned."""
        params = self.space.locate(record.settings)
        if params is None:
            return None
        state = {"finished": TrialState.COMPLETE, "failed": TrialState.FAIL}.get(record.status, TrialState.PRUNED)
        best = {epoch: record.best(epoch).score for epoch in range(1, record.scored_epochs + 1) if record.eligible}
        return optuna.trial.create_trial(
            state=TrialState.RUNNING if record.live and not best else state,
            value=record.best().score if best and state != TrialState.FAIL else None,
            params=params,
            distributions={path: self.distributions[path] for path in params},
            intermediate_values=best,
            user_attrs={"trial": record.key, "default": record.default},
        )

    def _next(self, records: Sequence[Record], seconds_left: float) -> Record | None:
        seed = int(digest(self.seed, len(records)), 16) % 2**32
        study = new_study(records[0])
        study.add_trials(filter(None, map(self.told, records)))
        seen = {self.effect_of(record.settings) for record in records}
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            guided = optuna.samplers.TPESampler(seed=seed, n_startup_trials=FIRST_SAMPLED - 1, constant_liar=True)
        for attempt, sampler in enumerate([guided] * GUIDED + [optuna.samplers.RandomSampler(seed)] * (TRIES - GUIDED)):
            study.sampler = sampler
            trial = study.ask()
            record = self.record_of(self.space.sample(partial(_suggest, trial)))
            if self.effect_of(record.settings) not in seen and (
                not self.fits or self.fits(record, records, seconds_left)
            ):
                record.number = len(records)
                return record
            if attempt >= GUIDED:  # a refused guess stays running, which steers the next away from it
                study.tell(trial, state=TrialState.FAIL)
        return None


def new_study(record: Record, **options: Any) -> optuna.Study:
    return optuna.create_study(direction="maximize" if direction(record.objective) > 0 else "minimize", **options)


def distributions_of(space: Space) -> dict[str, BaseDistribution]:
    return {path: _distribution(dimension) for path, dimension in space.walk()}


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
    return min(max(float(f"{value:.3g}"), dimension.low), dimension.high)  # people will read and type it

"""A sampler proposes a cell's next trials, by Optuna's tree-structured Parzen estimator (TPE).

Its study is rebuilt from the records at each proposal, and its seed comes from the trial's number. So it has no
state of its own to lose, and a resumed search proposes what an uninterrupted one would.

With a portfolio, its recipes come first. Each later trial is one of the leaders with a few settings changed.
"""

import warnings
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from kneetune.files import digest
from kneetune.kinds import direction
from kneetune.runs.record import Record, ranked
from kneetune.search.config.space import SETTINGS, Dimension, Distribution, Point, Space
from kneetune.search.scheduling.ladder import FIRST_SAMPLED
from kneetune.trainables.settings import NETWORK_SETTINGS, Settings

GUIDED_DRAWS = 8  # by TPE, to find a trial that is new and fits the budget; the rest are at random
ALL_DRAWS = 200
LEADERS = 3  # the most trials that new ones are sampled round
CHANGES = 3  # of a leader's settings are drawn again
REACH = 3  # a setting with a log scale then stays within this factor of the leader's

optuna.logging.set_verbosity(optuna.logging.ERROR)


@dataclass
class Sampler:
    space: Space
    seed: Hashable
    limit: int  # the most trials that the cell may have
    record_of: Callable[[Point], Record]  # the trial that a point of the space stands for
    effect_of: Callable[[Settings], Hashable]  # it is equal for recipes that would train the same
    fits: Callable[[Record, float], bool] | None = None  # whether a trial fits the budget, given the room that is left
    portfolio: Sequence[Settings] = ()

    def propose(self, records: Sequence[Record], room: float) -> list[Record]:
        """Return the cell's next trials: none once it has enough, or once nothing new would fit."""
        records = [record for record in records if record.explores]
        proposed: list[Record] = []
        for entry in self.portfolio:
            others = [*records, *proposed]
            if len(others) < self.limit and entry.network_name() not in {r.settings.network_name() for r in others}:
                proposed += self._draw(others, room, entry)
        if proposed:
            return proposed

        wanted = min(self.limit, max(0 if self.portfolio else FIRST_SAMPLED, len(records) + 1))
        while len(records) + len(proposed) < wanted:
            drawn = self._draw([*records, *proposed], room)
            if not drawn:
                break
            proposed += drawn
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

    def _draw(self, records: Sequence[Record], room: float, entry: Settings | None = None) -> list[Record]:
        """Draw until a trial is found that differs from these and fits the budget. Return it, or nothing.

        An `entry` of the portfolio has one draw, of those of its values that lie outside the space.
        """
        seed = int(digest(self.seed, len(records)), 16) % 2**32
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            guided = optuna.samplers.TPESampler(seed=seed, n_startup_trials=FIRST_SAMPLED - 1, constant_liar=True)
        study = new_study(records[0], sampler=guided)
        study.add_trials(filter(None, map(self.as_optuna_trial, records)))
        tried = {self.effect_of(record.settings) for record in records}
        random = np.random.default_rng(seed)
        for draw in range(1 if entry else ALL_DRAWS):
            if draw == GUIDED_DRAWS:
                study.sampler = optuna.samplers.RandomSampler(seed)
            trial = study.ask()
            pick = partial(_suggest, trial)
            if entry:
                pick = partial(self._pick_near, entry, (), trial)
            elif self.portfolio:
                leader = _one_of_the_leaders(records, random).settings
                pick = partial(self._pick_near, leader, self._paths_to_change(leader, random), trial)
            record = self.record_of(self.space.sample(pick))
            is_new = self.effect_of(record.settings) not in tried
            if is_new and (self.fits is None or self.fits(record, room)):
                record.number = len(records)
                return [record]
            if draw >= GUIDED_DRAWS:  # a refused guess of TPE's stays running, which steers its next one away
                study.tell(trial, state=TrialState.FAIL)
        return []

    def _paths_to_change(self, leader: Settings, random: np.random.Generator) -> list[str]:
        paths = sorted(self.space.locate(leader) or self._distributions)
        return random.permutation(paths)[:CHANGES].tolist()

    def _pick_near(
        self, anchor: Settings, changed: Collection[str], trial: optuna.Trial, path: str, dimension: Dimension
    ) -> Any:
        """Return the anchor's own value for a dimension, unless that is to be changed or lies outside the space."""
        name = path.rpartition(".")[2]
        if name not in SETTINGS:
            option = None if path in changed else self.space.option_at(path, anchor)
            return option or _suggest(trial, path, dimension)
        own = getattr(anchor, name)
        is_anchors = self._is_on_the_path_of(anchor, path)
        if path not in changed and is_anchors and own in dimension:
            return own
        if not isinstance(dimension, list):
            value = _suggest(trial, path, dimension)
            is_near = is_anchors and dimension.log and own in dimension and isinstance(own, float)
            return _within(dimension, np.clip(value, own / REACH, own * REACH)) if is_near else value
        if path not in changed and None in dimension:  # its value was filled in from the data
            return None
        # Each network of the portfolio has had its trial, with rates that suit it and no other.
        covered = {getattr(entry, name) for entry in self.portfolio} if name in NETWORK_SETTINGS else set()
        value = _suggest(trial, path, dimension)
        return own if value in covered and own in dimension else value

    def _is_on_the_path_of(self, anchor: Settings, path: str) -> bool:
        """Tell whether a dimension lies in no option, or in one that the anchor has."""
        *parents, _ = path.split(".")
        return not parents or self.space.option_at(".".join(parents[:-1]), anchor) == parents[-1]


def _one_of_the_leaders(records: Sequence[Record], random: np.random.Generator) -> Record:
    """Draw one of the trials that match the best so far. Until any has a score, that is the default."""
    scored = ranked(record for record in records if record.eligible)
    leaders = [record for record in scored[:LEADERS] if scored[0].matches(record.best().score)] or records[:1]
    return leaders[int(random.integers(len(leaders)))]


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
    return _within(dimension, trial.suggest_float(path, dimension.low, dimension.high, log=dimension.log))


def _within(dimension: Distribution, value: float) -> float:
    rounded = float(f"{value:.3g}")  # people will read and type it
    return min(max(rounded, dimension.low), dimension.high)

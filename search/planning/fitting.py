"""Fit each cell's default config to a budget: its epochs first, and then its slices, network, depth and image size."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from kneetune.search.config.space import Point
from kneetune.search.planning.cost import Clock, planned_epochs
from kneetune.search.planning.plan import Plan
from kneetune.search.planning.portfolio import Entry
from kneetune.trainables.cell import Cell
from kneetune.trainables.settings import Settings

Changes = dict[str, Any]  # settings to lay over a recipe

USEFUL_EPOCHS = 10  # a search among shorter trials loses to one longer training
SAMPLED_TRIALS = 4  # whole trials' worth of time, which a sampled search without a portfolio needs for its first ones
SMALLEST_SIZE = 48  # pixels a side: no image is shrunk below this
STACKED_SLICES = 16  # at most, whatever a concession's own number is: they cost hardly more than one
SHALLOW = "B3-B5"  # the first blocks have the largest maps, and so cost the most to train
WARMUP_SHARE = 0.25  # of the steps, at most, in a trial that is shortened
# A portfolio is searched only where its default config takes no more than these shares of the time:
SHARE_OF_WORKERS = 0.2  # of its cell's part of all the workers' time,
SHARE_OF_WALL = 0.3  # and of the time on the clock


class Concession(NamedTuple):
    """One step down from a recipe. It is taken if it leaves time for so many epochs."""

    epochs: int
    slices: int | None = None  # at most
    size: float = 1  # as a share of the image's side
    any_network: bool = False  # whether a weaker recipe of the portfolio may be taken
    stacked: bool = False  # whether a portfolio reads an exam as one image, with its slices as the channels
    shallow: bool = False  # whether a portfolio trains only the later blocks, where it does not stack


CONCESSIONS = (
    Concession(USEFUL_EPOCHS),
    Concession(USEFUL_EPOCHS, slices=32),
    Concession(5, slices=16),
    Concession(USEFUL_EPOCHS, slices=16, any_network=True),
    Concession(20, slices=16, any_network=True, stacked=True),
    Concession(4, slices=8, any_network=True),
    Concession(4, slices=4, any_network=True, stacked=True),
    Concession(3, slices=4, any_network=True, stacked=True, shallow=True),
    Concession(3, slices=4, size=0.75, any_network=True, stacked=True, shallow=True),
    Concession(3, slices=4, size=0.5, any_network=True, stacked=True, shallow=True),
)


class CellFit(NamedTuple):
    changes: Changes
    is_reduced: bool = False  # whether it needed more than fewer epochs


def unhurried(plan: Plan) -> dict[str, Changes]:
    """Return what each cell's default config takes from its portfolio, where time is no object."""
    changes = {cell.name: _with_batch(plan, cell, _entries(plan, cell)[0]) for cell in plan.cohort.cells}
    return {name: own for name, own in changes.items() if own}


def shrinks_images(fitted: Plan) -> bool:
    """Tell whether a budget has given any cell smaller images than its recipe has."""
    whole = unhurried(replace(fitted, fitted={}))
    return any(own.get("image_size") != whole.get(name, {}).get("image_size") for name, own in fitted.fitted.items())


def has_room_to_search(clock: Clock, seconds: float) -> bool:
    """Tell whether this many seconds allow a search, beside each cell's default config and its refits."""
    cells = clock.plan.cells
    longest = max(clock.trial(cell, part.default) for cell, part in cells.items())
    if clock.plan.has_portfolio:
        return longest <= seconds * min(SHARE_OF_WALL, SHARE_OF_WORKERS * clock.slots / len(cells))
    return longest <= seconds


@dataclass(frozen=True)
class Fitting:
    """This fits a plan in which nothing has been fitted yet to so many seconds, for training and scoring."""

    clock: Clock
    seconds: float

    def cells(self) -> dict[Cell, CellFit]:
        """Fit the cells, but for those of `trial.join`, which take their recipe from the ones that they join."""
        return {cell: self._fit(cell) for cell in self._plan.cohort.cells if cell in self._plan.cells}

    @property
    def _plan(self) -> Plan:
        return self.clock.plan

    def _fit(self, cell: Cell) -> CellFit:
        """Leave room for a refit, if a worker would otherwise idle, or if that costs no more than some epochs."""
        if self._plan.refits:
            beside_a_refit = self._fit_in(cell, self._share(trainings=2))
            has_idle_workers = self.clock.slots / self.clock.sharers >= 2 * len(self._plan.cells)
            is_long_enough = beside_a_refit.changes.get("epochs", USEFUL_EPOCHS) >= USEFUL_EPOCHS
            if has_idle_workers or (is_long_enough and not beside_a_refit.is_reduced):
                return beside_a_refit
        return self._fit_in(cell, self._share(trainings=1))

    def _share(self, trainings: float) -> float:
        """Return the seconds that each of so many trainings a cell may take."""
        return self.seconds * min(1, self.clock.slots / (trainings * len(self._plan.cells)))

    def _fit_in(self, cell: Cell, seconds: float) -> CellFit:
        """Take the first concession that leaves its epochs, or else the one whose epoch is shortest."""
        tried = []
        whole = _with_batch(self._plan, cell, _entries(self._plan, cell)[0])
        for concession, changes in self._candidates(cell):
            settings = _settings(self._plan, cell, changes)
            epochs = self._epochs(cell, settings, seconds)
            fit = CellFit(changes | self._length(cell, settings, epochs), is_reduced=changes != whole)
            if epochs >= min(concession.epochs, settings.epochs):
                return fit
            tried.append((self.clock.epoch(cell, settings), fit))
        return min(tried, key=lambda attempt: attempt[0])[1]

    def _candidates(self, cell: Cell) -> Iterator[tuple[Concession, Changes]]:
        entries = _entries(self._plan, cell)
        for concession in CONCESSIONS:
            allowed = entries if concession.any_network else entries[:1]
            candidates = [entry | self._framing(cell, entry, concession) for entry in allowed]
            if candidates[0].get("slice_input") == "stacked":
                # The space's own network reads them, if it may. Its first layer is wide enough for so many channels.
                own = self._plan.config.trial.backbone
                candidates = [changes for changes in candidates if changes.get("backbone") == own] or candidates
            for changes in candidates:
                yield concession, _with_batch(self._plan, cell, changes)

    def _framing(self, cell: Cell, entry: Entry, concession: Concession) -> Changes:
        """Return the slices, depth and image size of a concession, where they are less, and may be changed."""
        settings = _settings(self._plan, cell, entry)
        changes: Changes = {}
        assert settings.image_size is not None, "the plan fills it in"
        slices = self._plan.cells[cell].shapes.usual_slices(settings)
        is_stacked = settings.slice_input == "stacked"
        if concession.slices and concession.slices < slices and not is_stacked:
            changes["slices"] = concession.slices
        size = max(SMALLEST_SIZE, 16 * math.ceil(concession.size * settings.image_size / 16))
        if size < settings.image_size:
            changes["image_size"] = size
        changes = {name: value for name, value in changes.items() if _may_change(self._plan, cell, name)}
        may_stack = entry and _may_change(self._plan, cell, "slices") and not self._plan.is_typed(cell, "slice_input")
        if concession.stacked and may_stack and slices > 1 and not (is_stacked or settings.by_slice):
            changes |= {"slice_input": "stacked", "slices": min(slices, STACKED_SLICES)}
        elif concession.shallow and entry and not is_stacked and self._may_train_less(cell, settings):
            changes["depth"] = SHALLOW
        return changes

    def _may_train_less(self, cell: Cell, settings: Settings) -> bool:
        space = self._plan.space(cell)
        is_offered = "depth" in space.names and space.allows("depth", SHALLOW)
        return is_offered and settings.depth in ("B1-B5", "B2-B5") and not self._plan.is_typed(cell, "depth")

    def _epochs(self, cell: Cell, settings: Settings, seconds: float) -> float:
        return (seconds - self.clock.scoring(cell, settings)) / self.clock.epoch(cell, settings)

    def _length(self, cell: Cell, settings: Settings, affordable: float) -> Changes:
        """Return the epochs and the warm-up, where they must be shorter than the recipe's."""
        if not self._plan.cells[cell].portfolio:  # the search needs time too, but not at the price of useful trials
            trials = SAMPLED_TRIALS if self._plan.sampled else planned_epochs(self._plan, cell) / settings.epochs
            for_the_search = self._epochs(cell, settings, self._share(trials))
            affordable = min(affordable, max(for_the_search, USEFUL_EPOCHS))
        epochs = max(1, int(affordable))
        if epochs >= settings.epochs or not _may_change(self._plan, cell, "epochs"):
            return {}
        warmup = int(WARMUP_SHARE * epochs * self._plan.cells[cell].shapes.steps(settings))
        if warmup < settings.warmup_steps and _may_change(self._plan, cell, "warmup_steps"):
            return {"epochs": epochs, "warmup_steps": warmup}
        return {"epochs": epochs}


def _may_change(plan: Plan, cell: Cell, setting: str) -> bool:
    """Tell whether a setting is kneetune's to choose. One that is varied is, only if null is among its values."""
    space = plan.space(cell)
    is_free = setting not in space.names or (bool(plan.sampled) and space.allows(setting, None))
    return is_free and plan.config.trial.applies(setting) and not plan.is_typed(cell, setting)


def _entries(plan: Plan, cell: Cell) -> list[Entry]:
    """Return the recipes that may become the default config. One that the user has typed stays as it is."""
    entries = [] if plan.config.typed_defaults else plan.entries(cell)
    return entries or [{}]


def _with_batch(plan: Plan, cell: Cell, changes: Changes) -> Changes:
    """Add the batch size that a portfolio's recipes train with, unless one is given."""
    is_given = plan.config.trial.batch_size or "batch_size" in plan.config.per_plane.get(cell.plane, {})
    if is_given or not plan.entries(cell):
        return changes
    return changes | {"batch_size": plan.cells[cell].shapes.wide_batch(_settings(plan, cell, changes))}


def _settings(plan: Plan, cell: Cell, changes: Changes) -> Settings:
    return plan.record(cell, Point({}, changes)).settings

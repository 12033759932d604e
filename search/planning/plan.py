"""From a config and its cohort to the list of trials, each checked."""

import math
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from kneetune.data.survey import require_spacing
from kneetune.errors import UserError, suggest
from kneetune.kinds import Metric
from kneetune.runs.record import Record
from kneetune.search.config.schema import MAX_SAMPLED, RERUNS, Config
from kneetune.search.config.space import MAX_GRID, Point, Space
from kneetune.search.planning.base import base_recipes, base_weight_files, changed_recipe
from kneetune.search.planning.cohort import Cohort
from kneetune.search.planning.portfolio import Entry, model_of, usable_entries
from kneetune.search.planning.shapes import Shapes
from kneetune.search.planning.weight_files import WeightFiles
from kneetune.search.scheduling.ladder import Ladder
from kneetune.trainables.cell import Cell
from kneetune.trainables.effects import Effect
from kneetune.trainables.probe import Workload, footprint
from kneetune.trainables.settings import Settings, free_settings, settings_that_affect
from kneetune.trainables.spec import trial_key

MAX_TRIALS = 20_000
DEFAULT_SAMPLED = 30  # trials a cell
FIRST_RUNG = 0.15  # of the epochs
LATE_RUNG = 0.35  # where the pace of learning varies, an early lead says little: see benchmarks.replay
SLICE_SETTINGS = {"pooling", "slice_input", "sample", "sections"}  # these do nothing where an exam is one image

# What a cell with a portfolio gets ready for: its portfolio, until that has been timed; and then the whole space, or
# the default config alone if there is no time to try others.
Scope = Literal["portfolio", "space", "default"]

_footprint = cache(footprint)


class TrialSize(NamedTuple):
    """A trial's needs, in bytes."""

    checkpoint: int
    memory: int  # roughly, at its largest batch


@dataclass(frozen=True)
class CellPlan:
    """One cell's part of the search."""

    shapes: Shapes
    space: Space
    default: Settings
    trials: list[Record]  # in the order that they start. Where trials are sampled, only the default
    extremes: list[Settings]  # recipes that between them need all that any trial may
    ladder: Ladder
    portfolio: list[Settings]  # strongest first


@dataclass(frozen=True)
class Plan:
    config: Config
    cohort: Cohort
    recipes: dict[Cell, Settings]  # a base's or an export's, which stand in for `config.trial`
    defaults: dict[str, Any]  # each setting's, as it was at the run's first start
    retraining: bool = False
    pinned: dict[str, Any] = field(default_factory=dict)  # the keys that the run keeps, whatever its space now says
    fitted: dict[str, dict[str, Any]] = field(default_factory=dict)  # by the cell's name: laid over its recipe
    scope: Scope = "portfolio"
    weight_files: WeightFiles = field(default_factory=WeightFiles)
    known_shapes: dict[Cell, Shapes] = field(default_factory=dict)

    @cached_property
    def sampled(self) -> int | None:
        """The most trials a cell, or None if the space is a grid."""
        config = self.config
        if config.trials:
            return config.trials
        if Space(config.vary).continuous:
            return MAX_SAMPLED if config.budget else DEFAULT_SAMPLED
        return None

    @property
    def reruns(self) -> int:
        """How many more times each cell's leaders may be trained."""
        if self.config.reruns is not None:
            return self.config.reruns
        return RERUNS if self.config.budget else 0

    @property
    def refits(self) -> int:
        """How many refits a cell may have. Folds need none, as between them they train on every exam."""
        is_of_use = self.cohort.splits.folds == 1 and self.config.protocol != "paper"
        return self.config.refits if is_of_use else 0

    @property
    def members(self) -> int:
        """How many trials a cell may export. Each has a network for every fold of every repeat."""
        return max(1, self.config.members // (self.cohort.splits.folds * self.config.repeats))

    @property
    def has_portfolio(self) -> bool:
        return any(part.portfolio for part in self.cells.values())

    @property
    def explores(self) -> bool:
        """Whether it tries any config but the default."""
        return not (self.has_portfolio and self.scope == "default")

    @cached_property
    def cells(self) -> dict[Cell, CellPlan]:
        self._refuse_too_many_trials()
        trials: dict[Cell, dict[Any, Record]] = {}  # of the recipes that would train alike, the first stays
        for cell in self.cohort.cells:
            for point in self._starting_points(cell):
                record = self.record(cell, point)
                trials.setdefault(record.cell, {}).setdefault(effect_of(record.settings), record)
        cells = {cell: self._plan_cell(cell, list(records.values())) for cell, records in trials.items()}

        backbones = {settings.backbone for part in cells.values() for settings in part.extremes}
        models = sorted(map(model_of, backbones.union(self.config.vary.get("backbone", []))))
        unused = sorted(self.config.weights.keys() - models)
        if unused:
            raise UserError(f"weights.{unused[0]}: no trial has that backbone. {suggest(unused[0], models)}")
        return cells

    @property
    def count(self) -> int:
        """The most trials that the run may have."""
        return sum((self.sampled or len(part.trials)) + self.refits for part in self.cells.values())

    @cached_property
    def workloads(self) -> list[Workload]:
        """Each distinct amount of work that a trial may have."""
        found = (part.shapes.workload(settings) for part in self.cells.values() for settings in part.extremes)
        return list(dict.fromkeys(found))

    @cached_property
    def largest_trial(self) -> TrialSize:
        """The most bytes that any trial needs. Working this out tries every network."""
        sizes = [self.footprint(cell, recipe) for cell, part in self.cells.items() for recipe in part.extremes]
        return TrialSize(max(size.checkpoint for size in sizes), max(size.memory for size in sizes))

    def footprint(self, cell: Cell, settings: Settings) -> TrialSize:
        work = self.cells[cell].shapes.workload(settings)
        network = _footprint(work.smallest())
        copies = 4  # the weights, Adam's two moments, and the best weights
        if self.sampled or settings.weight_averaging:
            copies += 1
        checkpoint = copies * network.weights * self.config.repeats * self.cohort.splits.folds
        return TrialSize(checkpoint, 2 * network.activations_per_image * work.most + 2 * checkpoint)

    def record(self, cell: Cell, point: Point) -> Record:
        """Return the trial that a point of this cell's space comes to. A joined network belongs to a wider cell."""
        recipe = self._recipe(cell)
        values = changed_recipe(recipe, point.values, self.config.trial if cell in self.recipes else recipe)
        # Where a setting has been fitted, null stands for that value.
        fitted = self.fitted.get(cell.name, {})
        values |= {name: value for name, value in fitted.items() if values[name] is None}
        choices = {path: fitted.get(path) if value is None else value for path, value in point.choices.items()}
        if recipe.applies("pretrained"):
            given = self.config.weights.get(model_of(values["backbone"]), values["pretrained"])
            values["pretrained"] = self.weight_files.name(given) if isinstance(given, str) else given
        cell = self._joined(cell, values["join"])
        values["join"] = "none"  # the cell now says so
        settings = self._shapes(cell).fill_in(Settings(**values))
        _check_stacking(settings)
        key = trial_key(cell, settings)
        return Record(key=key, cell=cell, settings=settings, objective=self.objective(cell), choices=choices)

    def objective(self, cell: Cell) -> Metric:
        """Return the metric that ranks a cell's trials."""
        return self.config.objective or self.cohort.default_objective(cell.tasks) or cell.task_family.objective

    def space(self, cell: Cell) -> Space:
        """Return what is searched in a cell: the run's space, less what its plane pins or its images rule out."""
        config = self.config
        per_plane = config.base_overrides["per_plane"] if config.base else config.per_plane
        pinned = set(per_plane.get(cell.plane, {}))
        if self.sampled and self._shapes(cell).single_slices:
            pinned |= SLICE_SETTINGS
        return Space(config.vary).without(pinned)

    def entries(self, cell: Cell) -> list[Entry]:
        """Return the portfolio's recipes for a cell, strongest first. A grid has none."""
        return usable_entries(self.config, self.space(cell), self._given_recipe(cell)) if self.sampled else []

    def is_typed(self, cell: Cell, setting: str) -> bool:
        """Tell whether the user has typed a setting's value in this cell, or the values to search."""
        keys = (f"trial.{setting}.", f"per_plane.{cell.plane}.{setting}.", f"vary.{setting}.")
        return any(f"{key}.".startswith(keys) for key in self.config.typed_keys)

    def _recipe(self, cell: Cell) -> Settings:
        """Return a cell's default config, with its nulls not yet filled in."""
        given = self._given_recipe(cell)
        return Settings.model_validate(changed_recipe(given, self.fitted.get(cell.name, {}), self.config.trial))

    def _given_recipe(self, cell: Cell) -> Settings:
        """Return a cell's default config, as it is before anything is fitted."""
        values = self.recipes.get(cell, self.config.trial).model_dump()
        if not self.config.base:  # a base's recipes have these laid over them already
            values |= self.config.per_plane.get(cell.plane, {})
        return Settings.model_validate(values)

    def _refuse_too_many_trials(self) -> None:
        if self.sampled and not self.config.trials:
            return  # the budget or the default count bounds it
        count = (self.config.trials or Space(self.config.vary).size) * len(self.cohort.cells)
        if count > MAX_TRIALS:
            raise UserError(f"vary: that makes {count:,} trials over all cells; the limit is {MAX_TRIALS:,}")

    def _starting_points(self, cell: Cell) -> list[Point]:
        """Return a cell's grid, or where trials are sampled, its default config alone."""
        space = self.space(cell)
        if self.sampled and "join" in space.names:
            raise UserError("vary.join: changes the cells, so it can be varied in a grid only")
        default = Point(space.locate(self._recipe(cell)) or {}, {})
        if self.sampled:
            return [default]
        points = list(space.grid())
        if self.config.base or self.config.typed_defaults:  # those defaults are trained even where the grid lacks them
            points.append(default)
        return points

    def _plan_cell(self, cell: Cell, trials: list[Record]) -> CellPlan:
        default = self.record(cell, Point({}, {})).settings
        for record in trials:
            record.default = effect_of(record.settings) == effect_of(default)
            record.number = 0 if self.sampled else None
        trials.sort(key=lambda record: (not record.default, record.key))

        space = self.space(cell)
        extremes = [record.settings for record in trials]
        portfolio = [self.record(cell, Point({}, entry)).settings for entry in self.entries(cell)]
        if portfolio and self.scope == "portfolio":
            extremes += portfolio
        elif self.sampled and not (portfolio and self.scope == "default"):
            to_prepare = space.without(free_settings())
            if to_prepare.size > MAX_GRID:
                raise UserError(f"vary: has more than {MAX_GRID:,} combinations of networks and inputs to prepare")
            extremes += [self.record(cell, point).settings for point in to_prepare.grid()]
        if any(settings.crop_mm for settings in extremes):
            require_spacing(self.cohort.exams, self.cohort.survey, cell.planes)
        ladder = self._ladder(cell, default, extremes, self.sampled or len(trials)).fair_to(trials)
        if self.config.asha.first_rung is None:  # one that is given is promised to every trial
            ladder = ladder.with_scouts(trials)
        return CellPlan(self._shapes(cell), space, default, ladder.starting_order(trials), extremes, ladder, portfolio)

    def _ladder(self, cell: Cell, default: Settings, recipes: list[Settings], trials: int) -> Ladder:
        config = self.config
        stopping = config.scheduler == "asha" and config.protocol != "paper" and trials > 1
        last_epoch = max(settings.epochs for settings in recipes) if stopping else 0  # 0 leaves no rung
        first_rung = self._first_rung(cell, default, recipes)
        return Ladder.build(first_rung, config.asha.factor, last_epoch, config.asha.within, growing=bool(self.sampled))

    def _first_rung(self, cell: Cell, default: Settings, recipes: list[Settings]) -> int:
        """Return the epoch of the first rung. It lies after every warm-up, and after any shared first stage."""
        pacing = settings_that_affect(Effect.PACING) & set(self.space(cell).names)
        if not self.sampled:  # a grid may list a setting with only one value
            pacing = {name for name in pacing if len({getattr(settings, name) for settings in recipes}) > 1}
        wanted = self.config.asha.first_rung or (LATE_RUNG if pacing else FIRST_RUNG)
        earliest = [int(wanted) if wanted >= 1 else round(wanted * default.epochs)]
        for settings in recipes:
            earliest.append(settings.frozen_epochs + 1)
            if settings.warmup_steps:
                earliest.append(math.ceil(settings.warmup_steps / self._shapes(cell).steps(settings)))
        return max(earliest)

    def _joined(self, cell: Cell, join: str) -> Cell:
        if join == "none":
            return cell
        tasks = self.cohort.tasks if join == "planes_and_tasks" else cell.tasks
        return Cell(tasks=tuple(tasks), planes=tuple(self.cohort.survey), family=cell.family)

    def _shapes(self, cell: Cell) -> Shapes:
        if cell not in self.known_shapes:
            self.known_shapes[cell] = Shapes(self.cohort, cell)
        return self.known_shapes[cell]


def make_plan(
    config: Config, cohort: Cohort, recipes: dict[Cell, Settings] | None = None, defaults: dict[str, Any] | None = None
) -> Plan:
    """Plan a run, and raise if any of its trials could not train.

    `recipes` are an export's, to train again. `defaults` are those of a run that is being resumed.
    """
    inherited = base_recipes(config, cohort.cells) if config.base else recipes or {}
    plan = Plan(config, cohort, inherited, defaults or Settings().model_dump(), retraining=bool(recipes))
    if config.base:
        for file in base_weight_files(config):
            if Path(file).expanduser().is_file():
                plan.weight_files.name(file)
    for model, given in config.weights.items():
        if isinstance(given, str):
            plan.weight_files.name(given, f"weights.{model}")
    _ = plan.largest_trial  # this tries every network now, before anything is written
    return plan


def effect_of(settings: Settings) -> tuple[Any, ...]:
    """Return a value that is equal for recipes that train alike."""
    return tuple(settings.model_dump(exclude=settings.idle()).items())


def _check_stacking(settings: Settings) -> None:
    if settings.slice_input != "stacked":
        return
    if not (settings.slices or (settings.centre_slices and settings.pad_slices)):
        raise UserError("trial.slice_input: stacked needs trial.slices, or trial.centre_slices with pad_slices")
    if settings.by_slice:
        raise UserError("trial.slice_input: stacked makes one image of an exam, so its slices cannot be samples")

"""From a config and its data to the list of trials, each checked."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from kneetune.data.survey import require_spacing
from kneetune.errors import UserError, suggest
from kneetune.files import file_digest
from kneetune.runs.record import Record
from kneetune.search.config.schema import MAX_SAMPLED, Config
from kneetune.search.config.space import MAX_GRID, Point, Space
from kneetune.search.planning.base import base_recipes, base_weight_files
from kneetune.search.planning.cohort import Cohort
from kneetune.search.planning.shapes import Shapes
from kneetune.search.scheduling.ladder import Ladder
from kneetune.trainables.probe import Workload, footprint
from kneetune.trainables.settings import Cell, Settings, trial_key

MAX_TRIALS = 20_000
DEFAULT_SAMPLED = 30
FIRST_RUNG, LATE_RUNG = 0.15, 0.35  # of the epochs
PACING = {"optimizer", "schedule", "warmup_steps"}  # where these vary, an early lead says little: see benchmarks.replay
FILE_WEIGHTS = "sha256:"  # stands for a weights file in keys and exports, where its path must not appear
# Settings that change neither what must be prepared nor where the rungs may lie.
FREE = {
    "optimizer", "lr", "weight_decay", "schedule", "plateau_patience", "plateau_factor", "weight_averaging", "pooling",
    "head_lr_factor", "flip_average", "depth", "loss", "boundary", "activation", "hidden_activation",
}  # fmt: skip


class WeightFiles:
    """Files of starting weights, by the names that settings give them."""

    def __init__(self) -> None:
        self.paths: dict[str, Path] = {}
        self.names: dict[str, str] = {}

    def name(self, given: str, key: str = "trial.pretrained") -> str:
        if given.startswith(FILE_WEIGHTS):
            self.path(given)
            return given
        if given not in self.names:
            if not (path := Path(given).expanduser()).is_file():
                raise UserError(f"{key}: should be true, false or a weights file, and {path} is no file")
            self.names[given] = FILE_WEIGHTS + file_digest(path)
            self.paths[self.names[given]] = path
        return self.names[given]

    def path(self, name: str) -> Path:
        if name not in self.paths:
            raise UserError(f"this model started from a weights file ({name}); pass it as trial.pretrained=FILE")
        return self.paths[name]


@dataclass(frozen=True)
class CellPlan:
    """One cell's part of the search."""

    shapes: Shapes
    space: Space
    default: Settings
    trials: list[Record]  # in the order that they start. Where trials are sampled, only the default
    extremes: list[Settings]  # recipes that between them need all that any trial may
    ladder: Ladder


@dataclass(frozen=True)
class Plan:
    config: Config
    cohort: Cohort
    recipes: dict[Cell, Settings]  # those that stand in for `config.trial`
    retraining: bool = False
    fitted_epochs: dict[str, int] = field(default_factory=dict)  # by the cell's name
    weight_files: WeightFiles = field(default_factory=WeightFiles)
    known_shapes: dict[Cell, Shapes] = field(default_factory=dict)

    @cached_property
    def sampled(self) -> int | None:
        """The most trials a cell, unless the space is a grid."""
        config = self.config
        if config.trials or Space(config.vary).continuous:
            return config.trials or (MAX_SAMPLED if config.budget else DEFAULT_SAMPLED)
        return None

    @cached_property
    def cells(self) -> dict[Cell, CellPlan]:
        config, cohort = self.config, self.cohort
        each = self.sampled if config.trials else 1 if self.sampled else Space(config.vary).size
        if (count := (each or 1) * len(cohort.cells)) > MAX_TRIALS:
            raise UserError(f"vary: that makes {count:,} trials over all cells; the limit is {MAX_TRIALS:,}")
        found: dict[Cell, dict[Any, Record]] = {}
        for cell in cohort.cells:
            for point in self._points(cell):
                record = self.record(cell, point)
                found.setdefault(record.cell, {}).setdefault(effect_of(record.settings), record)
        cells = {cell: self._cell(cell, list(records.values())) for cell, records in found.items()}
        models = sorted({s.backbone.partition(".")[0] for plan in cells.values() for s in plan.extremes})
        for model in config.weights.keys() - models:
            raise UserError(f"weights.{model}: no trial has that backbone. {suggest(model, models)}")
        return cells

    @property
    def count(self) -> int:
        return sum(self.sampled or len(plan.trials) for plan in self.cells.values())

    @cached_property
    def workloads(self) -> dict[Workload, None]:
        return {plan.shapes.workload(settings): None for plan in self.cells.values() for settings in plan.extremes}

    def footprint(self, cell: Cell, settings: Settings) -> tuple[int, int]:
        """Bytes of a trial's checkpoint, and roughly of its memory at the largest batch."""
        work = self.cells[cell].shapes.workload(settings)
        size = _footprint(Workload(work.settings, work.outputs, work.planes, min(work.fewest, 2), 0, 0))
        copies = 5 if self.sampled or settings.weight_averaging else 4  # weights, Adam's two, the best, the average
        state = copies * size.weights * self.config.repeats * self.cohort.splits.folds
        return state, 2 * size.activations_per_image * work.most + 2 * state

    @cached_property
    def trial_memory(self) -> int:
        return max(self.footprint(cell, s)[1] for cell, plan in self.cells.items() for s in plan.extremes)

    def record(self, cell: Cell, point: Point) -> Record:
        """The trial that a point of this cell's space comes to. A joined network belongs to a wider cell."""
        values = self._base(cell).model_dump() | point.values
        if values["network"] != "unet":
            given = self.config.weights.get(values["backbone"].partition(".")[0], values["pretrained"])
            values["pretrained"] = self.weight_files.name(given) if isinstance(given, str) else given
        cell, values["join"] = self._joined(cell, values["join"]), "none"
        settings = self._shapes(cell).fill_in(Settings(**values))
        if settings.slice_input == "stacked" and not (
            settings.slices or (settings.centre_slices and settings.pad_slices)
        ):
            raise UserError("trial.slice_input: stacked needs trial.slices, or trial.centre_slices with pad_slices")
        if settings.slice_input == "stacked" and settings.by_slice:
            raise UserError("trial.slice_input: stacked makes one image of an exam, so its slices cannot be samples")
        key, objective = trial_key(cell, settings), self.config.objective
        return Record(key=key, cell=cell, settings=settings, objective=objective, choices=point.choices)

    def _base(self, cell: Cell) -> Settings:
        pinned = {} if self.config.base else self.config.per_plane.get(cell.plane, {})
        epochs = {"epochs": self.fitted_epochs[cell.name]} if cell.name in self.fitted_epochs else {}
        return Settings.model_validate(self.recipes.get(cell, self.config.trial).model_dump() | pinned | epochs)

    def space(self, cell: Cell) -> Space:
        config = self.config
        pinned = set((config.base_overrides["per_plane"] if config.base else config.per_plane).get(cell.plane, {}))
        if self.sampled and max(map(sum, self._shapes(cell).counts)) == 1:  # a lone slice is pooled with nothing
            pinned |= {"pooling", "slice_input", "sample", "sections"}
        return Space(config.vary).without(pinned)

    def _points(self, cell: Cell) -> Iterable[Point]:
        space = self.space(cell)
        if self.sampled and "join" in space.names:
            raise UserError("vary.join: changes the cells, so it can be varied in a grid only")
        default = Point(space.locate(self._base(cell)) or {}, {})
        return [default] if self.sampled else [*space.grid(), *[default] * bool(self.config.base)]

    def _cell(self, cell: Cell, trials: list[Record]) -> CellPlan:
        default = self.record(cell, Point({}, {})).settings
        for record in trials:
            record.default = effect_of(record.settings) == effect_of(default)
            record.number = 0 if self.sampled else None
        # The default first; the rest in hash order, so that a budget cuts no end off the grid.
        trials.sort(key=lambda record: (not record.default, record.key))
        extremes, space = [record.settings for record in trials], self.space(cell)
        if self.sampled:
            if (prepared := space.without(FREE)).size > MAX_GRID:
                raise UserError(f"vary: has more than {MAX_GRID:,} combinations of networks and inputs to prepare")
            extremes += [self.record(cell, point).settings for point in prepared.grid()]
        if any(settings.crop_mm for settings in extremes):
            require_spacing(self.cohort.exams, self.cohort.survey, cell.planes)
        ladder = self._ladder(cell, default, extremes, self.sampled or len(trials))
        return CellPlan(self._shapes(cell), space, default, trials, extremes, ladder)

    def _ladder(self, cell: Cell, default: Settings, recipes: list[Settings], trials: int) -> Ladder:
        """No rung lies inside a warm-up, or where trials still share their first stage."""
        config, asha = self.config, self.config.asha
        varied = PACING & set(self.space(cell).names)
        uneven = any(self.sampled or len({getattr(settings, key) for settings in recipes}) > 1 for key in varied)
        given = asha.first_rung or (LATE_RUNG if uneven else FIRST_RUNG)
        first = max(
            int(given) or round(given * default.epochs),
            *(settings.frozen_epochs + 1 for settings in recipes),
            *(math.ceil(s.warmup_steps / self._shapes(cell).steps(s)) for s in recipes if s.warmup_steps),
        )
        stopping = config.scheduler == "asha" and config.protocol != "paper" and trials > 1
        last = max(settings.epochs for settings in recipes) if stopping else 0
        return Ladder.build(first, asha.factor, last, asha.within, growing=bool(self.sampled))

    def _joined(self, cell: Cell, join: str) -> Cell:
        if join == "none":
            return cell
        tasks = self.cohort.tasks if join == "planes_and_tasks" else cell.tasks
        return Cell(tasks=tuple(tasks), planes=tuple(self.cohort.survey), kind=cell.kind)

    def _shapes(self, cell: Cell) -> Shapes:
        if cell not in self.known_shapes:
            self.known_shapes[cell] = Shapes(self.cohort, cell)
        return self.known_shapes[cell]


def make_plan(config: Config, cohort: Cohort, recipes: dict[Cell, Settings] | None = None) -> Plan:
    """`recipes` are exported ones to train again. Raises if any trial could not run."""
    plan = Plan(config, cohort, base_recipes(config, cohort.cells) if config.base else recipes or {}, bool(recipes))
    for file in base_weight_files(config) if config.base else ():
        if Path(file).expanduser().is_file():
            plan.weight_files.name(file)
    for model, given in config.weights.items():
        if isinstance(given, str):
            plan.weight_files.name(given, f"weights.{model}")
    assert plan.trial_memory  # working it out tries every network
    return plan


def effect_of(settings: Settings) -> tuple[Any, ...]:
    """Equal for recipes that train alike."""
    return tuple(settings.model_dump(exclude=settings.idle()).items())


_footprint = cache(footprint)

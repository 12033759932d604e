"""From a config and its data to the list of trials, each checked and with its inputs cached."""

import itertools
import statistics
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from search.config.schema import Config
from search.study import Study
from search.tuning.ladder import Ladder
from trainables.data.cache import store_targets, store_view
from trainables.data.survey import require_spacing
from trainables.errors import UserError
from trainables.files import file_digest
from trainables.models.backbones import store_weights
from trainables.probe import probe
from trainables.settings import Cell, Framing, Settings, TrialSpec, trial_key

MAX_TRIALS = 20_000
MAX_AUTOMATIC_SIZE = 256
SLICES_A_STEP = 16  # MRNet's thinnest exams have 17, so there a step is one exam, as in the papers
FILE_WEIGHTS = "sha256:"  # stands for a weights file in keys and exports, where its path must not appear


@dataclass(frozen=True)
class Plan:
    config: Config
    study: Study
    defaults: dict[Cell, Settings]  # the fixed settings, with the default of each varied one
    trials: dict[Cell, list[Settings]]  # in the order that they start
    ladders: dict[Cell, Ladder]
    weight_files: dict[str, Path]
    trial_memory: int  # bytes, roughly, at the largest batch
    checkpoint_size: int  # bytes of the largest trial
    retraining: bool

    @property
    def count(self) -> int:
        return sum(map(len, self.trials.values()))

    @property
    def full_epochs(self) -> int:
        return sum(settings.epochs for trials in self.trials.values() for settings in trials)


def make_plan(config: Config, study: Study, recipes: dict[Cell, Settings] | None = None) -> Plan:
    """`recipes` gives cells settings of their own, in place of `config.trial`."""
    grid = [dict(zip(config.vary, values, strict=True)) for values in itertools.product(*config.vary.values())]
    if (count := len(grid) * len(study.cells)) > MAX_TRIALS:
        raise UserError(f"vary: that makes {count:,} trials over all cells; the limit is {MAX_TRIALS:,}")
    files: dict[str, Path] = {}
    name_of = cache(_weights_name)
    defaults, trials, ladders = {}, {}, {}
    memory = checkpoint = 0
    for cell in study.cells:
        shapes = _Shapes(study, cell)
        base = recipes[cell] if recipes else config.trial
        resolved = []
        for varied in [{}, *grid]:
            values = base.model_dump() | varied | config.per_plane.get(cell.plane, {})
            if isinstance(values["pretrained"], str):
                path = Path(values["pretrained"]).expanduser()
                values["pretrained"] = name_of(path)
                files[values["pretrained"]] = path
            resolved.append(shapes.fill_in(Settings(**values)))
        if any(settings.crop_mm for settings in resolved):
            require_spacing(study.exams, study.survey, cell.planes)
        default = defaults[cell] = resolved[0]
        # The default first; the rest in hash order, so that a budget cuts no end off the grid.
        trials[cell] = sorted(set(resolved[1:]), key=lambda s: (s != default, trial_key(cell, s)))
        ladders[cell] = _ladder(config, default, trials[cell])
        for settings in trials[cell]:
            fewest, most = shapes.batch_slices(settings)
            cropping = settings.augment_p > 0
            size = _probe(settings.backbone, settings.image_size, cropping, min(fewest, 2))
            state = 4 * size.weights * config.repeats * study.splits.folds  # weights, Adam's two, the best
            memory = max(memory, 2 * size.activations_per_slice * most + 2 * state)
            checkpoint = max(checkpoint, state)
    return Plan(config, study, defaults, trials, ladders, files, memory, checkpoint, retraining=recipes is not None)


def prepare(plan: Plan) -> list[TrialSpec]:
    """Put every trial's weights, images and labels in the cache."""
    config, study = plan.config, plan.study

    @cache
    def weights(backbone: str, image_size: int, pretrained: bool | str) -> str | None:
        return store_weights(backbone, image_size, plan.weight_files.get(str(pretrained))) if pretrained else None

    @cache
    def view(plane: str, framing: Framing) -> str:
        return store_view(study.exams, study.survey, plane, framing)

    targets = {cell: store_targets(study.exams.labels(cell.tasks), study.splits.fold) for cell in study.cells}
    return [
        TrialSpec(
            cell=cell,
            settings=settings,
            seed=config.seed,
            repeats=config.repeats,
            objective=config.objective,
            weights=weights(settings.backbone, settings.image_size, settings.pretrained),
            views=tuple(view(plane, settings.framing()) for plane in cell.planes),
            targets=targets[cell],
        )
        for cell, trials in plan.trials.items()
        for settings in trials
    ]


class _Shapes:
    """The sizes of a cell's exams, test exams aside."""

    def __init__(self, study: Study, cell: Cell) -> None:
        planes = [study.development(plane) for plane in cell.planes]
        self.planes = len(planes)
        self.size = statistics.median_low(max(facts.shape[1:]) for stacks in planes for facts in stacks)
        self.counts = sorted(sum(facts.shape[0] for facts in exam) for exam in zip(*planes, strict=True))

    def _slices(self, settings: Settings, position: int) -> int:
        """Of the exam at this position, from thinnest to thickest, once prepared."""
        if settings.slices:
            return settings.slices * self.planes
        return min(self.counts[position], self.planes * (settings.centre_slices or self.counts[position]))

    def fill_in(self, settings: Settings) -> Settings:
        automatic = {
            "image_size": min(max(round(self.size * settings.centre_crop), 16), MAX_AUTOMATIC_SIZE),
            "batch_size": max(1, SLICES_A_STEP // self._slices(settings, len(self.counts) // 2)),
        }
        return settings.model_copy(update={k: v for k, v in automatic.items() if getattr(settings, k) is None})

    def batch_slices(self, settings: Settings) -> tuple[int, int]:
        """The fewest and the most slices in a batch."""
        exams = settings.batch_size or 1
        return self._slices(settings, 0) * exams, self._slices(settings, -1) * exams


_probe = cache(probe)


def _weights_name(path: Path) -> str:
    if str(path).startswith(FILE_WEIGHTS):
        raise UserError(f"this model started from a weights file ({path}); pass it as trial.pretrained=FILE")
    if not path.is_file():
        raise UserError(f"trial.pretrained: should be true, false or a weights file, and {path} is no file")
    return FILE_WEIGHTS + file_digest(path)


def _ladder(config: Config, default: Settings, trials: list[Settings]) -> Ladder:
    stopping = config.scheduler == "asha" and config.protocol != "paper" and len(trials) > 1
    first = config.asha.first_rung or max(1, round(0.15 * default.epochs))
    return Ladder.build(first, config.asha.factor, max(s.epochs for s in trials) if stopping else 0)

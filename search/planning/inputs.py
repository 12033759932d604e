"""Put what trials read in the cache: weights, images and targets."""

from functools import cache

from kneetune.data.framing import Framing
from kneetune.data.views import store_targets, store_view
from kneetune.errors import UserError, raise_if_any
from kneetune.runs.record import Record
from kneetune.runs.storage import Storage
from kneetune.search.planning.plan import Plan
from kneetune.trainables.cell import Cell
from kneetune.trainables.models.backbones import store_weights
from kneetune.trainables.settings import Settings
from kneetune.trainables.spec import TrialSpec, trial_key


class Inputs:
    """The cache entries that a plan's trials read. With `storage`, each is also put there for the other nodes."""

    def __init__(self, plan: Plan, storage: Storage | None = None) -> None:
        self.plan = plan
        self.cohort = plan.cohort
        self.storage = storage
        self.entries: set[str] = set()
        # Naming an entry takes a pass over the exams, so each name is worked out once.
        self._weights = cache(self._store_weights)
        self._view = cache(self._store_view)
        self._masks = cache(self.cohort.store_masks)
        self._targets = cache(self._store_targets)

    def prepare(self) -> None:
        """Store all that any trial may need. Weights come first, and every one that cannot be had is named."""
        raise_if_any(list(self.missing_weights().values()))
        for cell, settings in self._recipes():
            self._spec(trial_key(cell, settings), cell, settings, self._starting_weights(cell, settings))

    def missing_weights(self) -> dict[str, str]:
        """Store the starting weights. Return why those that cannot be had cannot, by their backbone."""
        problems = {}
        for cell, settings in self._recipes():
            if settings.backbone not in problems:
                try:
                    self._starting_weights(cell, settings)
                except UserError as error:
                    problems[settings.backbone] = str(error)
        return problems

    def spec(self, record: Record) -> TrialSpec:
        """Return all that a worker needs for a trial. One that has a checkpoint needs no starting weights."""
        weights = None if record.checkpoint else self._starting_weights(record.cell, record.settings)
        return self._spec(record.key, record.cell, record.settings, weights, record.refit)

    def _recipes(self) -> list[tuple[Cell, Settings]]:
        return [(cell, settings) for cell, part in self.plan.cells.items() for settings in part.extremes]

    def _spec(self, key: str, cell: Cell, settings: Settings, weights: str | None, refit: int = 0) -> TrialSpec:
        config, framing = self.plan.config, settings.framing()
        spec = TrialSpec(
            key=key,
            cell=cell,
            settings=settings,
            seed=config.seed,
            repeats=config.repeats,
            objective=self.plan.objective(cell),
            weights=weights,
            views=tuple(self._view(plane, framing) for plane in cell.planes),
            targets=self._targets(cell),
            task_targets=self.cohort.targets,
            masks=self._masks(cell, framing),
            rungs=self.plan.cells[cell].ladder.pauses if cell in self.plan.cells else (),
            refit=refit,
            measures_error=self.plan.members > 1 or self.plan.refits > 0 or self.plan.has_portfolio,
        )
        for entry in set(spec.entries) - self.entries:
            if self.storage:
                self.storage.publish(entry)
            self.entries.add(entry)
        return spec

    def _starting_weights(self, cell: Cell, settings: Settings) -> str | None:
        if not (settings.applies("pretrained") and settings.pretrained):
            return None
        channels = settings.channels(len(cell.planes))
        return self._weights(settings.backbone, settings.image_size, channels, settings.pretrained)

    def _store_weights(self, backbone: str, image_size: int, channels: int, pretrained: bool | str) -> str:
        file = None if pretrained is True else self.plan.weight_files.path(str(pretrained))
        return store_weights(backbone, image_size, channels, file)

    def _store_view(self, plane: str, framing: Framing) -> str:
        return store_view(self.cohort.exams, self.cohort.survey[plane], plane, framing)

    def _store_targets(self, cell: Cell) -> str:
        return store_targets(self.cohort.trial_labels(cell), self.cohort.splits.fold)

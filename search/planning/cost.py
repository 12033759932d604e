"""What a plan will cost in time."""

import math
import statistics
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache

from kneetune.runs.record import Record
from kneetune.search.planning.plan import Plan
from kneetune.search.scheduling.reruns import LEADERS
from kneetune.trainables.augment import CROP, CROPPING
from kneetune.trainables.cell import Cell
from kneetune.trainables.probe import Pace, Workload
from kneetune.trainables.settings import Settings

MANY = 30  # trials that stand for an open-ended search in an estimate
BESIDE_STEPS = 1.05  # times the timed steps: an epoch also prepares its batches, averages its weights and is scored
LOADING_SECONDS = 1.5  # to build a kept network and read its weights
REMEMBERED = 9  # epochs, whose real times correct the estimates


def timed_workloads(workloads: Iterable[Workload]) -> list[Workload]:
    """Return those of the workloads to time: one for each network and image size, at its largest batch."""
    largest_last = sorted(workloads, key=lambda workload: workload.most)
    return list({workload.timed_settings: workload for workload in largest_last}.values())


@dataclass(frozen=True)
class Clock:
    """A clock estimates times, from a few timed steps of each network on one worker."""

    plan: Plan
    paces: dict[Settings, Pace]  # by `Workload.timed_settings`
    slots: int  # trials at once
    sharers: int = 1  # trials on one GPU. They take turns on it, so each is that many times slower

    def epoch(self, cell: Cell, settings: Settings, refit: bool = False) -> float:
        """Estimate the mean seconds of a trial's epochs."""
        shapes, pace = self.plan.cells[cell].shapes, self._pace(cell, settings)
        trained, scored = sum(shapes.training), shapes.tuning
        if refit:
            trained, scored = trained + scored, 0
        backward = max(0, pace.train - pace.infer) * _share_of_backward_pass(settings)
        training = trained * _share_of_pixels(settings) * (pace.infer + backward)
        return BESIDE_STEPS * (training + scored * _passes(settings) * pace.infer) * self._images(cell, settings)

    def scoring(self, cell: Cell, settings: Settings) -> float:
        """Estimate the seconds that one worker takes to score a trial's weights, once training is over."""
        shapes, cohort = self.plan.cells[cell].shapes, self.plan.cohort
        exams = cohort.exams_scored(shapes.tuning, shapes.test * cohort.splits.folds)
        an_exam = _passes(settings) * self._pace(cell, settings).predict * self._images(cell, settings)
        return LOADING_SECONDS + exams * an_exam

    def trial(self, cell: Cell, settings: Settings, refit: bool = False) -> float:
        """Estimate the seconds of a whole trial, with its scoring."""
        return self.epoch(cell, settings, refit) * settings.epochs + self.scoring(cell, settings)

    def search(self) -> float:
        """Estimate the seconds from the start of training to its end."""
        work = 0.0  # seconds of all workers together
        longest_trial = 0.0
        for cell, part in self.plan.cells.items():
            recipes = part.extremes if self.plan.sampled else [record.settings for record in part.trials]
            mean_epoch = statistics.mean(self.epoch(cell, settings) for settings in recipes)
            work += mean_epoch * planned_epochs(self.plan, cell)
            longest_trial = max(longest_trial, self.trial(cell, part.default))
        return min(max(work / self.slots, longest_trial), self.plan.config.budget or math.inf)

    def _images(self, cell: Cell, settings: Settings) -> float:
        """Return how many images' time an exam takes, with its repeats and the turns of the card's other trials."""
        return self.plan.cells[cell].shapes.amounts(settings).images_an_exam * self.plan.config.repeats * self.sharers

    def _pace(self, cell: Cell, settings: Settings) -> Pace:
        """Return the seconds an image. An image size that was not timed is scaled from the nearest one that was."""
        wanted = self.plan.cells[cell].shapes.workload(settings).timed_settings
        if wanted in self.paces:
            return self.paces[wanted]
        alike = [timed for timed in self.paces if timed.network_name() == wanted.network_name()]
        slowest = max(self.paces, key=lambda timed: self.paces[timed].train)
        pixels = {timed: ((wanted.image_size or 1) / (timed.image_size or 1)) ** 2 for timed in alike or [slowest]}
        nearest = min(pixels, key=lambda timed: abs(math.log(pixels[timed])))
        return self.paces[nearest].times(pixels[nearest])


@dataclass
class Forecast:
    """A forecast is a clock's estimates, corrected by the epochs that have been trained so far."""

    clock: Clock
    _ratios: dict[object, deque[float]] = field(default_factory=lambda: defaultdict(lambda: deque(maxlen=REMEMBERED)))

    def __post_init__(self) -> None:
        self._epoch = cache(self.clock.epoch)
        self._scoring = cache(self.clock.scoring)

    @property
    def slots(self) -> int:
        return self.clock.slots

    def observe(self, record: Record, seconds: float) -> None:
        ratio = seconds / self._epoch(record.cell, record.settings, bool(record.refit))
        self._ratios[record.settings.network_name()].append(ratio)
        self._ratios[None].append(ratio)

    def epoch_of(self, record: Record) -> float:
        return self._epoch(record.cell, record.settings, bool(record.refit)) * self._correction(record)

    def scoring_of(self, record: Record) -> float:
        return self._scoring(record.cell, record.settings) * self._correction(record)

    def seconds_of(self, record: Record) -> float:
        """Estimate the seconds that a whole trial and its scoring add to the run."""
        return self.epoch_of(record) * record.settings.epochs + self.scoring_of(record) / self.slots

    def _correction(self, record: Record) -> float:
        """Return how much longer than estimated this network's epochs have taken, or else those of any network."""
        return statistics.median(self._ratios[record.settings.network_name()] or self._ratios[None] or [1])


def _passes(settings: Settings) -> int:
    return 2 if settings.flip_average else 1


def _share_of_backward_pass(settings: Settings) -> float:
    """Return how much of a whole backward pass a trial's mean step takes, given what is frozen and for how long."""
    first_trained_block = int(settings.depth[1])  # from 1 for "B1-B5" to 5 for "B5", the head
    share_of_blocks = (5 - first_trained_block) / 4
    share_of_epochs = 1 - settings.frozen_epochs / settings.epochs
    return share_of_blocks * share_of_epochs


def _share_of_pixels(settings: Settings) -> float:
    """Return how much of its area the mean training image keeps, as augmentation crops some."""
    if settings.augmentation not in CROPPING:
        return 1
    return 1 - settings.augment_p * (1 - CROP**2)


def planned_epochs(plan: Plan, cell: Cell) -> int:
    """Estimate how many epochs a cell will train, after stopping and sharing."""
    part = plan.cells[cell]
    stand_in = part.trials[0].model_copy(update={"default": False})
    unsampled = [stand_in for _ in range(trial_count(plan, cell) - len(part.trials))]
    reruns = (plan.config.reruns or 0) * rerun_configs(plan, cell)  # those that only fill a budget are left out
    return part.ladder.epochs_left([*part.trials, *unsampled]) + (reruns + plan.refits) * part.default.epochs


def rerun_configs(plan: Plan, cell: Cell) -> int:
    """Count the configs of a cell that may be trained again under other seeds."""
    trials = trial_count(plan, cell)
    return min(trials, LEADERS + 1) if trials > 1 else 0


def trial_count(plan: Plan, cell: Cell) -> int:
    """Estimate how many configs a cell will try."""
    if plan.sampled and plan.explores:
        return plan.config.trials or MANY
    return len(plan.cells[cell].trials)

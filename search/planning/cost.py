"""What a plan will cost in time and disk, and how it is fitted to a budget."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from kneetune.runs.record import Record
from kneetune.search.planning.plan import Plan
from kneetune.search.scheduling.dispatcher import KEPT, SETTLINGS
from kneetune.search.scheduling.ladder import FIRST_SAMPLED
from kneetune.search.scheduling.reruns import LEADERS
from kneetune.trainables.augment import CROP, CROPPING
from kneetune.trainables.cell import Cell
from kneetune.trainables.probe import Pace, Workload
from kneetune.trainables.settings import Settings

# Where epochs are fitted to a budget, a cell's default config may take these shares at most. They leave room for the
# first sampled trials. Further ones are worth less than longer ones, as a small tuning split cannot rank them.
DEFAULT_SHARE = 0.25  # of the cell's worker time,
DEFAULT_SHARE_OF_BUDGET = 0.5  # and of the budget itself, however many workers there are
# A search among trials that are too short loses to one longer training. So to reach this length, the default configs
# may together take most of the budget.
USEFUL_EPOCHS = 10
MOST_OF_BUDGET = 0.8
FEWEST_EPOCHS = 4
# A sampled trial may take the larger of these:
LARGEST_SHARE = 0.25  # this share of its cell's worker time,
LARGEST_MULTIPLE = 1.5  # or this multiple of the default config's time
MANY = 30  # trials that stand for an open-ended search in an estimate
WEIGHTS_SHARE = 1 / 4  # of a checkpoint's bytes: the rest is the current weights, and Adam's two moments


def timed_workloads(plan: Plan) -> list[Workload]:
    """Return the workloads to time: one for each network and image size, at its largest batch."""
    largest_last = sorted(plan.workloads, key=lambda workload: workload.most)
    return list({workload.timed_settings: workload for workload in largest_last}.values())


@dataclass(frozen=True)
class Clock:
    """A clock estimates times, from a few timed steps of each network on one worker."""

    plan: Plan
    paces: dict[Settings, Pace]  # by `Workload.timed_settings`
    slots: int  # trials at once
    sharers: int = 1  # trials on one GPU. They take turns on it, so each is that many times slower

    def epoch(self, cell: Cell, settings: Settings) -> float:
        """Estimate the mean seconds of a trial's epochs."""
        shapes = self.plan.cells[cell].shapes
        slowest = max(self.paces.values(), key=lambda pace: pace.train)
        pace = self.paces.get(shapes.workload(settings).timed_settings, slowest)  # seconds an image

        backward = max(0, pace.train - pace.infer) * _share_of_backward_pass(settings)
        training = sum(shapes.training) * _share_of_pixels(settings) * (pace.infer + backward)
        tuning_passes = 2 if settings.flip_average else 1
        tuning = shapes.tuning * pace.infer * tuning_passes
        alone = (training + tuning) * shapes.amounts(settings).images_an_exam * self.plan.config.repeats
        return alone * self.sharers

    def search(self) -> float:
        """Estimate the seconds from the start of training to its end."""
        work = 0.0  # seconds of all workers together
        longest_trial = 0.0
        for cell, part in self.plan.cells.items():
            recipes = part.extremes if self.plan.sampled else [record.settings for record in part.trials]
            mean_epoch = statistics.mean(self.epoch(cell, settings) for settings in recipes)
            work += mean_epoch * planned_epochs(self.plan, cell)
            longest_trial = max(longest_trial, self._trial(cell, part.default))
        return min(max(work / self.slots, longest_trial), self._budget)

    def fitted_epochs(self) -> dict[str, int]:
        """Return, by cell, as many epochs as leave time for a search, and at most the space's own."""
        seconds = min(DEFAULT_SHARE * self._cell_seconds, DEFAULT_SHARE_OF_BUDGET * self._budget)
        most_seconds = MOST_OF_BUDGET * self._budget / math.ceil(len(self.plan.cells) / self.slots)
        fitted = {}
        for cell, part in self.plan.cells.items():
            epoch = self.epoch(cell, part.default)
            affordable = int(max(seconds / epoch, min(USEFUL_EPOCHS, most_seconds / epoch)))
            fitted[cell.name] = min(max(affordable, FEWEST_EPOCHS), part.default.epochs)
        return fitted

    def fits(self, record: Record, others: Sequence[Record], seconds_left: float) -> bool:
        """Tell whether a sampled trial could finish in time, and leave room for others."""
        correction = self._correction(others)
        own = correction * self._trial(record.cell, record.settings)
        default = correction * self._trial(record.cell, self.plan.cells[record.cell].default)
        allowed = max(LARGEST_SHARE * self._cell_seconds, LARGEST_MULTIPLE * default)
        return own <= min(seconds_left, allowed)

    def _trial(self, cell: Cell, settings: Settings) -> float:
        return self.epoch(cell, settings) * settings.epochs

    def _correction(self, records: Sequence[Record]) -> float:
        """Return how much longer than estimated these trials' epochs have really taken."""
        trained = [record for record in records if record.scored_epochs]
        ratios = [record.epochs[-1].seconds / self.epoch(record.cell, record.settings) for record in trained]
        return statistics.median(ratios) if ratios else 1

    @property
    def _budget(self) -> float:
        return self.plan.config.budget or math.inf

    @property
    def _cell_seconds(self) -> float:
        """One cell's share of all the workers' time."""
        return self._budget * self.slots / len(self.plan.cells)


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
    unsampled = [stand_in for _ in range(_trial_count(plan, cell) - len(part.trials))]
    reruns = (plan.config.reruns or 0) * _rerun_configs(plan, cell)  # those that only fill a budget are left out
    return part.ladder.epochs_left([*part.trials, *unsampled]) + reruns * part.default.epochs


@dataclass(frozen=True)
class Disk:
    """The bytes that a plan's checkpoints take."""

    fixed: int  # the kept and exported weights, and the checkpoints of the running trials
    paused: list[int]  # the paused trials of each cell that is under way, at their peak; the largest first

    @classmethod
    def of(cls, plan: Plan, slots: int) -> "Disk":
        kept = 0.0
        paused = []
        largest = 0
        for cell, part in plan.cells.items():
            checkpoint = max(plan.footprint(cell, settings).checkpoint for settings in part.extremes)
            kept += checkpoint * WEIGHTS_SHARE * _kept_weights(plan, cell)
            paused.append(checkpoint * _paused_trials(plan, cell, slots))
            largest = max(largest, checkpoint)
        running = 2 * slots * largest  # a trial's old checkpoint goes only once its new one is committed
        return cls(int(kept + running), sorted(paused, reverse=True))

    def peak(self, open_cells: int | None = None) -> int:
        """Return the most bytes in use with so many cells under way at once; by default all."""
        return self.fixed + sum(self.paused[:open_cells])

    def open_cells(self, room: float) -> int:
        """Return how many cells may be under way at once in so many bytes: 0 if not even one fits."""
        return sum(self.peak(cells) <= room for cells in range(1, len(self.paused) + 1))


def _kept_weights(plan: Plan, cell: Cell) -> int:
    """Count the copies of weights that a cell ends with: its leaders', its default's and the exported one."""
    trials = _trial_count(plan, cell) + plan.reruns * _rerun_configs(plan, cell)
    kept = trials if plan.config.compare else min(trials, KEPT + 1)
    return kept + 1


def _paused_trials(plan: Plan, cell: Cell, slots: int) -> int:
    """Estimate the most checkpoints that a cell holds for trials that wait."""
    part = plan.cells[cell]
    trials = _trial_count(plan, cell)
    paused = trials // SETTLINGS  # a large cell is not judged after every leg
    if part.ladder.rungs:
        # Sampled trials are judged as they arrive, so only those of the start and those in flight wait.
        arriving = min(trials, FIRST_SAMPLED + slots) if plan.sampled else trials
        paused += part.ladder.places(0, arriving)
    if any(settings.frozen_epochs for settings in part.extremes):
        paused += 1  # a shared first stage
    return paused


def _rerun_configs(plan: Plan, cell: Cell) -> int:
    trials = _trial_count(plan, cell)
    return min(trials, LEADERS + 1) if trials > 1 else 0


def _trial_count(plan: Plan, cell: Cell) -> int:
    if plan.sampled:
        return plan.config.trials or MANY
    return len(plan.cells[cell].trials)

"""What a plan will cost in time and disk, and how it is fitted to a budget."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from kneetune.runs.record import Record
from kneetune.search.planning.plan import Plan
from kneetune.search.scheduling.dispatcher import KEPT, SETTLINGS
from kneetune.search.scheduling.ladder import FIRST_SAMPLED
from kneetune.trainables.augment import CROP, CROPPING
from kneetune.trainables.probe import Pace, Workload
from kneetune.trainables.settings import Cell, Settings

DEFAULT_SHARE = 0.1  # of a cell's worker time that its default config may take, where epochs are fitted
LARGEST_SHARE = 0.25  # and that any sampled trial may
FEWEST_EPOCHS = 4
MANY = 30  # trials that stand for an open-ended search in an estimate


def timed_workloads(plan: Plan) -> list[Workload]:
    """One for each network and image size, at its largest batch."""
    by_size = sorted(plan.workloads, key=lambda work: work.most)
    return list({work.network: work for work in by_size}.values())


@dataclass(frozen=True)
class Clock:
    """Times, from a few timed steps of each network on one worker."""

    plan: Plan
    paces: dict[Settings, Pace]  # by `Workload.network`
    slots: int

    def epoch(self, cell: Cell, settings: Settings) -> float:
        """The mean seconds of a trial's epochs."""
        shapes = self.plan.cells[cell].shapes
        pace = self.paces.get(shapes.workload(settings).network) or max(self.paces.values(), key=lambda p: p.train)
        trained = (5 - int(settings.depth[1])) / 4 * (1 - settings.frozen_epochs / settings.epochs)
        area = 1 - settings.augment_p * (settings.augmentation in CROPPING) * (1 - CROP**2)
        train = sum(shapes.training) * area * (pace.infer + trained * max(0, pace.train - pace.infer))
        exams = train + shapes.tuning * pace.infer * (1 + settings.flip_average)
        return exams * shapes.amounts(settings).images_an_exam * self.plan.config.repeats

    def search(self) -> float:
        """Seconds of training, on all workers together."""
        work, longest = 0.0, 0.0
        for cell, part in self.plan.cells.items():
            recipes = part.extremes if self.plan.sampled else [record.settings for record in part.trials]
            epochs = [self.epoch(cell, settings) for settings in recipes]
            work += statistics.mean(epochs) * planned_epochs(self.plan, cell)
            longest = max(longest, self.epoch(cell, part.default) * part.default.epochs)
        return min(max(work / self.slots, longest), self.plan.config.budget or math.inf)

    def fitted_epochs(self) -> dict[str, int]:
        """As many as leave time for a search, and at most the space's own."""
        fitted = {}
        for cell, part in self.plan.cells.items():
            seconds = min(DEFAULT_SHARE * self._cell_seconds(), (self.plan.config.budget or math.inf) / 3)
            fitted[cell.name] = min(
                max(int(seconds / self.epoch(cell, part.default)), FEWEST_EPOCHS), part.default.epochs
            )
        return fitted

    def fits(self, record: Record, others: Sequence[Record], seconds_left: float) -> bool:
        """Whether a sampled trial could finish in time, and leave room for others."""
        ratios = [r.epochs[-1].seconds / self.epoch(r.cell, r.settings) for r in others if r.scored_epochs]
        correction = statistics.median(ratios or [1])
        default = self.plan.cells[record.cell].default
        own, usual = (correction * self.epoch(record.cell, s) * s.epochs for s in (record.settings, default))
        return own <= min(seconds_left, max(LARGEST_SHARE * self._cell_seconds(), 1.5 * usual))

    def _cell_seconds(self) -> float:
        return (self.plan.config.budget or math.inf) * self.slots / len(self.plan.cells)


def planned_epochs(plan: Plan, cell: Cell) -> int:
    """About how many the cell will train, after stopping and sharing."""
    part = plan.cells[cell]
    rival = part.trials[0].model_copy(update={"default": False})
    return part.ladder.epochs_left([*part.trials, *[rival] * (_trials(plan, cell) - len(part.trials))])


@dataclass(frozen=True)
class Disk:
    """Bytes of checkpoints."""

    fixed: int  # the kept and exported weights, and checkpoints in transit
    paused: list[int]  # for each cell that is under way, at its peak; the largest first

    @classmethod
    def of(cls, plan: Plan, slots: int) -> "Disk":
        fixed, paused, largest = 0.0, [], 0
        for cell, part in plan.cells.items():
            state, trials = max(plan.footprint(cell, settings)[0] for settings in part.extremes), _trials(plan, cell)
            # Sampled trials are judged as they arrive, so only those of the start and those in flight wait.
            waiting = part.ladder.places(0, min(trials, FIRST_SAMPLED + slots) if plan.sampled else trials)
            waiting = waiting * bool(part.ladder.rungs) + trials // SETTLINGS
            paused.append(state * (waiting + any(settings.frozen_epochs for settings in part.extremes)))
            fixed += state * ((trials if plan.config.compare else min(trials, KEPT + 1)) + 1) / 4
            largest = max(largest, state)
        return cls(int(fixed + 2 * slots * largest), sorted(paused, reverse=True))

    def peak(self, open_cells: int | None = None) -> int:
        return self.fixed + sum(self.paused[:open_cells])

    def open_cells(self, room: int) -> int:
        """How many cells may be under way at once; 0 if not even one fits."""
        return sum(self.peak(cells + 1) <= room for cells in range(len(self.paused)))


def _trials(plan: Plan, cell: Cell) -> int:
    return (plan.config.trials or MANY) if plan.sampled else len(plan.cells[cell].trials)

"""The disk that a plan's checkpoints will take."""

from dataclasses import dataclass

from kneetune.search.planning.cost import rerun_configs, trial_count
from kneetune.search.planning.plan import Plan
from kneetune.search.scheduling.dispatcher import KEPT, SETTLINGS
from kneetune.search.scheduling.ladder import FIRST_SAMPLED
from kneetune.trainables.cell import Cell

WEIGHTS_SHARE = 1 / 4  # of a checkpoint's bytes: the rest is the current weights, and Adam's two moments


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
    """Count the copies of weights that a cell ends with: its leaders', default's, refits' and exported ones."""
    trials = trial_count(plan, cell) + plan.reruns * rerun_configs(plan, cell)
    kept = trials if plan.config.compare else min(trials, max(KEPT, plan.members) + 1)
    return kept + plan.refits + plan.members


def _paused_trials(plan: Plan, cell: Cell, slots: int) -> int:
    """Estimate the most checkpoints that a cell holds for trials that wait."""
    part = plan.cells[cell]
    trials = trial_count(plan, cell)
    paused = trials // SETTLINGS  # a large cell is not judged after every leg
    if part.ladder.scouting:  # all may wait for the scouts
        paused += trials
    elif part.ladder.rungs:
        # Sampled trials are judged as they arrive, so only those of the start and those in flight wait.
        arriving = min(trials, FIRST_SAMPLED + slots) if plan.sampled else trials
        paused += part.ladder.places(0, arriving)
    if any(settings.frozen_epochs for settings in part.extremes):
        paused += 1  # a shared first stage
    return paused

"""Which trial runs next, when it pauses, and what is written down. Free of Ray.

A trial runs in legs: from its last checkpoint to its next rung, the end of a shared stage, its own end, or the
end of the budget. A promotion and a restart are therefore the same thing: a new leg.
"""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kneetune.files import file_digest
from kneetune.runs.checkpoints import Checkpoint
from kneetune.runs.folder import RunFolder
from kneetune.runs.record import Record, ranked
from kneetune.runs.tables import write_trial_tables
from kneetune.search.scheduling.ladder import Ladder
from kneetune.trainables.results import WEIGHTS, EpochResult, long_rows
from kneetune.trainables.settings import Cell, Settings, TrialSpec

KEPT = 3  # the weights of this many leaders a cell are kept, and its default's
RETRIES = 3
SWITCH_SECONDS = 5  # a pause and a new start must save more than this
SETTLINGS = 100  # a larger cell is judged once in so many of its trials' legs, so that a leg's cost does not grow
VIEW_SECONDS, VIEW_SHARE = 5, 0.02  # the views are rewritten this often, unless that takes more of the time

Proposer = Callable[[Sequence[Record], float], list[Record]]  # a cell's trials, the seconds left -> new trials


@dataclass(frozen=True)
class Leg:
    spec: TrialSpec
    checkpoint: Checkpoint | None
    name: str  # for people


@dataclass(frozen=True)
class Course:
    """What there is to run."""

    trials: Sequence[Record]
    ladders: dict[Cell, Ladder]
    spec_of: Callable[[Record], TrialSpec]
    proposers: Mapping[Cell, Proposer] = field(default_factory=dict)  # where trials are sampled
    deadline: float = math.inf  # on the monotonic clock
    open_cells: int | None = None  # the most that may be under way at once, to bound the disk
    views: Sequence[Callable[[Sequence[Record]], None]] = ()  # besides the tables


class Dispatcher:
    def __init__(self, folder: RunFolder, course: Course) -> None:
        self.folder, self.course, self.ladders, self.deadline = folder, course, course.ladders, course.deadline
        self.proposers = dict(course.proposers)  # a cell leaves once it has no more to propose
        self.records = {record.key: record for record in folder.records()}  # may exceed today's grid
        self.cells: dict[Cell, list[Record]] = defaultdict(list)
        self.unsaved: dict[str, list[EpochResult]] = {}  # of each running trial
        self.ready: dict[Cell, list[Record]] = {}
        self.losses: Counter[tuple[str, int]] = Counter()
        self.unsettled: Counter[Cell] = Counter()  # legs that have ended since its last verdicts
        self.urgent: Record | None = None  # the waiting trial that a running one has made way for
        self.views_due = -math.inf
        sampled = [r for r in self.records.values() if r.cell in self.proposers and not r.default]
        for key, planned in {r.key: r for r in [*course.trials, *sorted(sampled, key=lambda r: r.number or 0)]}.items():
            record = self.records.setdefault(key, planned.model_copy())
            record.default, record.choices = planned.default, planned.choices
            if record.status == "failed":  # a new start is a new chance: the cause may have been mended
                record.status, record.error = record.resting, None
            folder.tidy(record)
            self.cells[record.cell].append(record)
        for cell in self.cells:
            self._settle(cell)

    @property
    def finished(self) -> bool:
        return not self.unsaved and self._next() is None

    def start_leg(self) -> Leg | None:
        """The next piece of work, if any can start now."""
        record = self._next()
        if record is None:
            return None
        spec, checkpoint = self.course.spec_of(record), self.folder.checkpoint(record)
        self.ready[record.cell].remove(record)
        self.urgent = None
        if not record.epochs:
            self.folder.save(record)
        record.status, self.unsaved[record.key] = "running", []
        self.write_views()
        return Leg(
            spec, self.folder.for_worker(record) if checkpoint else None, record.name(self.folder.description.varied)
        )

    def report(self, key: str, result: EpochResult) -> bool:
        """Note an epoch. Returns whether the leg goes on; if not, a `commit` must follow."""
        record, epoch = self.records[key], result.figures.epoch
        self.unsaved[key].append(result)
        if result.figures.diverged or epoch in (record.settings.epochs, record.settings.frozen_epochs):
            return False
        if self.ladders[record.cell].holds(record, epoch) or time.monotonic() > self.deadline:
            return False
        if self.deadline < math.inf:
            return not any(map(self._untouched, self._open_cells()))
        return not self._makes_way(record)

    def commit(self, key: str, checkpoint: Path) -> None:
        """Make the reported epochs safe. A crash at any point leaves the previous record whole."""
        record, results = self.records[key], self.unsaved[key]
        if not results:
            return
        last = results[-1]
        fold = self.folder.exams["fold"].to_numpy()[last.rows]
        tables = [
            self.folder.output_rows(key, r.figures.epoch, long_rows(r.rows, fold, r.names, r.outputs)) for r in results
        ]
        self.folder.add_tuning_outputs(record, tables)
        epoch, diverged = last.figures.epoch, last.figures.diverged
        record.checkpoint = None if diverged else self.folder.adopt_checkpoint(record, checkpoint, epoch)
        record.checksums = {} if diverged else {file.name: file_digest(file) for file in checkpoint.iterdir()}
        record.weights_id = record.checksums.get(WEIGHTS)
        record.epochs = [*record.epochs, *(result.figures for result in results)]
        record.threads, record.device = last.threads, last.device
        if diverged or epoch == record.settings.epochs:
            record.status = "diverged" if diverged else "finished"
        self.unsaved[key] = []
        self.folder.save(record.model_copy(update={"status": "paused"}) if record.live else record)

    def end_leg(self, key: str, error: str | None = None) -> None:
        record = self.records[key]
        del self.unsaved[key]
        if record.status == "running":
            record.status, record.error = "failed" if error else record.resting, error
            if error:
                self.folder.save(record)
        cell = record.cell
        self.unsettled[cell] += 1
        if self.unsettled[cell] >= len(self.cells[cell]) // SETTLINGS or time.monotonic() > self.deadline:
            self._settle(cell)
        self.write_views()

    def lose_leg(self, key: str, cause: str) -> None:
        """The leg's worker is gone. It starts again from its checkpoint, unless that keeps happening there."""
        place = key, len(self.records[key].epochs)
        self.losses[place] += 1
        hopeless = self.losses[place] > RETRIES
        self.end_leg(key, f"its worker was lost {RETRIES + 1} times: {cause}" if hopeless else None)

    def close(self) -> None:
        """Leave the views true, however the search ended."""
        for key in self.unsaved:
            record = self.records[key]
            if record.status == "running":
                record.status = record.resting
        self.write_views(now=True)

    def epochs_left(self) -> int:
        planned = sum(self.ladders[cell].epochs_left(records) for cell, records in self.cells.items())
        return max(0, planned - sum(map(len, self.unsaved.values())))

    def write_views(self, now: bool = False) -> None:
        if now or time.monotonic() > self.views_due:
            started, records = time.monotonic(), list(self.records.values())
            write_trial_tables(self.folder, records)
            for view in self.course.views:
                view(records)
            self.views_due = time.monotonic() + max(VIEW_SECONDS, (time.monotonic() - started) / VIEW_SHARE)

    def _untouched(self, cell: Cell) -> bool:
        """Whether a cell has nothing to select from, and nothing on its way. Such a cell outlasts the budget."""
        served = any(record.eligible or record.status == "running" for record in self.cells[cell])
        return bool(self.ready[cell]) and not served

    def _open_cells(self) -> list[Cell]:
        """Those that may run. A cell that waits for disk still gets its first epoch once the budget is spent."""
        if self.course.open_cells is None or time.monotonic() > self.deadline:
            return list(self.cells)
        busy = (c for c, own in self.cells.items() if self.ready[c] or c in self.proposers or any(r.live for r in own))
        return list(busy)[: self.course.open_cells]

    def _makes_way(self, record: Record) -> bool:
        """Near the end, a trial pauses for a waiting one that would otherwise finish alone, beside idle workers."""
        running = [self.records[key] for key in self.unsaved]
        if self.proposers or self.urgent or not 0 < sum(map(len, self.ready.values())) <= len(running):
            return False
        usual = self.unsaved[record.key][-1].figures.seconds

        def seconds_left(trial: Record) -> float:
            epochs = [*trial.epochs, *(result.figures for result in self.unsaved.get(trial.key, ()))]
            return (trial.settings.epochs - len(epochs)) * (epochs[-1].seconds if epochs else usual)

        waiting = [trial for cell in self._open_cells() for trial in self.ready[cell]]
        longest = max(waiting, key=seconds_left, default=record)
        even_end = sum(map(seconds_left, [*running, *waiting])) / len(running)
        if seconds_left(longest) > max(even_end - usual / 2, seconds_left(record) + max(usual, SWITCH_SECONDS)):
            self.urgent = longest
        return self.urgent is longest

    def _next(self) -> Record | None:
        """Untouched cells first; then trials under way, which frees disk; then the cell that is most behind."""
        for cell in [cell for cell in self.unsettled if not self.ready[cell]]:
            self._settle(cell)
        if self.urgent and self.urgent in self.ready[self.urgent.cell]:
            return self.urgent
        while True:
            in_time, cells = time.monotonic() <= self.deadline, self._open_cells()
            ready = [cell for cell in cells if self.ready[cell] and (in_time or self._untouched(cell))]
            ready.sort(key=lambda c: (not self._untouched(c), not self.ready[c][0].epochs, -len(self.ready[c])))
            if ready:
                return self.ready[ready[0]][0]
            growing = [cell for cell in cells if cell in self.proposers and in_time]
            if not growing:
                return None
            self._grow(min(growing, key=lambda cell: len(self.cells[cell])))

    def _grow(self, cell: Cell) -> None:
        proposed = self.proposers[cell](self.cells[cell], self.deadline - time.monotonic())
        if not proposed:
            del self.proposers[cell]
        for record in proposed:
            self.folder.save(record)
            self.records[record.key] = record
            self.cells[cell].append(record)
        self._settle(cell)

    def _settle(self, cell: Cell) -> None:
        """Apply the ladder's verdicts to a cell, and delete the weights that can no longer win."""
        records = self.cells[cell]
        del self.unsettled[cell]
        held_back = self._share_first_stages(records)
        verdicts = self.ladders[cell].verdicts(records)
        waiting = [record for record in records if record.live and record.status != "running"]
        for record in waiting:
            if verdicts[record.key] == "stop":
                record.status = "stopped"
                self.folder.save(record)
        going = (record for record in waiting if verdicts[record.key] == "go" and record.key not in held_back)
        self.ready[cell] = sorted(going, key=lambda record: not record.epochs)
        # Trials that may yet diverge do not count towards the leaders, so a cell never ends up with no weights.
        ended = [record for record in records if record.status in ("finished", "stopped") and record.checkpoint]
        for record in ranked(ended)[KEPT:]:
            if not (record.default or self.folder.description.compare):
                record.checkpoint, record.checksums, record.weights_id = None, {}, None
                self.folder.save(record)

    def _share_first_stages(self, records: Sequence[Record]) -> set[str]:
        """One trial trains a first stage, and the others get a copy. Returns those that are waiting for theirs."""
        stages: dict[Settings, list[Record]] = defaultdict(list)
        for record in records:
            if record.settings.frozen_epochs and record.live and len(record.epochs) <= record.settings.frozen_epochs:
                stages[record.settings.first_stage()].append(record)
        held_back: set[str] = set()
        for stage, trials in stages.items():
            leader = max(trials, key=lambda record: (len(record.epochs), record.status == "running"))
            behind = [r for r in trials if r is not leader and len(r.epochs) < stage.frozen_epochs]
            if len(leader.epochs) < stage.frozen_epochs or leader.status == "running":
                held_back |= {record.key for record in behind}
                continue
            for record in behind:
                self.folder.share_epochs(leader, record)
        return held_back

"""The dispatcher decides which trial runs next and when it pauses, and has all of it written down.

Whoever runs the trials calls `start_leg`, then `report` after each epoch and `commit` after each checkpoint,
and at last `end_leg` or `lose_leg`.
"""

import math
import time
from collections import Counter, defaultdict

from kneetune.runs.checkpoints import Saved
from kneetune.runs.folder import RunFolder
from kneetune.runs.ledger import Ledger
from kneetune.runs.record import Record, ranked
from kneetune.runs.tables import write_trial_tables
from kneetune.search.scheduling.course import Course, Leg
from kneetune.search.scheduling.ladder import FIRST_SAMPLED
from kneetune.search.scheduling.stages import share_first_stages
from kneetune.search.scheduling.timetable import Timetable
from kneetune.search.scheduling.turns import overdue_trial
from kneetune.trainables.cell import Cell
from kneetune.trainables.results import STATE, WEIGHTS, EpochResult

KEPT = 3  # the weights of this many leaders a cell are kept, or as many as it may export; and its default's
RETRIES = 3  # of a leg whose worker was lost
SETTLINGS = 100  # a larger cell is judged once in so many of its trials' legs, so that a leg's cost does not grow
VIEW_SECONDS = 5  # the views are rewritten this often,
VIEW_SHARE = 0.02  # unless that would take more than this share of the driver's time


class Dispatcher:
    def __init__(self, folder: RunFolder, course: Course) -> None:
        self.folder = folder
        self.course = course
        self.records = {record.key: record for record in folder.records()}  # they may exceed today's grid
        self.ledger = Ledger(folder, self.records.values())
        self.proposers = dict(course.proposers)  # a cell leaves once it has no more to propose
        self.cells: dict[Cell, list[Record]] = defaultdict(list)  # today's trials
        self.unsaved: dict[str, list[EpochResult]] = {}  # each running trial's epochs since its last checkpoint
        self.losses: Counter[tuple[str, int]] = Counter()  # of workers, by the trial and epoch that they began from
        self.timetable = Timetable(course.deadline, course.estimates)
        self._undecided: set[Cell] = set()  # the cells whose proposers wait for a leg to end
        self._ready: dict[Cell, list[Record]] = {}  # the trials that may start a leg, the next one first
        self._unsettled: Counter[Cell] = Counter()  # how many legs have ended since a cell's last verdicts
        self._overdue: Record | None = None  # the waiting trial that a running one has made way for
        self._views_due = -math.inf
        self._enrol_trials()
        self._to_repeat = list(self.cells) if course.repetitions else []
        for cell in self.cells:
            self._settle(cell)
        self._set_aside_scoring()
        for cell in self.cells:
            if self._lacks_first_samples(cell):
                self._grow(cell)

    @property
    def finished(self) -> bool:
        return not self.unsaved and self._next() is None

    def start_leg(self) -> Leg | None:
        """Hand out the next piece of work, if any can start now."""
        record = self._next()
        if record is None:
            return None
        leg = Leg(
            spec=self.course.spec_of(record),
            checkpoint=self.folder.for_worker(record) if record.checkpoint else None,
            destination=self.folder.destination(record),
            name=record.name(self.folder.description.varied),
        )
        self.ledger.open_trial(record)
        self._ready[record.cell].remove(record)
        self._overdue = None
        record.status = "running"
        self.unsaved[record.key] = []
        self.timetable.begin_leg(record)
        self._set_aside_scoring()
        self._write_views_if_due()
        return leg

    def report(self, key: str, result: EpochResult) -> bool:
        """Note an epoch. Return whether the leg goes on; if not, a `commit` must follow."""
        record = self.records[key]
        epoch = result.figures.epoch
        self.unsaved[key].append(result)
        self.ledger.wait_until_open(key)
        self.timetable.end_epoch(record, epoch, result.figures.seconds)
        if result.figures.diverged or epoch in (record.settings.epochs, record.settings.frozen_epochs):
            return False
        if self.course.ladders[record.cell].holds(record, epoch) or not self.timetable.has_time_for(record):
            return False
        # Under a budget, every cell gets one epoch before any gets more.
        if self.course.deadline < math.inf and any(map(self._is_untouched, self._open_cells())):
            return False
        return not self._makes_way(record)

    def commit(self, key: str, saved: Saved | None) -> None:
        """Record the reported epochs, and the checkpoint that holds them. A trial that has diverged has none."""
        record = self.records[key]
        results = self.unsaved[key]
        self.unsaved[key] = []
        record.epochs = record.epochs + [result.figures for result in results]
        record.threads = results[-1].threads
        record.device = results[-1].device
        _name_checkpoint(record, saved)
        if record.epochs[-1].diverged:
            record.status = "diverged"
        elif len(record.epochs) == record.settings.epochs:
            record.status = "finished"
        # No record says "running" on disk: after a crash, that would be untrue.
        self.ledger.add_epochs(record.model_copy(update={"status": "paused"}) if record.live else record, results)
        if record.live:  # under a tight budget, one leg may be the whole run
            self._write_views_if_due()

    def end_leg(self, key: str, error: str | None = None) -> None:
        """Take a trial back from its worker. With an `error`, the trial has failed."""
        record = self.records[key]
        del self.unsaved[key]
        self.timetable.end_leg(record)
        self._undecided.clear()
        if record.status == "running" and error:
            record.status = "failed"
            record.error = error
            self.ledger.save(record)
        elif record.status == "running":
            record.status = record.resting
        cell = record.cell
        self._unsettled[cell] += 1
        if self._unsettled[cell] >= len(self.cells[cell]) // SETTLINGS or self._is_late():
            self._settle(cell)
            self._set_aside_scoring()
        self._write_views_if_due()

    def lose_leg(self, key: str, cause: str) -> None:
        """Note that a leg's worker is gone. The leg starts again, unless that keeps happening at its checkpoint."""
        start = (key, len(self.records[key].epochs))
        self.losses[start] += 1
        if self.losses[start] > RETRIES:
            self.end_leg(key, f"its worker was lost {RETRIES + 1} times: {cause}")
        else:
            self.end_leg(key)

    def close(self) -> None:
        """Leave the records written and the views true, however the search ended."""
        for record in self._running():
            if record.status == "running":
                record.status = record.resting
        self.ledger.flush()
        self._write_views()

    def epochs_left(self) -> int:
        """Estimate how many epochs are still to be trained."""
        planned = sum(self.course.ladders[cell].epochs_left(records) for cell, records in self.cells.items())
        return max(0, planned - sum(map(len, self.unsaved.values())))

    def _enrol_trials(self) -> None:
        """Put the planned trials in their cells, and after them those that earlier starts have added."""
        sampled = [record for record in self.records.values() if record.cell in self.proposers and not record.default]
        sampled.sort(key=lambda record: (not record.explores, record.number or 0))
        grid = {(record.cell, record.settings.config()) for record in self.course.trials}
        in_grid = {key for key, record in self.records.items() if (record.cell, record.settings.config()) in grid}
        repeated = [r for r in self.records.values() if (r.is_rerun and r.key in in_grid) or r.stand_in in in_grid]
        recorded = {record.identity: record for record in self.records.values()}
        trials = {record.identity: record for record in [*self.course.trials, *sampled, *repeated]}
        for identity, planned in trials.items():
            record = recorded.get(identity) or planned.model_copy()
            self.records[record.key] = record
            record.default = planned.default
            record.choices = planned.choices
            record.scouted_at = planned.scouted_at
            if record.status == "failed":  # a new start is a new chance: the cause may have been mended
                record.status = record.resting
                record.error = None
            self.cells[record.cell].append(record)

    def _lacks_first_samples(self, cell: Cell) -> bool:
        """Tell whether a crash may have cut short the cell's first sampled trials, which are to start together."""
        sampled = [record for record in self.cells[cell] if record.number is not None]
        is_cut_short = bool(sampled) and len(self.cells[cell]) < FIRST_SAMPLED
        is_sampled = cell in self.proposers and self.course.explores
        return is_sampled and is_cut_short and not any(record.epochs for record in sampled)

    def _running(self) -> list[Record]:
        return [self.records[key] for key in self.unsaved]

    def _is_late(self) -> bool:
        return self.timetable.seconds_left < 0

    def _set_aside_scoring(self) -> None:
        self.timetable.set_aside_for(r for r in self.records.values() if r.checkpoint or r.status == "running")

    def _is_untouched(self, cell: Cell) -> bool:
        """Tell whether a cell has nothing to select from, and nothing on its way. Such a cell outlasts the budget."""
        served = any(record.eligible or record.status == "running" for record in self.cells[cell])
        return bool(self._ready[cell]) and not served

    def _open_cells(self) -> list[Cell]:
        """Return the cells that may run. One that waits for disk still gets its first epoch once time is up."""
        if self.course.open_cells is None or self._is_late():
            return list(self.cells)
        unfinished = [
            cell
            for cell, records in self.cells.items()
            if cell in self.proposers
            or any(record.live and self.timetable.has_time_for(record) for record in records)
            or self._is_untouched(cell)
        ]
        return unfinished[: self.course.open_cells]

    def _makes_way(self, record: Record) -> bool:
        """Tell whether a running trial should pause for a waiting one, which then starts next."""
        if self._overdue:
            return False
        waiting = [trial for trial in self._last_waiting(record) if self.timetable.has_time_for(trial)]
        self._overdue = overdue_trial(record, self._running(), waiting, self.unsaved)
        return self._overdue is not None

    def _last_waiting(self, running: Record) -> list[Record]:
        """Return the waiting trials once they are no more than the running ones, and none before.

        Under a budget, the default configs take turns among themselves, since they have been fitted to do so.
        """
        if running.default and self.course.deadline < math.inf:
            waiting = [trial for cell in self._open_cells() for trial in self._ready[cell] if trial.default]
            return waiting if len(waiting) <= len(self.unsaved) else []
        if (self.proposers and self.course.explores) or sum(map(len, self._ready.values())) > len(self.unsaved):
            return []
        return [trial for cell in self._open_cells() for trial in self._ready[cell]]

    def _next(self) -> Record | None:
        """Choose the trial whose leg starts next, sampling new trials if none is ready."""
        for cell in [cell for cell in self._unsettled if not self._ready[cell]]:
            self._settle(cell)
        if self._overdue and self._overdue in self._ready[self._overdue.cell]:
            return self._overdue
        while True:
            cells = self._open_cells()
            next_trials = {cell: record for cell in cells if (record := self._first_in_time(cell))}
            if next_trials:
                return next_trials[max(next_trials, key=self._urgency)]
            growing = [cell for cell in cells if cell in self.proposers and cell not in self._undecided]
            ended = [cell for cell in self._to_repeat if self._has_ended(cell)]
            if self._is_late() or not (growing or ended):
                return None
            if growing:
                self._grow(min(growing, key=lambda cell: len(self.cells[cell])))
            else:
                self._repeat(min(ended, key=lambda cell: sum(not record.explores for record in self.cells[cell])))

    def _first_in_time(self, cell: Cell) -> Record | None:
        """Return a cell's next trial, of those that have time for an epoch. An untouched cell always has time."""
        in_time = next(filter(self.timetable.has_time_for, self._ready[cell]), None)
        return in_time or (self._ready[cell][0] if self._is_untouched(cell) else None)

    def _has_ended(self, cell: Cell) -> bool:
        """Tell whether a cell's search is over, but for its refits and reruns."""
        return cell not in self.proposers and not any(record.live and record.explores for record in self.cells[cell])

    def _urgency(self, cell: Cell) -> tuple[bool, bool, int]:
        """Rank untouched cells first; then those with a trial under way, which frees disk; then the most behind."""
        ready = self._ready[cell]
        return self._is_untouched(cell), bool(ready[0].epochs), len(ready)

    def _grow(self, cell: Cell) -> None:
        """Ask a cell's proposer for new trials."""
        proposed = self.proposers[cell](self.cells[cell], self._room())
        if proposed is None:
            self._undecided.add(cell)
        elif not proposed:
            del self.proposers[cell]
        self._add(cell, proposed or [])

    def _repeat(self, cell: Cell) -> None:
        """Ask for a refit or a rerun of one of a cell's trials."""
        answers = (propose(self.cells[cell], self._room()) for propose in self.course.repetitions)
        proposed = next(filter(None, answers), [])
        if not proposed:
            self._to_repeat.remove(cell)
        self._add(cell, proposed)

    def _room(self) -> float:
        return self.timetable.room([record for records in self.cells.values() for record in records])

    def _add(self, cell: Cell, proposed: list[Record]) -> None:
        for record in proposed:
            self.ledger.open_trial(record)
            self.records[record.key] = record
            self.cells[cell].append(record)
        self._settle(cell)

    def _settle(self, cell: Cell) -> None:
        """Apply the ladder's verdicts to the trials of a cell that are not running."""
        del self._unsettled[cell]
        records = self.cells[cell]
        held_back = share_first_stages(records, self.ledger)
        verdicts = self.course.ladders[cell].verdicts(records)
        going = []
        for record in records:
            if not record.live or record.status == "running":
                continue
            if verdicts[record.key] == "stop":
                record.status = "stopped"
                record.checksums = {file: digest for file, digest in record.checksums.items() if file != STATE}
                self.ledger.save(record)
            elif verdicts[record.key] == "go" and record.key not in held_back:
                going.append(record)
        self._ready[cell] = sorted(going, key=lambda record: not record.epochs)
        if not self.folder.description.compare:
            self._drop_outranked_weights(records)

    def _drop_outranked_weights(self, records: list[Record]) -> None:
        # Trials that may yet diverge do not count towards the leaders, so a cell never ends up with no weights.
        ended = [record for record in records if record.status in ("finished", "stopped") and record.checkpoint]
        stand_ins = {record.stand_in for record in records}
        leaders = max(KEPT, self.folder.description.members)
        for record in ranked(record for record in ended if not record.refit)[leaders:]:
            if not record.default and record.key not in stand_ins:
                _name_checkpoint(record, None)
                self.ledger.save(record)

    def _write_views_if_due(self) -> None:
        if time.monotonic() > self._views_due:
            self._write_views()

    def _write_views(self) -> None:
        started = time.monotonic()
        records = list(self.records.values())
        write_trial_tables(self.folder, records)
        for view in self.course.views:
            view(records)
        spent = time.monotonic() - started
        self._views_due = time.monotonic() + max(VIEW_SECONDS, spent / VIEW_SHARE)


def _name_checkpoint(record: Record, saved: Saved | None) -> None:
    record.checkpoint = saved.name if saved else None
    record.checksums = saved.checksums if saved else {}
    record.weights_id = record.checksums.get(WEIGHTS)

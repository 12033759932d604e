"""Which trial runs next, when it pauses, and what is written down. Free of Ray.

A trial runs in legs: from its last checkpoint to its next rung, its end, or the end of the budget. A promotion
and a restart are therefore the same thing: a new leg.
"""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from search.runs.folder import RunFolder, output_rows
from search.runs.record import Record
from search.runs.tables import write_trial_tables
from search.tuning.ladder import Ladder
from trainables.results import EpochResult
from trainables.settings import Cell, Settings, TrialSpec

KEPT = 3  # the weights of this many leaders a cell are kept, and its default's
RETRIES = 3
TABLE_SECONDS = 5


@dataclass(frozen=True)
class Leg:
    spec: TrialSpec
    checkpoint: Path | None


class Dispatcher:
    def __init__(
        self,
        folder: RunFolder,
        specs: Sequence[TrialSpec],
        defaults: dict[Cell, Settings],
        ladders: dict[Cell, Ladder],
        budget: float | None = None,
    ) -> None:
        self.folder, self.ladders = folder, ladders
        self.deadline = time.monotonic() + (budget or math.inf)
        self.specs = {spec.key: spec for spec in specs}
        self.records = {record.key: record for record in folder.records()}  # may exceed today's grid
        self.cells: dict[Cell, list[Record]] = defaultdict(list)
        self.unsaved: dict[str, list[EpochResult]] = {}  # of each running trial
        self.ready: dict[Cell, list[Record]] = {}
        self.losses: Counter[tuple[str, int]] = Counter()
        self.tables_written = -math.inf
        for key, spec in self.specs.items():
            fresh = Record(key=key, cell=spec.cell, settings=spec.settings, objective=spec.objective)
            record = self.records.setdefault(key, fresh)
            record.default = spec.settings == defaults[spec.cell]
            if record.status == "failed":  # a new start is a new chance: the cause may have been mended
                record.status, record.error = record.resting, None
            folder.tidy(record)
            self.cells[spec.cell].append(record)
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
        self.ready[record.cell].remove(record)
        record.status, self.unsaved[record.key] = "running", []
        self.write_tables()
        return Leg(self.specs[record.key], self.folder.checkpoint(record))

    def report(self, key: str, result: EpochResult) -> bool:
        """Note an epoch. Returns whether the leg goes on; if not, a `commit` must follow."""
        record, epoch = self.records[key], result.figures.epoch
        self.unsaved[key].append(result)
        if result.figures.diverged or epoch == record.settings.epochs:
            return False
        if self.ladders[record.cell].holds(record, epoch) or time.monotonic() > self.deadline:
            return False
        return self.deadline == math.inf or not any(map(self._untouched, self.cells))

    def commit(self, key: str, checkpoint: Path) -> None:
        """Make the reported epochs safe. A crash at any point leaves the previous record whole."""
        record, results = self.records[key], self.unsaved[key]
        if not results:
            return
        exams, last = self.folder.exams, results[-1]
        ids, fold = exams.index.to_numpy()[last.rows], exams["fold"].to_numpy()[last.rows]
        tables = [output_rows(record, result.figures.epoch, ids, fold, result.outputs) for result in results]
        self.folder.add_tuning_outputs(record, tables)
        epoch, diverged = last.figures.epoch, last.figures.diverged
        record.checkpoint = None if diverged else self.folder.adopt_checkpoint(record, checkpoint, epoch)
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
        self._settle(record.cell)
        self.write_tables()

    def lose_leg(self, key: str, cause: str) -> None:
        """The leg's worker is gone. It starts again from its checkpoint, unless that keeps happening there."""
        place = key, len(self.records[key].epochs)
        self.losses[place] += 1
        hopeless = self.losses[place] > RETRIES
        self.end_leg(key, f"its worker was lost {RETRIES + 1} times: {cause}" if hopeless else None)

    def close(self) -> None:
        """Leave the tables true, however the search ended."""
        for key in self.unsaved:
            record = self.records[key]
            if record.status == "running":
                record.status = record.resting
        self.write_tables(now=True)

    def epochs_left(self) -> int:
        planned = sum(self.ladders[cell].epochs_left(records) for cell, records in self.cells.items())
        return max(0, planned - sum(map(len, self.unsaved.values())))

    def write_tables(self, now: bool = False) -> None:
        if now or time.monotonic() > self.tables_written + TABLE_SECONDS:
            write_trial_tables(self.folder, list(self.records.values()))
            self.tables_written = time.monotonic()

    def _untouched(self, cell: Cell) -> bool:
        """Whether a cell has nothing to select from, and nothing on its way. Such a cell outlasts the budget."""
        served = any(record.eligible or record.status == "running" for record in self.cells[cell])
        return bool(self.ready[cell]) and not served

    def _next(self) -> Record | None:
        """Untouched cells first; then trials under way, which frees disk; then the cell that is most behind."""
        in_time = time.monotonic() <= self.deadline
        cells = [cell for cell, ready in self.ready.items() if ready and (in_time or self._untouched(cell))]
        cells.sort(key=lambda c: (not self._untouched(c), not self.ready[c][0].epochs, -len(self.ready[c])))
        return self.ready[cells[0]][0] if cells else None

    def _settle(self, cell: Cell) -> None:
        """Apply the ladder's verdicts to a cell, and delete the weights that can no longer win."""
        records = self.cells[cell]
        verdicts = self.ladders[cell].verdicts(records)
        waiting = [record for record in records if record.live and record.status != "running"]
        for record in waiting:
            if verdicts[record.key] == "stop":
                record.status = "stopped"
                self.folder.save(record)
        self.ready[cell] = sorted((r for r in waiting if verdicts[r.key] == "go"), key=lambda r: not r.epochs)
        # Trials that may yet diverge do not count towards the leaders, so a cell never ends up with no weights.
        ended = [record for record in records if record.status in ("finished", "stopped") and record.checkpoint]
        for record in sorted(ended, key=lambda r: (r.merit(), r.key), reverse=True)[KEPT:]:
            if not record.default:
                record.checkpoint = None
                self.folder.save(record)

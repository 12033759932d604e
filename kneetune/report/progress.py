"""The live view: a table on a terminal, and a plain line now and then in a log."""

import math
import textwrap
import time
from collections import Counter
from collections.abc import Sequence

from rich.console import Group
from rich.live import Live
from rich.table import Table

from kneetune.report.console import console, duration, say, table
from kneetune.runs.record import Record, ranked
from kneetune.search.config.parse import assignments
from kneetune.search.scheduling.dispatcher import Dispatcher

TERMINAL_SECONDS, LOG_SECONDS = 1, 15
OTHER_COLUMNS = 64  # characters that the table needs besides the best trial
STATUSES = ("running", "pending", "paused", "stopped", "finished", "diverged", "failed")


def cells_table(statuses: dict[tuple[str, str], list[str]], records: Sequence[Record], varied: Sequence[str]) -> Table:
    """A row for each task and plane: its best trial so far, and how many trials have each status."""
    best = {(r.cell.task, r.cell.plane): r for r in reversed(ranked(r for r in records if r.eligible))}
    shown = [s for s in STATUSES if s in STATUSES[:5] or any(s in cell for cell in statuses.values())]

    def leader(record: Record | None) -> str:
        if record is None:
            return "-"
        label = textwrap.shorten(
            assignments(record.label(varied)), max(16, console.width - OTHER_COLUMNS), placeholder=" ..."
        )
        return f"{record.best().score:.3f} {label}"

    rows = [[*cell, leader(best.get(cell)), *map(own.count, shown)] for cell, own in statuses.items()]
    return table(["task", "plane", "best", *shown], rows)


class Progress:
    def __init__(self, dispatcher: Dispatcher, slots: int) -> None:
        self.dispatcher, self.slots = dispatcher, slots
        self.live = Live(console=console, auto_refresh=False) if console.is_terminal else None
        self.started = self.shown = time.monotonic()
        self.epochs_before = self._epochs_done()

    def __enter__(self) -> "Progress":
        if self.live:
            self.live.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._show()
        if self.live:
            self.live.stop()

    def refresh(self) -> None:
        if time.monotonic() > self.shown + (TERMINAL_SECONDS if self.live else LOG_SECONDS):
            self._show()

    def _show(self) -> None:
        self.shown = time.monotonic()
        cells, varied = self.dispatcher.cells, self.dispatcher.folder.description.varied
        records = [record for trials in cells.values() for record in trials]
        if self.live:
            statuses = {(cell.task, cell.plane): [str(r.status) for r in trials] for cell, trials in cells.items()}
            self.live.update(Group(cells_table(statuses, records, varied), self._timing()), refresh=True)
        else:
            total = Counter[str](record.status for record in records)
            say(f"{self._timing()}; trials: {', '.join(f'{total[s]} {s}' for s in STATUSES if total[s])}")

    def _epochs_done(self) -> int:
        saved = sum(len(record.epochs) - record.shared_epochs for record in self.dispatcher.records.values())
        return saved + sum(map(len, self.dispatcher.unsaved.values()))

    def _timing(self) -> str:
        elapsed, done, left = self.shown - self.started, self._epochs_done(), self.dispatcher.epochs_left()
        # Until every worker has reported, the time so far is mostly start-up.
        new = done - self.epochs_before
        seconds = elapsed / new * left if new >= self.slots else math.inf
        budget, growing = max(0, self.dispatcher.course.deadline - self.shown), bool(self.dispatcher.proposers)
        seconds = budget if growing else min(seconds, budget) if left else 0
        remaining = "more trials to come" if growing else "estimating the time left"
        remaining = remaining if seconds == math.inf else f"about {duration(seconds)} left"
        demo = "DEMO " * self.dispatcher.folder.description.demo
        return f"{demo}{done}{f' of about {done + left}' * (not growing)} epochs in {duration(elapsed)}, {remaining}"

"""The live view: a table on a terminal, and a plain line now and then in a log."""

import math
import textwrap
import time
from collections import Counter

from rich.console import Group
from rich.live import Live

from search.config.parse import assignments
from search.report.console import console, duration, say, table
from search.runs.record import Record
from search.tuning.dispatch import Dispatcher

TERMINAL_SECONDS, LOG_SECONDS = 1, 15
LABEL_WIDTH = 48
STATUSES = ("running", "pending", "paused", "stopped", "finished", "diverged", "failed")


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
        cells = self.dispatcher.cells
        counts = {cell: Counter[str](record.status for record in records) for cell, records in cells.items()}
        total = sum(counts.values(), Counter[str]())
        statuses = [status for status in STATUSES if total[status] or status in STATUSES[:5]]
        if self.live:
            rows = [
                [cell.task, cell.plane, self._best(records), *(counts[cell][status] for status in statuses)]
                for cell, records in cells.items()
            ]
            self.live.update(Group(table(["task", "plane", "best", *statuses], rows), self._timing()), refresh=True)
        else:
            say(f"{self._timing()}; trials: {', '.join(f'{total[s]} {s}' for s in statuses if total[s])}")

    def _best(self, records: list[Record]) -> str:
        best = max((record for record in records if record.eligible), key=Record.merit, default=None)
        if best is None:
            return "-"
        label = assignments(best.label(self.dispatcher.folder.description.varied))
        return f"{best.best().score:.3f} {textwrap.shorten(label, LABEL_WIDTH, placeholder=' ...')}"

    def _epochs_done(self) -> int:
        saved = sum(len(record.epochs) - record.shared_epochs for record in self.dispatcher.records.values())
        return saved + sum(map(len, self.dispatcher.unsaved.values()))

    def _timing(self) -> str:
        elapsed, done, left = self.shown - self.started, self._epochs_done(), self.dispatcher.epochs_left()
        # Until every worker has reported, the time so far is mostly start-up.
        new = done - self.epochs_before
        seconds = elapsed / new * left if new >= self.slots else math.inf
        budget, growing = max(0, self.dispatcher.deadline - self.shown), bool(self.dispatcher.proposers)
        seconds = budget if growing else min(seconds, budget) if left else 0
        remaining = "more trials to come" if growing else "estimating the time left"
        remaining = remaining if seconds == math.inf else f"about {duration(seconds)} left"
        demo = "DEMO " * self.dispatcher.folder.description.demo
        return f"{demo}{done}{f' of about {done + left}' * (not growing)} epochs in {duration(elapsed)}, {remaining}"

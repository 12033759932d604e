"""The live view of a search: a table on a terminal, and a plain line now and then in a log."""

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
from kneetune.trainables.cell import short_name

TERMINAL_SECONDS = 1  # between two showings
LOG_SECONDS = 15
OTHER_COLUMNS = 64  # characters that the table needs besides the best trial
USUAL_STATUSES = ("running", "pending", "paused", "stopped", "finished")
RARE_STATUSES = ("diverged", "failed")  # these get a column only once a trial has them


def cells_table(statuses: dict[tuple[str, str], list[str]], records: Sequence[Record], varied: Sequence[str]) -> Table:
    """Make a table with a row for each task and plane: its best trial so far, and how many have each status."""
    leaders: dict[tuple[str, str], Record] = {}
    for record in ranked(record for record in records if record.eligible):
        leaders.setdefault((record.cell.task, record.cell.plane), record)
    seen = {status for own in statuses.values() for status in own}
    shown = [*USUAL_STATUSES, *(status for status in RARE_STATUSES if status in seen)]
    rows = []
    for cell, own in statuses.items():
        best = _score_and_label(leaders[cell], varied) if cell in leaders else "-"
        rows.append([short_name(cell[0].split("+")), cell[1], best, *map(own.count, shown)])
    return table(["task", "plane", "best", *shown], rows)


def _score_and_label(record: Record, varied: Sequence[str]) -> str:
    width = max(16, console.width - OTHER_COLUMNS)
    label = textwrap.shorten(assignments(record.label(varied)), width, placeholder=" ...")
    return f"{record.best().score:.3f} {label}"


class Progress:
    """Within its `with` block, `refresh` shows the state of the search whenever that is due."""

    def __init__(self, dispatcher: Dispatcher, slots: int) -> None:
        self.dispatcher = dispatcher
        self.slots = slots
        self._live = Live(console=console, auto_refresh=False) if console.is_terminal else None
        self._started_at = time.monotonic()
        self._shown_at = self._started_at
        self._epochs_at_start = self._epochs_done()

    def __enter__(self) -> "Progress":
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._show()
        if self._live:
            self._live.stop()

    def refresh(self) -> None:
        interval = TERMINAL_SECONDS if self._live else LOG_SECONDS
        if time.monotonic() > self._shown_at + interval:
            self._show()

    def _show(self) -> None:
        self._shown_at = time.monotonic()
        cells = self.dispatcher.cells
        records = [record for own in cells.values() for record in own]
        if self._live:
            statuses = {(cell.task, cell.plane): [str(record.status) for record in own] for cell, own in cells.items()}
            overview = cells_table(statuses, records, self.dispatcher.folder.description.varied)
            self._live.update(Group(overview, self._timing()), refresh=True)
        else:
            counts = Counter[str](record.status for record in records)
            parts = [f"{counts[status]} {status}" for status in USUAL_STATUSES + RARE_STATUSES if counts[status]]
            say(f"{self._timing()}; trials: {', '.join(parts)}")

    def _epochs_done(self) -> int:
        saved = sum(record.own_epochs for record in self.dispatcher.records.values())
        return saved + sum(map(len, self.dispatcher.unsaved.values()))

    def _timing(self) -> str:
        """Return a line such as "40 of about 155 epochs in 2 min, about 6 min left"."""
        elapsed = self._shown_at - self._started_at
        done = self._epochs_done()
        budget_left = max(0, self.dispatcher.timetable.seconds_left)
        if self.dispatcher.proposers and self.dispatcher.course.explores:
            epochs = f"{done} epochs"
            seconds_left = budget_left
            outlook = "more trials to come"
        else:
            left = self.dispatcher.epochs_left()
            epochs = f"{done} of about {done + left} epochs"
            seconds_left = min(self._seconds_for(left, done, elapsed), budget_left)
            outlook = "estimating the time left"
        if seconds_left < math.inf:
            outlook = f"about {duration(seconds_left)} left"
        line = f"{epochs} in {duration(elapsed)}, {outlook}"
        return f"DEMO {line}" if self.dispatcher.folder.description.demo else line

    def _seconds_for(self, left: int, done: int, elapsed: float) -> float:
        """Estimate the seconds for the epochs left, at this start's rate so far."""
        if left == 0:
            return 0
        trained = done - self._epochs_at_start
        if trained < self.slots:  # until every worker has reported, the time so far is mostly start-up
            return math.inf
        return elapsed / trained * left

"""`kneetune status`: show a run's trials, while it runs or after."""

import csv
import time
from collections.abc import Sequence
from pathlib import Path

from kneetune.cli import remote
from kneetune.cli.stand_in import is_stand_in
from kneetune.errors import DamagedFile, listing
from kneetune.report.console import console, counted, duration, say
from kneetune.report.progress import cells_table
from kneetune.runs.folder import RunFolder
from kneetune.runs.record import Record
from kneetune.search.config.commands import NoKeys

UNFINISHED = ("pending", "running", "paused")
Statuses = dict[tuple[str, str], list[str]]  # of each task and plane's trials


def run(options: NoKeys, path: str) -> int:
    folder = RunFolder(path)
    if is_stand_in(folder.path):
        return remote.status(folder.path)
    description, records, busy = folder.description, folder.records(), folder.busy()
    table = folder.path / "trials.csv"
    statuses = _statuses(table, records, busy)

    unfinished = sum(status in UNFINISHED for cell in statuses.values() for status in cell)
    if busy:
        state = "running"
    elif unfinished:
        state = f"not running, with {counted(unfinished, 'trial')} unfinished; its search command goes on with it"
    elif not (folder.path / "summary.json").exists():
        state = "not running, with no summary.json; its search command goes on with it"
    else:
        state = "finished"
    line = f"{folder.path} (space={description.space}): {state}."
    if table.exists():
        line += f" Last written {duration(time.time() - table.stat().st_mtime)} ago."
    say(f"DEMO {line}" if description.demo else line)

    console.print(cells_table(statuses, records, description.varied))
    say(f"{sum(record.own_epochs for record in records)} epochs are recorded.")
    failures = [f"{record.name(description.varied)}: {record.error}" for record in records if record.status == "failed"]
    if failures:
        say(f"Failed:{listing(failures)}")
    return 0


def _statuses(table: Path, records: Sequence[Record], busy: bool) -> Statuses:
    """Take each trial's status from its record. Only trials.csv knows which are running, or have not started."""
    trials = {record.key: (record.cell.task, record.cell.plane, str(record.status)) for record in records}
    for row in _rows(table):
        if row["trial"] not in trials or (busy and row["status"] == "running"):
            status = row["status"] if busy else "pending"
            trials[row["trial"]] = row["task"].removeprefix("'"), row["plane"].removeprefix("'"), status
    statuses: Statuses = {}
    for task, plane, status in sorted(trials.values()):
        statuses.setdefault((task, plane), []).append(status)
    return statuses


def _rows(table: Path) -> list[dict[str, str]]:
    if not table.exists():
        return []
    with table.open(newline="", encoding="utf-8", errors="replace") as file:
        try:
            rows = list(csv.DictReader(file))
        except csv.Error:
            rows = []
    if not rows or any(row.get("status") is None or None in row.values() for row in rows):
        raise DamagedFile(table, "the run's search command writes it again")
    return rows

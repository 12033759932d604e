"""`kneetune status` and `kneetune cancel`."""

import time
from pathlib import Path

import pandas as pd

from kneetune.cli import remote
from kneetune.errors import UserError, listing
from kneetune.report.console import console, counted, duration, say
from kneetune.report.progress import cells_table
from kneetune.runs.cancel import request_cancel
from kneetune.runs.folder import RunFolder

CANCEL_SECONDS = 120


def status(path: str) -> int:
    run = RunFolder(path)
    if (run.path / remote.MARKER).is_file():
        return remote.status(run.path)
    description, records, busy = run.description, run.records(), run.busy()
    table, age = pd.DataFrame(columns=["task", "plane", "status"]), ""
    if (file := run.path / "trials.csv").is_file():  # only it knows the trials that have recorded nothing yet
        table = pd.read_csv(file, dtype=str, keep_default_na=False)
        age = f" Last written {duration(time.time() - file.stat().st_mtime)} ago."
    statuses: dict[tuple[str, str], list[str]] = {}
    for task, plane, state in table[["task", "plane", "status"]].itertuples(index=False):
        cell = task.removeprefix("'"), plane.removeprefix("'")
        statuses.setdefault(cell, []).append("paused" if state == "running" and not busy else state)
    unfinished = sum(state in ("pending", "running", "paused") for cell in statuses.values() for state in cell)
    concluded = (run.path / "summary.json").exists()
    if busy:
        state = "running"
    elif unfinished or not concluded:
        state = f"not running, with {counted(unfinished, 'trial')} unfinished; its search command goes on with it"
    else:
        state = "finished"
    say(f"{'DEMO ' * description.demo}{run.path} (space={description.space}): {state}.{age}")
    console.print(cells_table(statuses, records, description.varied))
    say(f"{sum(len(record.epochs) - record.shared_epochs for record in records)} epochs are recorded.")
    if failures := [f"{r.name(description.varied)}: {r.error}" for r in records if r.status == "failed"]:
        say(f"Failed:{listing(failures)}")
    return 0


def cancel(path: str) -> int:
    run = RunFolder(path)
    if Path(run.path / remote.MARKER).is_file():
        return remote.cancel(run.path)
    if not (run.description and run.busy()):
        say(f"{run.path} is not running.")
        return 0
    request_cancel(run.path)
    deadline = time.monotonic() + CANCEL_SECONDS
    while run.busy():
        if time.monotonic() > deadline:
            raise UserError(f"{run.path}: its driver has not stopped after {duration(CANCEL_SECONDS)}")
        time.sleep(0.5)
    say(f"{run.path} is cancelled. The same search command goes on from what was saved.")
    return 0

"""Events are what a search on a cluster's head tells the command that submitted it, besides its text.

An event is a line of JSON in the job's output, after a mark that was drawn at random for that one job.
So no text, whatever a user's names and paths hold, can be taken for an event.

    started    the output from here on is kneetune's, and no longer Ray's
    folder     the run folder is open: `path`
    ray        the trials have a Ray to run on: `where`, `dashboard`
    concluded  the run folder holds its results
    results    the search's last lines are due: `folder`, `data`, `out`
"""

import json
import os
import shlex
from pathlib import Path
from typing import Any

SUBMITTED = "KNEETUNE_SUBMITTED"  # this variable is set for a job, and holds the mark of its events
Event = dict[str, Any]  # its name is under "event"


def is_job() -> bool:
    """Tell whether this process is a job that another command submitted."""
    return SUBMITTED in os.environ


def emit(event: str, **fields: Any) -> None:
    """Send one event to the submitting command, if this process is a job. A path is sent as text."""
    if is_job():
        content = json.dumps({"event": event, **fields}, default=os.fspath)
        print(f"{os.environ[SUBMITTED]} {content}", flush=True)


def split_line(line: str, mark: str) -> tuple[str, Event | None]:
    """Split a line of a job's output into its text and its event. Text that lacked a newline can precede an event."""
    text, found, rest = line.partition(f"{mark} ")
    if not found:
        return line, None
    try:
        event, end = json.JSONDecoder().raw_decode(rest)
    except ValueError:  # the job was killed in the middle of the line
        return text, None
    return text + rest[end:], event


def announce_ray(where: str, dashboard: str | None, token_hint: str) -> None:
    """Say where the trials run, and how to watch them. A job leaves that to the command that has the tunnel."""
    if is_job():
        emit("ray", where=where, dashboard=dashboard)
    elif dashboard:
        print(f"Ray is running {where}. Dashboard: {dashboard} ({token_hint})", flush=True)
    else:
        print(f"Ray is running {where}. Dashboard: did not start", flush=True)


def hand_over(folder: Path, data: Path | None, out: str) -> None:
    """Say where the results in `folder` are, and how to predict with them.

    `data` is exams to try the export on, if there are any at hand, and `out` is the name to suggest for the
    predictions. A job leaves this to the submitting command, which first fetches the results.
    """
    if is_job():
        emit("results", folder=folder, data=data, out=out)
        return
    export = folder / "export"
    exams = shlex.quote(str(data)) if data else "PATH"
    print(f"\nReport: {folder / 'report.html'}")
    print(f"Export: {export}")
    print(f"Next:   kneetune predict {shlex.quote(str(export))} data={exams} out={out}", flush=True)

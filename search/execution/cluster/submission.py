"""A submitted command runs on a cluster's head, as a Ray job that outlives the process that submitted it."""

import json
import logging
import os
import secrets
import shlex
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import kneetune
from kneetune.events import SUBMITTED, Event, is_job, split_line
from kneetune.search.execution.cluster.auth import check_token
from kneetune.search.execution.cluster.places import Remote
from kneetune.search.execution.cluster.ssh import Unreachable, tunnel

WORKPLACE = "~/kneetune-runs"  # on the head: a job's relative paths start here
SENT_SPACE = "own"  # the folder, beside the code that is sent, for the user's own space file
COMMAND_KEY = "kneetune-command"  # in a job's metadata: jobs of the same command have the same value
OWN_EXIT_CODES = (0, 1, 2)  # success, some trials failed, and an error that was explained
INTERRUPTED = 130


def enter_workplace() -> None:
    """Move a job out of the folder that it starts in, which is a copy of the code that Ray later deletes."""
    if not is_job():
        return
    workplace = Path(WORKPLACE).expanduser()
    workplace.mkdir(mode=0o700, exist_ok=True)
    for space in Path(SENT_SPACE).glob("*"):
        shutil.copyfile(space, workplace / space.name)
    os.chdir(workplace)


class Jobs:
    """This is a connection to a cluster's jobs, each of which is known by its id."""

    def __init__(self, client: Any, dashboard: str) -> None:
        self.client = client  # Ray's JobSubmissionClient
        self.dashboard = dashboard  # its address as seen from this machine

    def submit(self, arguments: Sequence[str], key: str, space: Path | None = None) -> str:
        """Run `kneetune` with these arguments on the head, and return the job's id.

        This process's code and the `space` file are sent, and nothing else. `latest` finds the job by its `key`.
        """
        job = f"kneetune-{secrets.token_hex(8)}"
        variables = {SUBMITTED: _mark(job), "PYTHONUNBUFFERED": "1"}
        if sys.stdout.isatty():
            variables["COLUMNS"] = str(shutil.get_terminal_size().columns)
        # The shell sends the first event, so that it also comes before any complaint of Python's about the code.
        started = f'echo "${SUBMITTED}" {shlex.quote(json.dumps({"event": "started"}))}'
        # `python -m` looks in the working folder first, so the job runs the code that was sent, not the head's copy.
        command = shlex.join(["exec", "python", "-m", "kneetune", *arguments])
        with tempfile.TemporaryDirectory() as working_folder:
            _gather(Path(working_folder), space)
            self.client.submit_job(
                submission_id=job,
                entrypoint=f"{started}; {command}",
                runtime_env={"working_dir": working_folder, "env_vars": variables},
                metadata={COMMAND_KEY: key},
            )
        return job

    def latest(self, key: str) -> str | None:
        """Return the newest job that was submitted under this key."""
        matching = [info for info in self.client.list_jobs() if (info.metadata or {}).get(COMMAND_KEY) == key]
        if not matching:
            return None
        return max(matching, key=lambda info: info.start_time or 0).submission_id

    def is_running(self, job: str) -> bool:
        """Tell whether a job has yet to end. A head that was launched anew knows none of the earlier jobs."""
        return any(info.submission_id == job and not info.status.is_terminal() for info in self.client.list_jobs())

    def ended_with_results(self, job: str) -> bool:
        """Tell whether a job ran to its end, even if some of its trials failed."""
        return self.client.get_job_info(job).driver_exit_code in (0, 1)

    def follow(self, job: str, on_event: Callable[[Event], None] | None = None) -> int:
        """Print a job's text and pass on its events until it ends. Return the exit code for this command."""
        started = False  # until then the lines are Ray's own
        for line in self._lines(job):
            text, event = split_line(line, _mark(job))
            if started and (text or event is None):
                print(text, flush=True)
            if event and event["event"] == "started":
                started = True
            elif event and on_event:
                on_event(event)
        return self._exit_code(job)

    def stop(self, job: str) -> None:
        """Stop a job, and wait until it has ended."""
        self.client.stop_job(job)
        while not self.client.get_job_status(job).is_terminal():
            time.sleep(0.5)

    def _lines(self, job: str) -> Iterator[str]:
        """Yield each line of a job's output once it is whole, until the job ends."""
        yielded = 0
        while True:
            ended = self.client.get_job_status(job).is_terminal()  # asked first, so that no last line is missed
            *lines, unfinished = self.client.get_job_logs(job).split("\n")
            yield from lines[yielded:]
            yielded = max(yielded, len(lines))
            if ended:
                if unfinished:
                    yield unfinished
                return
            time.sleep(1)

    def _exit_code(self, job: str) -> int:
        """Return an ended job's exit code. If it was killed or never began, say what Ray knows of that."""
        info = self.client.get_job_info(job)
        if info.driver_exit_code in OWN_EXIT_CODES:
            return info.driver_exit_code
        if info.driver_exit_code != INTERRUPTED and info.status != "STOPPED":
            cause = str(info.message)
            if info.driver_exit_code is not None:  # Ray appends the end of the output, which has been shown
                cause = cause.partition("\n")[0]
            print(f"The search ended on the head ({cause[:300]}). The same command goes on with it.")
        return INTERRUPTED


@contextmanager
def connected(remote: Remote) -> Iterator[Jobs]:
    """Connect to a cluster's dashboard, through a tunnel unless its address was given."""
    check_token()
    no_proxy = f"127.0.0.1,{os.environ.get('no_proxy', '')}"
    os.environ.update(no_proxy=no_proxy, NO_PROXY=no_proxy)
    os.environ.pop("RAY_ADDRESS", None)  # Ray would prefer it to the address that it is given
    if remote.config:
        os.environ["RAY_AUTH_MODE"] = remote.config.get("auth_mode", "token")
    import requests
    from ray.exceptions import RayError
    from ray.job_submission import JobSubmissionClient

    logging.disable(logging.INFO)  # Ray would log each upload
    way_in = nullcontext(remote.dashboard) if remote.dashboard else tunnel(remote)
    with way_in as dashboard:
        try:
            yield Jobs(JobSubmissionClient(dashboard), dashboard)
        except (ConnectionError, requests.RequestException, RuntimeError, RayError) as error:
            raise Unreachable(remote, str(error)) from error


def _mark(job: str) -> str:
    """Return the mark that precedes each of a job's events."""
    return f"event:{job}"


def _gather(working_folder: Path, space: Path | None) -> None:
    """Copy what a job needs into one folder. The links in the package become real folders."""
    package = Path(kneetune.__file__).parent
    shutil.copytree(package, working_folder / "kneetune", ignore=shutil.ignore_patterns("__pycache__"))
    if space:
        (working_folder / SENT_SPACE).mkdir()
        shutil.copyfile(space, working_folder / SENT_SPACE / space.name)

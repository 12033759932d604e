"""Run a kneetune command on a cluster's head, as a Ray job that outlives this process."""

import logging
import os
import re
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
from kneetune.events import SUBMITTED
from kneetune.search.execution.cluster.find import Remote
from kneetune.search.execution.cluster.ssh import tunnel, unreachable

WORKPLACE = "~/kneetune-runs"  # on the head: what a job's relative paths start from
RAYS_OWN = re.compile(r"Runtime env is setting up|Running entrypoint for job")


def enter_workplace() -> None:
    """On the head. A job starts in a copy of the code that Ray later deletes, so nothing may be written there."""
    if SUBMITTED in os.environ:
        workplace = Path(WORKPLACE).expanduser()
        workplace.mkdir(mode=0o700, exist_ok=True)
        if space := os.environ[SUBMITTED]:
            shutil.copyfile(Path("own") / space, workplace / space)
        os.chdir(workplace)


class Jobs:
    def __init__(self, client: Any, dashboard: str) -> None:
        self.client, self.dashboard = client, dashboard

    def submit(self, arguments: Sequence[str], key: str, space: Path | None = None) -> str:
        """Only the code and the space file are sent. Returns the job's id."""
        with tempfile.TemporaryDirectory() as staged:
            package = Path(kneetune.__file__).parent
            shutil.copytree(package, Path(staged, "kneetune"), ignore=shutil.ignore_patterns("__pycache__"))
            if space:
                Path(staged, "own").mkdir()
                shutil.copyfile(space, Path(staged, "own", space.name))
            variables = {SUBMITTED: space.name if space else "", "PYTHONUNBUFFERED": "1"}
            variables |= {"COLUMNS": str(shutil.get_terminal_size().columns)} if sys.stdout.isatty() else {}
            return self.client.submit_job(
                entrypoint=shlex.join(["exec", "python", "-m", "kneetune", *arguments]),
                runtime_env={"working_dir": staged, "env_vars": variables},
                metadata={"kneetune": key},
            )

    def find(self, key: str) -> list[Any]:
        """The jobs that were submitted under this key, the newest last."""
        jobs = [job for job in self.client.list_jobs() if (job.metadata or {}).get("kneetune") == key]
        return sorted(jobs, key=lambda job: job.start_time or 0)

    def follow(self, job: str, show: Callable[[str], None]) -> int:
        """Pass on each line of its output until it ends. Returns its exit code."""
        shown = 0
        while True:
            info = self.client.get_job_info(job)
            over = info.status.is_terminal()
            lines = self.client.get_job_logs(job).split("\n")
            for line in lines[shown : None if over and lines[-1] else -1]:
                shown += 1
                if not RAYS_OWN.search(line):
                    show(re.sub(r"(?<=Dashboard: )http://\S+", self.dashboard, line))
            if over:
                if info.driver_exit_code not in (0, 1, 2, 130) and info.status != "STOPPED":
                    show(f"The search ended on the head ({str(info.message)[:300]}). The same command goes on with it.")
                return info.driver_exit_code if info.driver_exit_code in (0, 1, 2) else 130
            time.sleep(1)

    def stop(self, job: str) -> None:
        self.client.stop_job(job)
        while not self.client.get_job_status(job).is_terminal():
            time.sleep(0.5)


@contextmanager
def connected(remote: Remote) -> Iterator[Jobs]:
    os.environ["no_proxy"] = os.environ["NO_PROXY"] = f"127.0.0.1,{os.environ.get('no_proxy', '')}"
    os.environ.pop("RAY_ADDRESS", None)  # Ray would prefer it to the address that it is given
    if remote.config:
        os.environ["RAY_AUTH_MODE"] = remote.config.get("auth_mode", "token")
    import requests
    from ray.exceptions import RayError
    from ray.job_submission import JobSubmissionClient

    logging.disable(logging.INFO)
    with nullcontext(remote.dashboard) if remote.dashboard else tunnel(remote) as dashboard:
        try:
            yield Jobs(JobSubmissionClient(dashboard), dashboard)
        except (ConnectionError, requests.RequestException, RuntimeError, RayError) as error:
            raise unreachable(remote, str(error)) from error

"""`search`, `status` and `cancel` from a machine that is no node of the cluster."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

import yaml

from kneetune.cache import cache_root
from kneetune.files import digest, file_digest, write_text
from kneetune.outputs import write_yaml
from kneetune.search.config.load import built_in_spaces, space_file
from kneetune.search.config.parse import parse_overrides
from kneetune.search.execution.cluster.find import Remote, remembered
from kneetune.search.execution.cluster.ssh import fetch
from kneetune.search.execution.cluster.submission import WORKPLACE, Jobs, connected

MARKER = "remote.yaml"  # in the folder here that stands for a run on a cluster
RESULTS = ("config.yaml", "trials.csv", "epochs.csv", "summary.json", "report.html", "export")
FOLDER_LINE = re.compile(r"Folder  (/.*) \(up to about .*\)")


def search(remote: Remote, arguments: Sequence[str]) -> int:
    typed = parse_overrides(arguments)
    file = space_file(str(typed.get("space", "augmentation")))
    own = None if file in built_in_spaces().values() else file
    arguments = [argument for argument in arguments if argument.partition("=")[0].lower() not in ("space", "cluster")]
    arguments.append(f"space={f'./{own.name}' if own else file.stem}")
    key = digest(sorted(arguments), file_digest(file))
    uncollected = cache_root() / "clusters" / f"{digest(remote.name, key)}.job"
    with connected(remote) as jobs:
        print(f"Running on the cluster '{remote.name}'. Paths are its head's, and relative ones start at {WORKPLACE}.")
        job = _to_attach(jobs, key, uncollected) or jobs.submit(["search", *arguments], key, own)
        write_text(uncollected, job)
        watcher = _Watcher(remote, job, typed.get("out"), bool(typed.get("dry_run")))
        try:
            code = jobs.follow(job, watcher.show)
        except KeyboardInterrupt:
            cancel = f", and `kneetune cancel {shlex.quote(str(watcher.local))}` stops it" * bool(watcher.local)
            print(f"\nDetached. The search goes on: the same command attaches to it again{cancel}.")
            return 130
    if code in (0, 1) and watcher.concluded and watcher.folder and watcher.local:
        if remote.head:
            fetch(remote, watcher.folder, RESULTS, watcher.local)
        watcher.show_ending()
    uncollected.unlink(missing_ok=True)
    return code


def status(folder: Path) -> int:
    known = yaml.safe_load((folder / MARKER).read_bytes())
    with connected(remembered(known["cluster"])) as jobs:
        print(f"On the cluster '{known['cluster']}':")
        return jobs.follow(jobs.submit(["status", known["folder"]], key="status"), print)


def cancel(folder: Path) -> int:
    known = yaml.safe_load((folder / MARKER).read_bytes())
    with connected(remembered(known["cluster"])) as jobs:
        running = [job for job in jobs.client.list_jobs() if job.submission_id == known["job"]]
        if not running or running[0].status.is_terminal():
            print(f"{folder} is not running.")
            return 0
        jobs.stop(known["job"])
    print(f"{folder} is cancelled. The same search command goes on from what was saved.")
    return 0


def _to_attach(jobs: Jobs, key: str, uncollected: Path) -> str | None:
    """The same command's job, if it is still running, or has ended well with nobody watching."""
    for job in jobs.find(key)[-1:]:
        waiting = uncollected.exists() and uncollected.read_text() == job.submission_id
        if not job.status.is_terminal() or (waiting and job.driver_exit_code in (0, 1)):
            print("Attaching to the search that this command started before.")
            return str(job.submission_id)
    return None


class _Watcher:
    """Prints a search's output, and learns from it where its run folder is."""

    def __init__(self, remote: Remote, job: str, out: str | None, dry_run: bool) -> None:
        self.remote, self.job, self.out, self.dry_run = remote, job, out, dry_run
        self.folder: str | None = None
        self.local: Path | None = None
        self.ending: list[str] = []  # the lines that name the results, held back until those are here

    @property
    def concluded(self) -> bool:
        return bool(self.ending)

    def show(self, line: str) -> None:
        if self.ending or line.startswith("Report: "):
            self.ending.append(line)
            return
        print(line, flush=True)
        if (found := FOLDER_LINE.fullmatch(line)) and not (self.folder or self.dry_run):
            self.folder = found[1]
            self.local = self._local_folder(found[1])
            known = {"version": 1, "cluster": self.remote.name, "folder": self.folder, "job": self.job}
            write_yaml(self.local / MARKER, known, "This run is on a cluster. Its results are copied here.")
            print(f"Here    {self.local}: for `kneetune status` and `cancel`, and then the results", flush=True)

    def show_ending(self) -> None:
        for line in self.ending:
            print(line.replace(str(self.folder), str(self.local)) if self.remote.head else line)
        if not self.remote.head:
            print("These are on the head. With no SSH to it, copy them by the cluster's own means.")

    def _local_folder(self, folder: str) -> Path:
        """One that is new, or stands for this very run."""
        given = self.out and not self.out.startswith(("/", "~"))
        local = Path(str(self.out) if given else f"runs/{Path(folder).name}").absolute()
        while local.exists() and not self._stands_for(local, folder):
            local = local.with_name(f"{local.name}-cluster")
        return local

    def _stands_for(self, local: Path, folder: str) -> bool:
        if not (local / MARKER).is_file():
            return local.is_dir() and not any(local.iterdir())
        known = yaml.safe_load((local / MARKER).read_bytes())
        return (known["cluster"], known["folder"]) == (self.remote.name, folder)

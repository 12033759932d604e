"""These are `search`, `doctor`, `status` and `cancel` on a machine that is no node of the cluster, such as a laptop."""

import shlex
import tempfile
from collections.abc import Sequence
from pathlib import Path

from kneetune import events
from kneetune.cli.stand_in import EXPORT, RemoteRun, open_stand_in, read_remote_run, take_in
from kneetune.errors import UserError
from kneetune.files import digest, file_digest, write_text
from kneetune.search.config.load import built_in_spaces, space_file
from kneetune.search.config.parse import parse_overrides
from kneetune.search.execution.cluster.auth import token_hint
from kneetune.search.execution.cluster.find import remembered
from kneetune.search.execution.cluster.launched import notes_folder
from kneetune.search.execution.cluster.places import Remote
from kneetune.search.execution.cluster.ssh import Unreachable, fetch
from kneetune.search.execution.cluster.submission import INTERRUPTED, WORKPLACE, Jobs, connected

# These are fetched from the run folder. Its other files hold ids, and stay on the cluster.
RESULTS = ("config.yaml", "trials.csv", "epochs.csv", "summary.json", "report.html", EXPORT)


def search(remote: Remote, arguments: Sequence[str]) -> int:
    """Submit a search, or attach to the one that the same command submitted. Follow it, and fetch its results."""
    keys = parse_overrides(arguments)
    space = space_file(str(keys.get("space", "augmentation")))
    own_space = None if space in built_in_spaces().values() else space
    job_arguments = [argument for argument in arguments if _key_of(argument) not in ("space", "cluster")]
    job_arguments.append(f"space=./{space.name}" if own_space else f"space={space.stem}")
    command_key = digest(sorted(job_arguments), file_digest(space))
    # This file names the job for as long as no command has seen its end.
    uncollected = notes_folder() / f"{digest(remote.name, command_key)}.job"

    with connected(remote) as jobs:
        print(f"Running on the cluster '{remote.name}'. Paths are its head's, and relative ones start at {WORKPLACE}.")
        job = jobs.latest(command_key)
        if job and _is_worth_attaching(jobs, job, uncollected):
            print("Attaching to the search that this command started before.")
        else:
            job = jobs.submit(["search", *job_arguments], command_key, own_space)
        write_text(uncollected, job)
        watcher = _Watcher(remote, job, jobs.dashboard, out=str(keys.get("out") or ""))
        try:
            code = jobs.follow(job, watcher.on_event)
        except KeyboardInterrupt:
            watcher.say_detached()
            return INTERRUPTED

    try:
        watcher.collect()
    except UserError as error:
        if not isinstance(error, Unreachable):  # attaching again would not help; a new job writes the results anew
            uncollected.unlink(missing_ok=True)
        raise
    uncollected.unlink(missing_ok=True)
    return code


def doctor(remote: Remote, arguments: Sequence[str]) -> int:
    """Have the head check its cluster."""
    with connected(remote) as jobs:
        print(f"On the cluster '{remote.name}':")
        job_arguments = [argument for argument in arguments if _key_of(argument) != "cluster"]
        return jobs.follow(jobs.submit(["doctor", *job_arguments], key="doctor"))


def status(folder: Path) -> int:
    """Show the status of the run that a folder stands for."""
    run = read_remote_run(folder)
    with connected(remembered(run.cluster)) as jobs:
        print(f"On the cluster '{run.cluster}':")
        job = jobs.submit(["status", run.folder], key="status")
        return jobs.follow(job)


def cancel(folder: Path) -> int:
    """Stop the search that a folder stands for."""
    run = read_remote_run(folder)
    with connected(remembered(run.cluster)) as jobs:
        if not jobs.is_running(run.job):
            print(f"{folder} is not running.")
            return 0
        jobs.stop(run.job)
    print(f"{folder} is cancelled. The same search command goes on from what was saved.")
    return 0


def _key_of(argument: str) -> str:
    return argument.partition("=")[0].lower()


def _is_worth_attaching(jobs: Jobs, job: str, uncollected: Path) -> bool:
    """Tell whether a job is still running, or has ended well with nobody watching."""
    if jobs.is_running(job):
        return True
    nobody_watched = uncollected.is_file() and uncollected.read_bytes() == job.encode()
    return nobody_watched and jobs.ended_with_results(job)


class _Watcher:
    """The watcher acts on the events of one search, with this machine's paths and addresses."""

    def __init__(self, remote: Remote, job: str, dashboard: str, out: str) -> None:
        self.remote = remote
        self.job = job
        self.dashboard = dashboard
        self.out = out  # the key as it was typed, or empty
        self.stand_in: Path | None = None
        self.concluded = False
        self.results: events.Event | None = None  # it is held back until the results are here

    def on_event(self, event: events.Event) -> None:
        match event["event"]:
            case "folder":
                self._open_stand_in(event["path"])
            case "ray":
                dashboard = self.dashboard if event["dashboard"] else None
                events.announce_ray(event["where"], dashboard, token_hint())
            case "concluded":
                self.concluded = True
            case "results":
                self.results = event

    def say_detached(self) -> None:
        ways_back = "the same command attaches to it again"
        if self.stand_in:
            ways_back += f", and `kneetune cancel {shlex.quote(str(self.stand_in))}` stops it"
        print(f"\nDetached. The search goes on: {ways_back}.")

    def collect(self) -> None:
        """Fetch the results of a search that has ended, if it has any, and say where they are."""
        if self.concluded and self.stand_in and self.remote.head:
            _fetch_results(self.remote, self.stand_in)
        if self.results is None:
            return
        if self.stand_in and self.remote.head:
            events.hand_over(self.stand_in, None, self.results["out"])  # the demo's exams stay on the head
        else:
            data = Path(self.results["data"]) if self.results["data"] else None
            events.hand_over(Path(self.results["folder"]), data, self.results["out"])
            print("These are on the head. With no SSH to it, copy them by the cluster's own means.")

    def _open_stand_in(self, head_folder: str) -> None:
        if self.out and not self.out.startswith(("/", "~")):  # a relative path has a meaning here too
            wanted = Path(self.out)
        else:
            wanted = Path("runs", Path(head_folder).name)
        run = RemoteRun(cluster=self.remote.name, folder=head_folder, job=self.job)
        self.stand_in = open_stand_in(wanted.resolve(), run)
        print(f"Here    {self.stand_in}: for `kneetune status` and `cancel`, and then the results", flush=True)


def _fetch_results(remote: Remote, stand_in: Path) -> None:
    """Bring a run's results into its stand-in. Nothing there changes until all have arrived and the export is sound."""
    head_folder = read_remote_run(stand_in).folder
    with tempfile.TemporaryDirectory(dir=stand_in, prefix=".arriving-") as name:
        arrived = Path(name)
        fetch(remote, head_folder, RESULTS, arrived)
        try:
            _verify_export(arrived / EXPORT)
        except UserError as error:
            cause = str(error).replace(name, head_folder)
            raise UserError(f"the export on the head is damaged ({cause}); run the same command again") from error
        kept = take_in(arrived, stand_in)
    if kept:
        print(f"Files that may be yours were in the way of the results. They are now in {kept}.")


def _verify_export(folder: Path) -> None:
    """Check the YAML and the weights of an export, and of the segmenter that it may hold."""
    from kneetune.export.read import Export  # late, as it is slow to import and `status` needs none of it

    Export(folder).files()

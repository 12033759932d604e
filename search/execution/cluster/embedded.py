"""An embedded Ray is one that a command starts for itself. It listens on loopback only, and contacts nothing outside.

Left alone, Ray binds the LAN address, and its dashboard asks cloud metadata addresses where it is running,
even with usage statistics off.
"""

import logging
import os
import signal
import site
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import kneetune
from kneetune.cache import cache_root
from kneetune.home import in_home
from kneetune.search.execution.cluster.auth import own_token_variables
from kneetune.search.execution.cluster.node_files import BOOTSTRAP_FILE
from kneetune.search.execution.cluster.temporary import short_temporary_folder
from kneetune.search.execution.resources import Machine

# These variables are set for Tune wherever it runs.
TUNE_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AIR_NEW_OUTPUT": "0",  # it prints a banner whatever the verbosity
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # or Ctrl-C would look like a finished search
    # The run folder is the record, so Tune's own logs and snapshots would be wasted work.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",
    "TUNE_WARN_EXCESSIVE_EXPERIMENT_CHECKPOINT_SYNC_THRESHOLD_S": "0",
}
# These are set for a Ray that is started here.
ENVIRONMENT = TUNE_ENVIRONMENT | {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # loopback only, on Linux too; read when Ray is imported
    "RAY_AUTH_MODE": "token",  # other accounts on this machine can reach loopback
    "RAY_ENABLE_RECORD_ACTOR_TASK_LOGGING": "1",  # gives each trial its own log in the dashboard
    "RAY_worker_niceness": "0",  # trials get the share of a busy machine that their timed steps got
}
CREDENTIAL_FOLDERS = (".aws", ".config")  # in the home; a worker needs them to reach a bucket


@contextmanager
def embedded_ray(machine: Machine) -> Iterator[str | None]:
    """Start Ray, and yield its dashboard's address. Ray must not have been imported before.

    All of Ray's own files, its logs among them, are in a private folder that is removed at the end.
    """
    if "ray" in sys.modules and os.environ.get("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER") != "0":
        raise RuntimeError("Ray was imported too early to be kept on loopback")
    os.environ.update(ENVIRONMENT)
    with short_temporary_folder() as folder, _variables_set(_driver_variables(folder)):
        import ray

        try:
            with _variables_set(_process_variables(folder)), sigterm_handler_kept():
                context = ray.init(
                    address="local",
                    num_cpus=machine.cpus,
                    num_gpus=machine.gpus,
                    dashboard_host="127.0.0.1",
                    object_store_memory=2**28,  # images are memory-mapped and checkpoints are files
                    log_to_driver=False,
                    logging_level=logging.CRITICAL,
                )
            yield f"http://{context.dashboard_url}" if context.dashboard_url else None
        finally:
            ray.shutdown()


@contextmanager
def sigterm_handler_kept() -> Iterator[None]:
    """Put back this process's handler of SIGTERM, which `ray.init` replaces by its own."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, handler)


def _driver_variables(folder: Path) -> dict[str, str]:
    """Return the variables that this process needs for as long as Ray runs. Ray's processes inherit them."""
    variables = {"RAY_TMPDIR": str(folder)}
    if "HOME" not in os.environ:  # the account may have no home at all, and Tune cannot be imported without one
        variables["HOME"] = str(in_home(""))
    return variables


def _process_variables(folder: Path) -> dict[str, str]:
    """Return the variables that Ray's processes are started with.

    They get a home of their own, while the user's token, cache and packages stay where they are.
    """
    code = str(Path(kneetune.__file__).parents[1])
    search_path = os.environ.get("PYTHONPATH")
    return own_token_variables() | {
        "HOME": str(_make_home(folder / "home")),
        "TMPDIR": str(folder),  # torch's loaders keep sockets there
        "KNEETUNE_CACHE": str(cache_root()),
        "PYTHONUSERBASE": site.getuserbase(),
        "PYTHONPATH": os.pathsep.join([code, search_path]) if search_path else code,
    }


def _make_home(home: Path) -> Path:
    """Make a home whose bootstrap file names a provider, as nothing else stops Ray's metadata requests."""
    home.mkdir()
    (home / BOOTSTRAP_FILE).write_text("provider: {type: local}\n")
    for name in CREDENTIAL_FOLDERS:
        if os.access(in_home(name), os.R_OK):
            (home / name).symlink_to(in_home(name))
    return home


@contextmanager
def _variables_set(variables: Mapping[str, str]) -> Iterator[None]:
    """Set environment variables, and restore them afterwards."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)

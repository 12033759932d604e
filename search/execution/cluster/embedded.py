"""A Ray of our own on this machine, which listens on loopback only and contacts nothing outside.

Left alone, Ray binds the LAN address, and its dashboard asks cloud metadata addresses where it is running,
even with usage statistics off.
"""

import logging
import os
import secrets
import signal
import site
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import kneetune
from kneetune.cache import cache_root
from kneetune.search.execution.resources import Machine

TUNE_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AIR_NEW_OUTPUT": "0",  # it prints a banner whatever the verbosity
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # or Ctrl-C would look like a finished search
    # The run folder is the record, so Tune's own logs and snapshots would be wasted work.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",
    "TUNE_WARN_EXCESSIVE_EXPERIMENT_CHECKPOINT_SYNC_THRESHOLD_S": "0",
}
ENVIRONMENT = TUNE_ENVIRONMENT | {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # loopback only, on Linux too; read when Ray is imported
    "RAY_AUTH_MODE": "token",  # other accounts on this machine can reach loopback
    "RAY_ENABLE_RECORD_ACTOR_TASK_LOGGING": "1",  # gives each trial its own log in the dashboard
}


@contextmanager
def embedded_ray(machine: Machine) -> Iterator[str | None]:
    """Start Ray, and yield its dashboard's address. Ray must not have been imported before."""
    if "ray" in sys.modules and os.environ.get("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER") != "0":
        raise RuntimeError("Ray was imported too early to be kept on loopback")
    os.environ.update(ENVIRONMENT)
    import ray

    on_term = signal.getsignal(signal.SIGTERM)
    with tempfile.TemporaryDirectory(prefix="kneetune-") as home:
        try:
            with _inherited_by_ray(Path(home)):
                context = ray.init(
                    address="local",
                    num_cpus=machine.cpus,
                    num_gpus=machine.gpus,
                    dashboard_host="127.0.0.1",
                    object_store_memory=2**28,  # images are memory-mapped and checkpoints are files
                    log_to_driver=False,
                    logging_level=logging.CRITICAL,
                )
            signal.signal(signal.SIGTERM, on_term)  # Ray puts its own in place
            yield f"http://{context.dashboard_url}" if context.dashboard_url else None
        finally:
            ray.shutdown()


@contextmanager
def _inherited_by_ray(home: Path) -> Iterator[None]:
    """The environment of Ray's processes.

    Only a provider named in `~/ray_bootstrap_config.yaml` stops the metadata requests, so they get a home of
    their own. The user's token, cache and packages stay where they are.
    """
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    source = str(Path(kneetune.__file__).parents[1])
    changes = {
        "HOME": str(home),
        "RAY_AUTH_TOKEN_PATH": os.environ.get("RAY_AUTH_TOKEN_PATH") or str(_token_file()),
        "KNEETUNE_CACHE": str(cache_root()),
        "PYTHONUSERBASE": site.getuserbase(),
        "PYTHONPATH": os.pathsep.join(filter(None, [source, os.environ.get("PYTHONPATH")])),
    }
    before = {name: os.environ[name] for name in changes if name in os.environ}
    os.environ.update(changes)
    try:
        yield
    finally:
        for name in changes:
            del os.environ[name]
        os.environ.update(before)


def _token_file() -> Path:
    """Where `ray get-auth-token` looks. Ray would create the token itself, but in the wrong home."""
    path = Path.home() / ".ray" / "auth_token"
    if not (path.exists() and path.stat().st_size):
        path.parent.mkdir(mode=0o700, exist_ok=True)
        path.touch(mode=0o600)
        path.write_text(secrets.token_hex(32))
    return path

"""A joined Ray is a running cluster that this machine is a node of."""

import logging
import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import kneetune
from kneetune.errors import UserError
from kneetune.events import is_job
from kneetune.search.execution.cluster.auth import check_token
from kneetune.search.execution.cluster.embedded import TUNE_ENVIRONMENT, sigterm_handler_kept
from kneetune.search.execution.cluster.node_files import bootstrap_config

JOIN_SECONDS = 90  # how long the workers of a cluster may take to join, once `ray up` has returned


@contextmanager
def joined_ray(address: str, say: Callable[[str], None]) -> Iterator[tuple[str | None, str]]:
    """Connect to the cluster. Yield its dashboard's address, and a few words on where the trials will run."""
    check_token()
    os.environ.update(TUNE_ENVIRONMENT)
    import ray

    dashboard = _connect(address)
    try:
        workers = bootstrap_config().get("provider", {}).get("worker_ips", [])
        expected = 1 + len(workers)
        alive = _wait_for_nodes(expected)
        if len(alive) < expected:
            say(f"Only {len(alive)} of {expected} nodes are up. The others are used if they join; see `ray monitor`.")
        yield dashboard, f"on the cluster's nodes {', '.join(alive)}"
    finally:
        ray.shutdown()


def _connect(address: str) -> str | None:
    """Connect so that the workers run this process's code, and return the dashboard's address."""
    import ray

    # A job has brought its code already. Ray follows the links in the package.
    runtime_env = {} if is_job() else {"py_modules": [str(Path(kneetune.__file__).parent)]}
    host, _, port = address.rpartition(":")
    try:
        if port.isdigit():  # Ray itself would keep trying a closed port for many minutes
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        with sigterm_handler_kept():
            context = ray.init(address, runtime_env=runtime_env, log_to_driver=False, logging_level=logging.CRITICAL)
    except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        cause = " ".join(str(error).split())[:300]
        raise UserError(
            f"the Ray cluster at {address} cannot be joined ({cause}); cluster=none runs without it"
        ) from error
    if not context.dashboard_url:
        return None
    return "http://" + context.dashboard_url.removeprefix("http://")


def _wait_for_nodes(expected: int) -> list[str]:
    """Wait a while for this many machines to join, and return the addresses of those that are up."""
    import ray

    deadline = time.monotonic() + JOIN_SECONDS
    while time.monotonic() < deadline:
        joined = {node["NodeManagerAddress"] for node in ray.nodes()}  # one that has died since is not waited for
        if len(joined) >= expected:
            break
        time.sleep(1)
    return sorted(node["NodeManagerAddress"] for node in ray.nodes() if node["Alive"])

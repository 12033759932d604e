"""Join a running cluster that this machine is a node of."""

import logging
import os
import signal
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import kneetune
from kneetune.errors import UserError
from kneetune.events import SUBMITTED
from kneetune.search.execution.cluster.embedded import TUNE_ENVIRONMENT
from kneetune.search.execution.cluster.find import bootstrap_config

JOIN_SECONDS = 90  # that the workers of a cluster may take to join, once `ray up` has returned


@contextmanager
def joined_ray(address: str, say: Callable[[str], None]) -> Iterator[tuple[str | None, str]]:
    """Yields the dashboard's address, and where the trials will run."""
    os.environ.update(TUNE_ENVIRONMENT)
    import ray

    on_term = signal.getsignal(signal.SIGTERM)
    submitted = SUBMITTED in os.environ  # then the job has brought the code
    code = {} if submitted else {"py_modules": [str(Path(kneetune.__file__).parent)]}
    try:
        host, _, port = address.rpartition(":")
        if port.isdigit():  # Ray itself would keep trying for many minutes
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        context = ray.init(address, runtime_env=code, log_to_driver=False, logging_level=logging.CRITICAL)
    except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        cause = " ".join(str(error).split())[:300]
        raise UserError(
            f"the Ray cluster at {address} cannot be joined ({cause}); cluster=none runs without it"
        ) from error
    signal.signal(signal.SIGTERM, on_term)
    try:
        expected = 1 + len(((bootstrap_config() or {}).get("provider") or {}).get("worker_ips", []))
        deadline = time.monotonic() + JOIN_SECONDS
        # A node that has joined and died is not waited for.
        while len({node["NodeManagerAddress"] for node in ray.nodes()}) < expected and time.monotonic() < deadline:
            time.sleep(1)
        alive = [node["NodeManagerAddress"] for node in ray.nodes() if node["Alive"]]
        if len(alive) < expected:
            say(f"Only {len(alive)} of {expected} nodes are up. The others are used if they join; see `ray monitor`.")
        dashboard = context.dashboard_url and f"http://{context.dashboard_url.removeprefix('http://')}"
        yield dashboard, f"on the cluster's nodes {', '.join(sorted(alive))}"
    finally:
        ray.shutdown()

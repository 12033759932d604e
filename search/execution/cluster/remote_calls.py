"""Work other than training runs on Ray as plain remote calls: timing a network, and scoring kept weights."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import ray

from kneetune.errors import UserError
from kneetune.search.execution.resources import Share
from kneetune.trainables.device import configure_process

PATIENCE = 20 * 60  # seconds without a worker: a cloud can take a quarter of that to bring one up


def starved(share: Share) -> UserError:
    """Return the error for a cluster that has given no worker for `PATIENCE` seconds."""
    return UserError(
        f"no worker with {share.cpus} CPU and {share.gpus:g} GPU came free in {PATIENCE // 60} minutes; "
        "`ray status` says what the cluster is waiting for. The same command goes on from what was saved."
    )


def map_on_ray[Result](
    function: Callable[..., Result], jobs: Sequence[tuple[Any, ...]], share: Share
) -> Iterator[Result]:
    """Call `function` on each tuple of arguments, `share.slots` calls at a time, and yield the results in order."""
    # A worker with a GPU ends after one call, so that no idle process holds the GPU's memory. Zero means no limit.
    max_calls = 1 if share.gpus else 0
    remote_call = ray.remote(num_cpus=share.cpus, num_gpus=share.gpus, max_calls=max_calls)(_call)
    named_call = remote_call.options(name=function.__name__)
    pending: deque[Any] = deque()
    for arguments in jobs:
        if len(pending) >= share.slots:
            yield wait_for(pending.popleft(), share)
        pending.append(named_call.remote(function, share.cpus, arguments))
    while pending:
        yield wait_for(pending.popleft(), share)


def _call[Result](function: Callable[..., Result], threads: int, arguments: tuple[Any, ...]) -> Result:
    configure_process(threads)
    return function(*arguments)


def wait_for(call: Any, share: Share) -> Any:
    """Return a call's result. It may run for long, but it may not wait for ever on a cluster where nothing runs."""
    last_busy = time.monotonic()
    while True:
        done, _ = ray.wait([call], timeout=10)
        if done:
            break
        if any_cpu_in_use():
            last_busy = time.monotonic()
        if time.monotonic() > last_busy + PATIENCE:
            raise starved(share)
    try:
        return ray.get(call)
    except ray.exceptions.RayError as error:
        cause = getattr(error, "cause", error)
        if isinstance(cause, UserError):
            raise cause from error
        raise UserError(f"a worker failed: {cause}") from error


def any_cpu_in_use() -> bool:
    return ray.available_resources().get("CPU", 0) < ray.cluster_resources().get("CPU", 0)

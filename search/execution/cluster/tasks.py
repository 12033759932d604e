"""Jobs other than training, as Ray tasks: timing a network, and scoring kept weights."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import ray

from kneetune.errors import UserError
from kneetune.search.execution.resources import Share
from kneetune.trainables.device import configure_process

Result = TypeVar("Result")
PATIENCE = 20 * 60  # seconds without a worker: a cloud can take a quarter of that to bring one up


def starved(share: Share) -> UserError:
    return UserError(
        f"no worker with {share.cpus} CPU and {share.gpus:g} GPU came free in {PATIENCE // 60} minutes; "
        "`ray status` says what the cluster is waiting for. The same command goes on from what was saved."
    )


def map_on_ray(function: Callable[..., Result], jobs: Sequence[tuple[Any, ...]], share: Share) -> Iterator[Result]:
    # Each task leaves its worker, so that no idle process holds a GPU's memory.
    task = ray.remote(num_cpus=share.cpus, num_gpus=share.gpus, max_calls=int(share.gpus > 0))(_call)
    ahead: deque[Any] = deque()
    for job in jobs:
        if len(ahead) >= share.slots:
            yield _result(ahead.popleft(), share)
        ahead.append(task.options(name=function.__name__).remote(function, share.cpus, job))
    while ahead:
        yield _result(ahead.popleft(), share)


def _call(function: Callable[..., Result], threads: int, job: tuple[Any, ...]) -> Result:
    configure_process(threads)
    return function(*job)


def _result(task: Any, share: Share) -> Any:
    """A task may run for long, but it may not wait for ever on a cluster where nothing runs."""
    busy = time.monotonic()
    while not ray.wait([task], timeout=10)[0]:
        if ray.available_resources().get("CPU", 0) < ray.cluster_resources().get("CPU", 0):
            busy = time.monotonic()
        if time.monotonic() > busy + PATIENCE:
            raise starved(share)
    try:
        return ray.get(task)
    except ray.exceptions.RayError as error:
        cause = getattr(error, "cause", error)
        raise UserError(str(cause) if isinstance(cause, UserError) else f"a worker failed: {cause}") from error

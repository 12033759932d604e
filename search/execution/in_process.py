"""Workers are where a run's work is done. The simplest are this process itself, without Ray."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

from kneetune.runs.storage import Storage
from kneetune.search.execution.checkup import Finding, check_up
from kneetune.search.execution.resources import Machine, Share
from kneetune.search.execution.running_leg import RunningLeg
from kneetune.search.scheduling.dispatcher import Dispatcher
from kneetune.trainables.device import configure_process, describe_device
from kneetune.trainables.settings import Settings


class Workers:
    """These workers train one trial at a time, here. `on_ray.RayWorkers` do the same with many."""

    storage: Storage | None = None

    def machines(self) -> list[Machine]:
        """List the machines that trials may run on."""
        return [Machine.this()]

    def at_once(self, trials: int) -> int:
        """Return how many of so many trials could run at once, given the resources."""
        return 1

    def device(self, precision: str, share: Share) -> str:
        """Name the hardware and the precision of a worker with this share."""
        return describe_device(precision, share.gpus > 0)

    def check(self, entries: Collection[str]) -> None:
        """Make sure that every node can read these cache entries."""

    def check_up(self, timed: Settings) -> dict[str, dict[str, list[Finding]]]:
        """Give each machine a checkup, and return the findings by machine and device."""
        return {"this machine": check_up(timed, self.storage)}

    def start(self) -> None:
        """Get ready to train."""

    def map[Result](
        self, function: Callable[..., Result], jobs: Sequence[tuple[Any, ...]], share: Share
    ) -> Iterator[Result]:
        """Yield `function(*job)` for each job, in order. Each job has a trial's resources."""
        configure_process(share.cpus * share.slots)
        return (function(*job) for job in jobs)

    def train(self, dispatcher: Dispatcher, share: Share, refresh: Callable[[], None]) -> None:
        """Train until the dispatcher has nothing left, calling `refresh` often."""
        configure_process(share.cpus)
        while leg := dispatcher.start_leg():
            _train_leg(dispatcher, RunningLeg(leg, share.gpus), refresh)


def _train_leg(dispatcher: Dispatcher, running: RunningLeg, refresh: Callable[[], None]) -> None:
    key = running.leg.spec.key
    goes_on = True
    while goes_on:
        result = running.train_epoch()
        goes_on = dispatcher.report(key, result)
        if result.save_due or not goes_on:
            dispatcher.commit(key, running.save())
        refresh()
    dispatcher.end_leg(key)

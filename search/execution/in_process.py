"""Where a run's work is done. This module has the simplest such place: this process, without Ray."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, TypeVar

from kneetune.files import remove
from kneetune.runs.storage import Storage
from kneetune.search.execution.resources import Machine, Share
from kneetune.search.scheduling.dispatcher import Dispatcher, Leg
from kneetune.trainables.device import Device, configure_process
from kneetune.trainables.trial import Trial

Result = TypeVar("Result")


def resume(leg: Leg, gpu: bool) -> Trial:
    trial = Trial(leg.spec, Device.find(leg.spec.settings.precision, gpu))
    if leg.checkpoint:
        with leg.checkpoint.opened() as folder:
            trial.load(folder)
    return trial


class Workers:
    """One trial at a time, here. `on_ray.RayWorkers` does the same on many."""

    storage: Storage | None = None

    def machines(self) -> list[Machine]:
        return [Machine.this()]

    def at_once(self, trials: int) -> int:
        return 1

    def check(self, entries: Collection[str]) -> None:
        """Make sure that every node can read these cache entries."""

    def start(self) -> None:
        """Get ready to train."""

    def map(self, function: Callable[..., Result], jobs: Sequence[tuple[Any, ...]], share: Share) -> Iterator[Result]:
        """`function(*job)` for each job, in order, each with a trial's resources."""
        configure_process(share.cpus * share.slots)
        return (function(*job) for job in jobs)

    def train(self, dispatcher: Dispatcher, share: Share, refresh: Callable[[], None]) -> None:
        """Run until the dispatcher has nothing left, calling `refresh` often."""
        configure_process(share.cpus)
        scratch = dispatcher.folder.scratch
        while leg := dispatcher.start_leg():
            trial, goes_on = resume(leg, share.gpus > 0), True
            while goes_on:
                result = trial.step()
                goes_on = dispatcher.report(leg.spec.key, result)
                if result.save_due or not goes_on:
                    scratch.mkdir()
                    trial.save(scratch)
                    dispatcher.commit(leg.spec.key, scratch)
                    remove(scratch)
                refresh()
            dispatcher.end_leg(leg.spec.key)

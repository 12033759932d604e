"""Workers on Ray: one that this command starts on this machine, or a cluster that it joins."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack
from typing import Any

from kneetune.errors import UserError
from kneetune.events import announce_ray
from kneetune.runs.storage import Storage
from kneetune.search.execution.checkup import Finding
from kneetune.search.execution.cluster.auth import token_hint
from kneetune.search.execution.cluster.embedded import embedded_ray
from kneetune.search.execution.in_process import Workers
from kneetune.search.execution.resources import Machine, Share
from kneetune.search.scheduling.dispatcher import Dispatcher
from kneetune.trainables.device import describe_device
from kneetune.trainables.settings import Settings

FEW = 2  # so few CPU workers save less time on a `map` than their start costs


class RayWorkers(Workers):
    """These workers join the cluster at `address`, or without one start a Ray when it is first needed.

    Either is left when `stack` closes. Ray may be imported only once its environment is set, so the modules that use
    it are imported late.
    """

    def __init__(
        self, stack: ExitStack, address: str | None, storage: Storage | None, say: Callable[[str], None]
    ) -> None:
        self.stack = stack
        self.address = address
        self.storage = storage
        self.say = say
        self.started = False
        if address:
            self.start()

    def start(self) -> None:
        if self.started:
            return
        self.started = True
        if self.address:
            self._join(self.address)
        else:
            dashboard = self.stack.enter_context(embedded_ray(Machine.this()))
            announce_ray("on this machine only", dashboard, token_hint())

    def _join(self, address: str) -> None:
        from kneetune.search.execution.cluster.joined import joined_ray

        dashboard, where = self.stack.enter_context(joined_ray(address, self.say))
        announce_ray(where, dashboard, token_hint())
        from kneetune.search.execution.cluster.nodes import driver_alone

        if self.storage is None and not driver_alone():
            raise UserError("storage: is needed with several nodes; give a shared folder, s3:// or gs://")

    def machines(self) -> list[Machine]:
        if self.address is None:
            return super().machines()
        from kneetune.search.execution.cluster.nodes import machines

        return machines()

    def at_once(self, trials: int) -> int:
        return trials

    def device(self, precision: str, share: Share) -> str:
        if self.address is None:
            return super().device(precision, share)
        (found,) = self.map(describe_device, [(precision, share.gpus > 0)], share)
        return f"{found}, on the first worker to come free"

    def check(self, entries: Collection[str]) -> None:
        if self.address:
            from kneetune.search.execution.cluster.nodes import check_nodes

            check_nodes(self.storage, entries)

    def check_up(self, timed: Settings) -> dict[str, dict[str, list[Finding]]]:
        if self.address is None:
            return super().check_up(timed)
        from kneetune.search.execution.cluster.nodes import check_up_nodes

        return check_up_nodes(timed, self.storage)

    def map[Result](
        self, function: Callable[..., Result], jobs: Sequence[tuple[Any, ...]], share: Share
    ) -> Iterator[Result]:
        if self.address is None and not share.gpus and min(share.slots, len(jobs)) <= FEW:
            return super().map(function, jobs, share)
        self.start()
        from kneetune.search.execution.cluster.remote_calls import map_on_ray

        return map_on_ray(function, jobs, share)

    def train(self, dispatcher: Dispatcher, share: Share, refresh: Callable[[], None]) -> None:
        from kneetune.search.execution.tune.experiment import run_experiment

        def recount() -> int:
            return share.room(self.machines())

        run_experiment(dispatcher, share, recount if self.address else None, refresh)

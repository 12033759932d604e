"""The driver's side of one leg on Ray: it tells the worker what to do next, and the dispatcher what came of it."""

from typing import Any

import ray

from kneetune.errors import UserError
from kneetune.runs.checkpoints import CannotWrite, is_full_disk
from kneetune.search.execution.tune.slots import Slots
from kneetune.search.execution.tune.trainable import Failure
from kneetune.search.scheduling.course import Leg
from kneetune.search.scheduling.dispatcher import Dispatcher
from kneetune.trainables.results import EpochResult


class RemoteLeg:
    def __init__(self, leg: Leg, dispatcher: Dispatcher, slots: Slots) -> None:
        self.leg = leg
        self.key = leg.spec.key
        self.dispatcher = dispatcher
        self.slots = slots
        self._worker: Any = None  # the actor's handle
        self._call: Any = None  # the reference to the answer of its latest call
        self._goes_on = True  # as the dispatcher said after the latest epoch

    def begin(self, worker: Any) -> None:
        """Set the actor that Tune has found for this leg to work."""
        self._worker = worker
        self._ask_for_epoch()

    def advance(self) -> bool:
        """Take the worker's answer, which must be ready, and make the next call. Return whether there was one."""
        try:
            answer = ray.get(self._call)
        except ray.exceptions.RayError as error:
            self.lose(error)
            return False
        if isinstance(answer, UserError):
            raise answer
        if isinstance(answer, Failure):
            gets_more_memory = answer.out_of_memory and self.slots.double(self.key)
            self.dispatcher.end_leg(self.key, None if gets_more_memory else answer.cause)
            return False
        if isinstance(answer, EpochResult):
            self._goes_on = self.dispatcher.report(self.key, answer)
            if answer.save_due or not self._goes_on:
                self._call = self._worker.write_checkpoint.remote()
                return True
        else:
            self.dispatcher.commit(self.key, answer)
        if self._goes_on:
            self._ask_for_epoch()
        else:
            self.dispatcher.end_leg(self.key)
        return self._goes_on

    def lose(self, cause: object) -> None:
        """Give the leg back to the dispatcher, as its worker is gone."""
        if is_full_disk(cause):  # every other leg would be lost too
            raise CannotWrite.at("a worker's temporary folder", cause)
        self.dispatcher.lose_leg(self.key, " ".join(str(cause).split())[-300:])

    def _ask_for_epoch(self) -> None:
        self._call = self._worker.train_epoch.options(name=self.leg.name).remote(self.leg)

"""The Ray Tune trainable: an actor that trains one leg after another."""

import traceback
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import ray
from ray import tune

from kneetune import cache
from kneetune.errors import DamagedFile, UserError
from kneetune.runs.checkpoints import CannotWrite, Saved, is_full_disk
from kneetune.search.execution.running_leg import RunningLeg
from kneetune.search.scheduling.course import Leg
from kneetune.trainables import gpu
from kneetune.trainables.device import configure_process
from kneetune.trainables.results import EpochResult

HANDLE = "handle"  # the key of the actor's handle in the result of a leg's first step


@dataclass(frozen=True)
class Failure:
    """An exception in a trial. It would recur, so it is an answer: only a lost worker's leg is tried again."""

    cause: str
    out_of_memory: bool


class Worker(tune.Trainable):
    """Tune places this actor and reuses it. Its config is a leg's `name`, its `threads` and its `gpus`.

    The work is in `train_epoch` and `write_checkpoint`, which the driver calls through the actor's handle. That lets
    each epoch be a task with its trial's name in the dashboard, where Tune's own calls are all named alike.
    An actor takes its calls in order, so Tune's next `step` returns just when that work is done.
    """

    def setup(self, config: dict[str, Any]) -> None:
        self.held = ExitStack()
        self.reset_config(config)

    def cleanup(self) -> None:
        self.held.close()

    def reset_config(self, config: dict[str, Any]) -> bool:
        configure_process(config["threads"])
        self.gpus: float = config["gpus"]
        self.running: RunningLeg | None = None
        self.held.close()
        return True

    def step(self) -> dict[str, Any]:
        # Whatever its verbosity, Tune announces the end of a trial whose last result was empty.
        result: dict[str, Any] = {"ready": True}
        if self.iteration == 0:
            result[HANDLE] = ray.get_runtime_context().current_actor
        return result

    def train_epoch(self, leg: Leg) -> EpochResult | Failure | UserError:
        """Train the leg's next epoch, beginning the leg if this is its first."""
        return self._answer(lambda: self._train_epoch(leg))

    def write_checkpoint(self) -> Saved | Failure | UserError | None:
        assert self.running is not None
        return self._answer(self.running.save)

    def begin(self, leg: Leg) -> RunningLeg:
        """Fetch what the leg reads, and load its trial."""
        self.held.enter_context(cache.in_use())
        if leg.destination.storage:
            for entry in leg.spec.entries:
                leg.destination.storage.fetch(entry)
        return RunningLeg(leg, self.gpus)

    def _train_epoch(self, leg: Leg) -> EpochResult:
        if self.running is None:
            self.running = self.begin(leg)
        result = self.running.train_epoch()
        figures = result.figures
        print(f"{leg.name}: epoch {figures.epoch}, loss {figures.train_loss:.4f}, score {figures.score:.4f}")
        return result

    def _answer[Answer](self, work: Callable[[], Answer]) -> Answer | Failure | UserError:
        """Do the work. If it raises, answer with the trial's failure, or with an error that must end the search."""
        try:
            return work()
        except (CannotWrite, DamagedFile, gpu.UnusableGpu) as error:
            return error
        except Exception as error:
            traceback.print_exc()
            self.running = None
            if is_full_disk(error):
                return CannotWrite.at("a worker's cache or temporary folder", error)
            if gpu.is_broken():  # every later trial would fail here too. The leg starts again on a new worker
                ray.actor.exit_actor()
            return _failure(error)


def _failure(error: Exception) -> Failure:
    cause = f"{type(error).__name__}: {' '.join(str(error).split())[:500]}"
    return Failure(cause, gpu.is_out_of_memory(error))

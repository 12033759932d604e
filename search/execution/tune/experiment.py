"""One Ray Tune experiment over all cells. Each Tune trial is one leg; the dispatcher makes every decision."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from kneetune.errors import UserError
from kneetune.runs.storage import Place, Storage
from kneetune.search.execution.cluster import tasks
from kneetune.search.execution.resources import Share
from kneetune.search.execution.tune.controller import IdleWorkers, drop_bookkeeping, forget_ended_legs
from kneetune.search.execution.tune.trainable import Worker
from kneetune.search.scheduling.dispatcher import Dispatcher

MAX_AT_ONCE = 4096
RECOUNT_SECONDS = 5
DISK_FULL = ("No space left on device", "Disk quota exceeded", "PytorchStreamWriter failed", "unexpected pos")


class Slots:
    """How many legs may run, and each trial's share of a GPU. `recount` follows a cluster that grows and shrinks."""

    def __init__(self, share: Share, recount: Callable[[], int] | None) -> None:
        self.share, self.recount, self.count, self.counted = share, recount, share.slots, -math.inf
        self.raised: dict[str, float] = {}  # of the trials that have run out of memory

    def gpus(self, key: str) -> float:
        return self.raised.get(key, self.share.gpus)

    def double(self, key: str) -> bool:
        """Returns whether there was any more to give."""
        if not 0 < self.gpus(key) < 1:
            return False
        self.raised[key] = min(1.0, 2 * self.gpus(key))
        return True

    def free(self, running: list[str]) -> bool:
        if self.recount and time.monotonic() > self.counted + RECOUNT_SECONDS:
            self.count, self.counted = self.recount(), time.monotonic()
        used = sum(self.gpus(key) / self.share.gpus if self.share.gpus else 1 for key in running)
        return used + 1 <= max(1, self.count) + 1e-6


class _Stateless:
    """Tune pickles its parts for `Tuner.restore`. Ours hold the terminal, and their state is the run folder."""

    def __getstate__(self) -> dict[str, Any]:
        return {}


class LegSearcher(_Stateless, Searcher):
    def __init__(self, dispatcher: Dispatcher, slots: Slots) -> None:
        super().__init__()
        self.dispatcher, self.slots = dispatcher, slots

    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:
        if not self.slots.free(list(self.dispatcher.unsaved)):
            return None
        if leg := self.dispatcher.start_leg():
            mirror, share = self.dispatcher.folder.mirror, self.slots.share
            gpus = self.slots.gpus(leg.spec.key)
            return {"leg": leg, "threads": share.cpus, "gpus": gpus, "storage": mirror and mirror.storage}
        return Searcher.FINISHED if self.dispatcher.finished else None

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The recorder tells the dispatcher, once the checkpoint is safe."""

    def get_state(self) -> dict[str, Any]:
        return {}

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()


class CellScheduler(_Stateless, FIFOScheduler):
    """Ends a leg where its own cell's ladder has a rung. Tune then saves a checkpoint."""

    def __init__(self, dispatcher: Dispatcher, slots: Slots) -> None:
        super().__init__()
        self.dispatcher, self.slots, self.idle = dispatcher, slots, IdleWorkers()

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        """Idle workers go where a cluster could shrink, a trial needs their share of a GPU, or they may be dead."""
        controller, slots = tune_controller._tune_controller, self.slots
        drop_bookkeeping(controller)
        forget_ended_legs(controller)
        self.idle.keep(controller, 0 if slots.recount or slots.raised or self.dispatcher.losses else slots.count)
        return super().choose_trial_to_run(tune_controller)

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        goes_on = "epoch" in result and self.dispatcher.report(_key(trial), result["epoch"])
        return self.CONTINUE if goes_on else self.STOP


class Recorder(_Stateless, tune.Callback):
    def __init__(self, dispatcher: Dispatcher, slots: Slots, scratch: Storage, refresh: Callable[[], None]) -> None:
        self.dispatcher, self.slots, self.scratch, self.refresh = dispatcher, slots, scratch, refresh
        self.write_error: str | None = None
        self.running: set[str] = set()
        self.busy = time.monotonic()

    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        """Workers are reused, so it is each epoch's task that carries the trial's name in the dashboard."""
        self.running.add(trial.trial_id)
        actor = trial.temporary_state.ray_actor
        vars(actor).pop("train", None)
        actor.train = actor.train.options(name=trial.config["leg"].name)

    def on_trial_save(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        if "failure" not in trial.last_result:
            self._write(self._commit, trial)

    def on_trial_complete(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self.running.discard(trial.trial_id)
        failure = trial.last_result.get("failure")
        if self._disk_is_full(failure) or (trial.last_result.get("out_of_memory") and self.slots.double(_key(trial))):
            failure = None
        self._write(self.dispatcher.end_leg, _key(trial), failure)
        with suppress(OSError):
            self.scratch.delete(self._name(trial.path))

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        """Tune's own retries pass over a worker that dies between two legs, so a lost leg is simply issued again."""
        self.running.discard(trial.trial_id)
        cause = " ".join(str(trial.get_error() or "it died").split())
        if not self._disk_is_full(cause):
            self._write(self.dispatcher.lose_leg, _key(trial), cause[-300:])

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        if self.write_error:
            raise UserError(
                f"a checkpoint or record cannot be written ({self.write_error}). "
                "What was recorded is safe: mend that, and run the same command to go on."
            )
        if self.running:
            self.busy = time.monotonic()
        elif time.monotonic() > self.busy + tasks.PATIENCE:
            raise tasks.starved(self.slots.share)
        self.refresh()

    def _commit(self, trial: Trial) -> None:
        with Place(self._name(trial.checkpoint.path), self.scratch).local() as checkpoint:
            self.dispatcher.commit(_key(trial), checkpoint)

    def _name(self, path: str) -> str:
        return path.removeprefix(self.scratch.path(""))

    def _disk_is_full(self, cause: str | None) -> bool:
        """Every other trial would meet the same, after using its GPU time."""
        if cause and any(sign in cause for sign in DISK_FULL):
            self.write_error = "a worker's disk, or the storage, is full"
        return self.write_error is not None

    def _write(self, action: Callable[..., None], *arguments: Any) -> None:
        """Tune would take an exception here for the trial's fault, so it waits for the end of the step."""
        try:
            if not self.write_error:
                action(*arguments)
        except OSError as error:
            self.write_error = f"{self.dispatcher.folder.path}: {error}"


def run_experiment(
    dispatcher: Dispatcher, share: Share, recount: Callable[[], int] | None, refresh: Callable[[], None]
) -> None:
    """Run until the dispatcher has nothing left. `refresh` is called several times a second."""
    folder, slots = dispatcher.folder, Slots(share, recount)
    mirror = folder.mirror
    scratch, name = (mirror.storage, mirror.scratch) if mirror else (Storage(str(folder.path)), folder.scratch.name)
    scratch.delete(name)
    if scratch.shared_folder:
        scratch.make_folder(name)
    try:
        tune.Tuner(
            tune.with_resources(Worker, lambda config: {"cpu": config["threads"], "gpu": config["gpus"]}),
            tune_config=tune.TuneConfig(
                search_alg=LegSearcher(dispatcher, slots),
                scheduler=CellScheduler(dispatcher, slots),
                num_samples=-1,
                max_concurrent_trials=MAX_AT_ONCE,
                reuse_actors=True,
                trial_name_creator=lambda trial: trial.config["leg"].name,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name="legs",
                storage_path=scratch.path(name),
                storage_filesystem=None if scratch.shared_folder else scratch.opened[0],
                callbacks=[Recorder(dispatcher, slots, scratch, refresh)],
                checkpoint_config=tune.CheckpointConfig(num_to_keep=1, checkpoint_at_end=True),
                verbose=0,
            ),
        ).fit()
    finally:
        with suppress(OSError):
            scratch.delete(name)


def _key(trial: Trial) -> str:
    return trial.config["leg"].spec.key

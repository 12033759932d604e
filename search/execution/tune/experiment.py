"""One Ray Tune experiment over all cells. Each of its trials is one leg, and the dispatcher makes every decision.

Tune finds a worker for each leg, asks an autoscaler for more, and notices when one is lost. It saves no checkpoints,
so it needs no shared storage. Only its documented hooks are used: a searcher, a scheduler and a trainable.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from kneetune.search.execution.cluster import remote_calls
from kneetune.search.execution.resources import Share
from kneetune.search.execution.tune.remote_leg import RemoteLeg
from kneetune.search.execution.tune.slots import Slots
from kneetune.search.execution.tune.trainable import HANDLE, Worker
from kneetune.search.scheduling.dispatcher import Dispatcher

MAX_AT_ONCE = 4096  # without a limit, Tune asks for only one new worker at a time


class Legs:
    """The legs under way, and the workers that wait for their next one.

    Tune keeps only one worker that has no trial, and the others would start afresh, imports and all, after each wait
    at a rung. So when a leg ends, its Tune trial is left *idle*, until a new leg can have its worker.
    """

    def __init__(self, dispatcher: Dispatcher, slots: Slots) -> None:
        self.dispatcher = dispatcher
        self.slots = slots
        self.under_way: dict[str, RemoteLeg] = {}  # by the id of their Tune trial
        self._idle: list[Trial] = []
        self._has_new_leg = False  # since idle trials were last released

    def issue(self, trial_id: str) -> dict[str, Any] | None:
        """Start a leg if one can start now, and return the config of its Tune trial."""
        if self._has_new_leg and self._idle:  # Tune can hand over only one worker at each of its steps
            return None
        if not self.slots.has_room(self.dispatcher.unsaved):
            return None
        leg = self.dispatcher.start_leg()
        if leg is None:
            return None
        self.under_way[trial_id] = RemoteLeg(leg, self.dispatcher, self.slots)
        self._has_new_leg = True
        return {"name": leg.name, "threads": self.slots.share.cpus, "gpus": self.slots.gpus(leg.spec.key)}

    def make_idle(self, trial: Trial) -> None:
        del self.under_way[trial.trial_id]
        self._idle.append(trial)

    def release_idle(self) -> list[Trial]:
        """Return the idle trials to stop now."""
        could_shrink = self.slots.recount is not None
        gpu_share_is_wanted = bool(self.slots.raised)
        may_be_dead = bool(self.dispatcher.losses)
        if could_shrink or gpu_share_is_wanted or may_be_dead or not self.under_way:
            count = len(self._idle)
        else:
            count = 1 if self._has_new_leg else 0
        self._has_new_leg = False
        released = self._idle[:count]
        del self._idle[:count]
        return released


class _Stateless:
    """Tune pickles its parts for `Tuner.restore`. Ours hold the terminal, and their state is the run folder."""

    def __getstate__(self) -> dict[str, Any]:
        return {}


class LegSearcher(_Stateless, Searcher):
    """It gives Tune a trial for each leg that the dispatcher starts."""

    def __init__(self, legs: Legs) -> None:
        super().__init__()
        self.legs = legs

    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:
        if self.legs.dispatcher.finished:
            return Searcher.FINISHED
        return self.legs.issue(trial_id)

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """Do nothing: the scheduler has told the dispatcher."""

    def get_state(self) -> dict[str, Any]:
        return {}

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()


class LegScheduler(_Stateless, FIFOScheduler):
    """It moves each leg on whenever its worker has ended a step."""

    def __init__(self, legs: Legs, refresh: Callable[[], None]) -> None:
        super().__init__()
        self.legs = legs
        self.refresh = refresh
        self._error: Exception | None = None
        self._working: set[str] = set()  # the ids of the trials that have a worker and a leg
        self._worked_at = time.monotonic()

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        leg = self.legs.under_way[trial.trial_id]
        if HANDLE in result:
            self._working.add(trial.trial_id)
            leg.begin(result[HANDLE])
            return self.CONTINUE
        with self._raising_later():
            if leg.advance():
                return self.CONTINUE
        self._working.discard(trial.trial_id)
        self.legs.make_idle(trial)
        return self.NOOP

    def on_trial_error(self, tune_controller: Any, trial: Trial) -> None:
        """Have a lost leg issued again. Tune's own retries would pass over a worker that dies between two legs."""
        self._working.discard(trial.trial_id)
        leg = self.legs.under_way.pop(trial.trial_id, None)
        if leg:
            with self._raising_later():
                leg.lose(trial.get_error() or "it died")

    def choose_trial_to_run(self, tune_controller: Any) -> None:
        """Do what is due at each of Tune's steps. Left without a choice, Tune starts its pending trials in order."""
        if self._error:
            raise self._error
        self.legs.dispatcher.ledger.check()
        if self._working:
            self._worked_at = time.monotonic()
        elif time.monotonic() > self._worked_at + remote_calls.PATIENCE:
            raise remote_calls.starved(self.legs.slots.share)
        for trial in self.legs.release_idle():
            tune_controller.stop_trial(trial)
        self.refresh()

    @contextmanager
    def _raising_later(self) -> Iterator[None]:
        """Keep an error for Tune's next step. Raised in a trial's hook, it would be buried in one of Tune's own."""
        try:
            yield
        except Exception as error:
            self._error = self._error or error


def run_experiment(
    dispatcher: Dispatcher, share: Share, recount: Callable[[], int] | None, refresh: Callable[[], None]
) -> None:
    """Train until the dispatcher has nothing left. `refresh` is called several times a second."""
    legs = Legs(dispatcher, Slots(share, recount))
    tune_config = tune.TuneConfig(
        search_alg=LegSearcher(legs),
        scheduler=LegScheduler(legs, refresh),
        num_samples=-1,
        max_concurrent_trials=MAX_AT_ONCE,
        reuse_actors=True,
        trial_name_creator=lambda trial: trial.config["name"],
        trial_dirname_creator=lambda trial: trial.trial_id,
    )
    trainable = tune.with_resources(Worker, lambda config: {"cpu": config["threads"], "gpu": config["gpus"]})
    with TemporaryDirectory(prefix="kneetune-") as unread:  # Tune insists on a place for its own notes
        run_config = tune.RunConfig(
            name="legs",
            storage_path=unread,
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            verbose=0,
        )
        tune.Tuner(trainable, tune_config=tune_config, run_config=run_config).fit()

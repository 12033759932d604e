"""One Ray Tune experiment over all cells. Each Tune trial is one leg; the dispatcher makes every decision."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from search.cluster.resources import Share
from search.tuning.dispatch import Dispatcher
from search.tuning.worker import Worker
from trainables.errors import UserError


class _Stateless:
    """Tune pickles its parts for `Tuner.restore`. Ours hold the terminal, and their state is the run folder."""

    def __getstate__(self) -> dict[str, Any]:
        return {}


class LegSearcher(_Stateless, Searcher):
    def __init__(self, dispatcher: Dispatcher, share: Share) -> None:
        super().__init__()
        self.dispatcher, self.share = dispatcher, share

    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:
        if leg := self.dispatcher.start_leg():
            return {"leg": leg, "threads": self.share.cpus, "gpu": self.share.gpus > 0}
        return Searcher.FINISHED if self.dispatcher.finished else None

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The recorder tells the dispatcher, once the checkpoint is safe."""

    def get_state(self) -> dict[str, Any]:
        return {}

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()


class CellScheduler(_Stateless, FIFOScheduler):
    """Ends a leg where its own cell's ladder has a rung. Tune then saves a checkpoint."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__()
        self.dispatcher = dispatcher

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        goes_on = "epoch" in result and self.dispatcher.report(_key(trial), result["epoch"])
        return self.CONTINUE if goes_on else self.STOP


class Recorder(_Stateless, tune.Callback):
    def __init__(self, dispatcher: Dispatcher, refresh: Callable[[], None]) -> None:
        self.dispatcher, self.refresh = dispatcher, refresh
        self.write_error: OSError | None = None

    def on_trial_save(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        if "failure" not in trial.last_result:
            self._write(self.dispatcher.commit, _key(trial), Path(trial.checkpoint.path))

    def on_trial_complete(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self._write(self.dispatcher.end_leg, _key(trial), trial.last_result.get("failure"))
        shutil.rmtree(trial.path, ignore_errors=True)

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        """Tune's own retries pass over a worker that dies between two legs, so a lost leg is simply issued again."""
        cause = " ".join(str(trial.get_error() or "it died").split())[-300:]
        self._write(self.dispatcher.lose_leg, _key(trial), cause)

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        if self.write_error:
            raise UserError(
                f"{self.dispatcher.folder.path}: cannot be written ({self.write_error}). "
                "What was recorded is safe: mend that, and run the same command to go on."
            )
        self.refresh()

    def _write(self, action: Callable[..., None], *arguments: Any) -> None:
        """Tune would take an exception here for the trial's fault, so it waits for the end of the step."""
        try:
            action(*arguments)
        except OSError as error:
            self.write_error = error


def run_experiment(dispatcher: Dispatcher, share: Share, refresh: Callable[[], None]) -> None:
    """Run until the dispatcher has nothing left. `refresh` is called several times a second."""
    tune.Tuner(
        tune.with_resources(Worker, {"cpu": share.cpus, "gpu": share.gpus}),
        tune_config=tune.TuneConfig(
            search_alg=LegSearcher(dispatcher, share),
            scheduler=CellScheduler(dispatcher),
            num_samples=-1,
            max_concurrent_trials=share.slots,
            reuse_actors=True,
            trial_name_creator=lambda trial: f"{trial.config['leg'].spec.cell.name}-{_key(trial)}",
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name="legs",
            storage_path=str(dispatcher.folder.scratch),
            callbacks=[Recorder(dispatcher, refresh)],
            checkpoint_config=tune.CheckpointConfig(num_to_keep=1, checkpoint_at_end=True),
            verbose=0,
        ),
    ).fit()


def _key(trial: Trial) -> str:
    return trial.config["leg"].spec.key

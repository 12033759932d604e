"""A trial: one recipe on one cell, advanced an epoch at a time over all its folds and repeats."""

import math
import time
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from kneetune.cache import verified
from kneetune.data.splits import TRAIN
from kneetune.errors import DamagedFile
from kneetune.kinds import direction
from kneetune.trainables.device import Device, to_cpu
from kneetune.trainables.learner import Learner, scored_weights
from kneetune.trainables.loop import train_one_epoch
from kneetune.trainables.models.blank import BlankWeights
from kneetune.trainables.results import STATE, WEIGHTS, Epoch, EpochResult
from kneetune.trainables.schedules import learning_rate
from kneetune.trainables.spec import TrialSpec
from kneetune.trainables.weights import RETRAIN, Weights, load_replicas, save_replicas

SAVE_SECONDS = 60  # the most work that a crash may cost, unless one epoch takes longer
REPLICAS = "members"  # the key of the replicas' states in a checkpoint
RESAMPLES = 40  # of the exams, for a score's standard error


@dataclass
class Replica:
    """A replica is one fold of one repeat. It trains a network of its own."""

    fold: int
    repeat: int
    state: dict[str, Any] | None = None  # its learner's, in host memory, while another replica has the device


class Trial:
    """A trial trains its replicas in turn, with one of them on the device at a time.

    Every random draw derives from the spec, the replica and the epoch. So nothing carries over from earlier work in
    the process, and a loaded trial goes on exactly as an uninterrupted one does.
    """

    def __init__(self, spec: TrialSpec, device: Device) -> None:
        self.spec = spec
        self.device = device
        self.training = spec.cell.task_family.training
        self.task = self.training.task(spec)
        self.fold = np.full_like(self.task.fold, TRAIN) if spec.refit else self.task.fold
        self.held_out = np.flatnonzero(self.task.usable & (self.fold >= 0))
        folds = self.task.fold.max() + 1
        self.replicas = [Replica(fold, repeat) for repeat in range(spec.repeats) for fold in range(folds)]
        self.active: Replica | None = None  # the one whose state is in `learner`
        self.learner: Learner | None = None
        self.epoch = 0  # how many are done
        self.unsaved_seconds = 0.0
        self.best_merit: tuple[float, float] = (-math.inf, -math.inf)
        self.best_weights: list[Weights] = []  # of each replica

    def step(self) -> EpochResult:
        """Train every replica for one epoch, and score their pooled outputs on the exams that they held out."""
        started = time.perf_counter()
        self.epoch += 1
        outputs = np.full((self.spec.repeats, len(self.held_out), len(self.task.outputs)), np.nan)
        means = _means([self._advance(replica, outputs[replica.repeat]) for replica in self.replicas])
        fields = means | self._scores(outputs, means)
        figures = Epoch.model_validate(fields | {"epoch": self.epoch, "seconds": time.perf_counter() - started})
        self._keep_if_best(figures)
        self.unsaved_seconds += figures.seconds
        return EpochResult(
            figures=figures,
            rows=self.held_out,
            names=self.task.outputs,
            outputs=outputs,
            save_due=self.unsaved_seconds + figures.seconds > SAVE_SECONDS,
            threads=torch.get_num_threads(),
            device=str(self.device),
        )

    def save(self, folder: Path) -> None:
        """Write the best weights, and also all that is needed to go on, unless the last epoch is done."""
        # The images are mapped from the cache, so damage to it since they were opened may have reached the weights.
        for entry in self.spec.entries:
            verified(entry)
        self.unsaved_seconds = 0.0
        save_replicas(self.best_weights, folder / WEIGHTS)
        if self.epoch < self.spec.settings.epochs:
            states = [self._state(replica) for replica in self.replicas]
            torch.serialization.set_crc32_options(False)  # the record has the file's SHA-256
            # Given a path, PyTorch would hide the system's reason for a failed write, such as a full disk.
            with (folder / STATE).open("wb") as file:
                torch.save({"epoch": self.epoch, "best_merit": self.best_merit, REPLICAS: states}, file)

    def load(self, folder: Path) -> None:
        """Go on from what `save` wrote. The folder may be deleted afterwards."""
        try:
            saved = torch.load(folder / STATE, map_location="cpu", weights_only=True)
            self.epoch = saved["epoch"]
            self.best_merit = saved["best_merit"]
            for replica, state in zip(self.replicas, saved[REPLICAS], strict=True):
                replica.state = state
        except MemoryError:
            raise
        except Exception as error:  # unpickling damaged bytes can raise almost any kind
            raise DamagedFile(folder / STATE, RETRAIN) from error
        self.active = None
        self.best_weights = to_cpu(load_replicas(folder / WEIGHTS))

    def _advance(self, replica: Replica, outputs: np.ndarray) -> dict[str, float]:
        """Train one replica for an epoch, fill in its rows of `outputs`, and return the figures that it has."""
        task = self.task
        learner = self._activate(replica)
        seed = self.spec.seed_for(replica.fold, replica.repeat, epoch=self.epoch)
        torch.manual_seed(seed)
        training_set = task.training_set(np.flatnonzero(task.usable & (self.fold != replica.fold)))
        steps = training_set.steps
        last_rate = learning_rate(self.spec.settings, steps, learner.tuning_losses, steps - 1)

        batches = training_set.epoch(seed, self.device.batch_threads)
        train_loss = train_one_epoch(learner, batches, task.loss, steps)
        if not math.isfinite(train_loss):
            return {"lr": last_rate, "train_loss": math.inf, "tuning_loss": math.inf}
        figures = {"lr": last_rate, "train_loss": train_loss}

        own = self.fold[self.held_out] == replica.fold
        if own.any():  # it may be that none of this fold's exams has a label for this cell
            evaluation = task.evaluate(learner.scored, replica.fold, self.epoch, self.device)
            outputs[own] = evaluation.values
            figures["tuning_loss"] = evaluation.loss if math.isfinite(evaluation.loss) else math.inf
            if evaluation.slice_score is not None:
                figures["slice_score"] = evaluation.slice_score
        learner.tuning_losses.append(figures.get("tuning_loss", train_loss))
        return figures

    def _scores(self, outputs: np.ndarray, means: dict[str, float]) -> dict[str, Any]:
        """Return the fields of an `Epoch` that come from the outputs on the held-out exams."""
        if self.spec.refit:
            return {"scored": False, "score": math.nan, "tuning_loss": math.nan}
        if not (math.isfinite(means["train_loss"]) and math.isfinite(means["tuning_loss"])):
            return {"score": math.nan}
        pooled = outputs.mean(axis=0)
        return {
            "score": self.task.score(self.held_out, pooled),
            "replica_scores": self._replica_scores(outputs) if len(self.replicas) > 1 else [],
            "score_error": self._score_error(pooled) if self.spec.measures_error else 0,
        }

    def _score_error(self, outputs: np.ndarray) -> float:
        """Return the deviation of the score over resamples of the held-out exams, which are the same in every trial."""
        draws = np.random.default_rng(0).integers(len(outputs), size=(RESAMPLES, len(outputs)))
        scores = np.array([self.task.score(self.held_out[drawn], outputs[drawn]) for drawn in draws])
        defined = scores[np.isfinite(scores)]  # a resample may lack a class
        return float(defined.std()) if len(defined) else 0

    def _replica_scores(self, outputs: np.ndarray) -> list[float]:
        """Score each replica alone, which shows the noise of training. A fold that cannot be scored gives NaN."""
        scores = []
        for replica in self.replicas:
            own = self.fold[self.held_out] == replica.fold
            scores.append(self.task.score(self.held_out[own], outputs[replica.repeat, own]) if own.any() else math.nan)
        return scores

    def _keep_if_best(self, figures: Epoch) -> None:
        """Keep the weights of the best epoch so far. For a refit, which has no score, that is the latest."""
        merit = figures.merit(direction(self.spec.objective)) if figures.scored else (figures.epoch, 0)
        if not figures.diverged and merit > self.best_merit:
            self.best_merit = merit
            self.best_weights = [to_cpu(scored_weights(self._state(replica))) for replica in self.replicas]

    def _activate(self, replica: Replica) -> Learner:
        """Put this replica on the device, in place of the one that is there, and return its learner."""
        if self.learner and self.active:
            if self.active is replica:
                return self.learner
            self.active.state = to_cpu(self.learner.state_dict())
        if self.learner is None or replica.state is None:
            self.learner = None  # free the device first
            self.learner = self._new_learner(replica)
        if replica.state:
            self.learner.load_state_dict(replica.state)
        replica.state = None
        self.active = replica
        return self.learner

    def _new_learner(self, replica: Replica) -> Learner:
        torch.manual_seed(self.spec.seed_for(replica.fold, replica.repeat))
        with BlankWeights() if replica.state else nullcontext():
            network = self.training.network(self.spec.settings, self.task.width, len(self.spec.cell.planes))
        if self.spec.weights and replica.state is None:
            network.start_from(self.spec.weights)
        return Learner(network, self.device)

    def _state(self, replica: Replica) -> dict[str, Any]:
        return replica.state or self._activate(replica).state_dict()


def _means(replicas: list[dict[str, float]]) -> dict[str, float]:
    """Average each figure over the replicas that have it. A figure that none has is left out."""
    means = {}
    for name in Epoch.MEANS:
        values = [figures.get(name, math.nan) for figures in replicas]
        known = [value for value in values if not math.isnan(value)]
        if known:
            means[name] = sum(known) / len(known)
    return means

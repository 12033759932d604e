"""A trial: one recipe on one cell, advanced an epoch at a time over all its folds and repeats."""

import math
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from trainables.classification import Classification
from trainables.data.augment import Policy
from trainables.data.batches import training_batches
from trainables.data.cache import Views, load_targets
from trainables.device import Device, to_cpu
from trainables.loop import infer, train_one_epoch
from trainables.models.backbones import load_weights
from trainables.models.mrnet import MRNet
from trainables.optimizers import learning_rate, make_optimizer
from trainables.predictor import Weights, load_members, save_members
from trainables.results import STATE, WEIGHTS, Epoch, EpochResult
from trainables.settings import Settings, TrialSpec

SAVE_SECONDS = 60  # the most work that a crash may cost, unless one epoch takes longer


class Learner:
    """One network with its optimizer, on the device."""

    def __init__(self, settings: Settings, outputs: int, weights: str | None, device: Device) -> None:
        model = MRNet(settings, outputs)
        if weights:
            load_weights(model.backbone, weights)
        self.model = device.place(model)
        self.optimizer = make_optimizer(model.parameters(), settings)
        self.scaler = device.scaler()
        self.tuning_losses: list[float] = []

    def state_dict(self) -> dict[str, Any]:
        parts = {name: getattr(self, name).state_dict() for name in ("model", "optimizer", "scaler")}
        return parts | {"tuning_losses": self.tuning_losses}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name in ("model", "optimizer", "scaler"):
            getattr(self, name).load_state_dict(state[name])
        self.tuning_losses = list(state["tuning_losses"])


@dataclass
class Member:
    """One fold of one repeat. Its state waits in host memory while another member has the device."""

    fold: int
    repeat: int
    state: dict[str, Any] | None = None


class Trial:
    """Every random draw derives from the spec, the member and the epoch, so nothing carries over
    from earlier work in the process, and a loaded trial goes on exactly as an uninterrupted one.
    """

    def __init__(self, spec: TrialSpec, device: Device) -> None:
        self.spec, self.device = spec, device
        self.views = Views(spec.views)
        labels, self.fold = load_targets(spec.targets)
        self.task = Classification(labels, spec.objective)
        self.labelled = ~np.isnan(labels).all(axis=1)  # never true of a test exam
        self.held_out = np.flatnonzero(self.labelled & (self.fold >= 0))
        assert spec.settings.image_size and spec.settings.batch_size, "the plan fills them in"
        self.batch_size = spec.settings.batch_size
        self.policy = Policy(spec.settings.augment_p, spec.settings.image_size)
        folds = range(self.fold.max() + 1)
        self.members = [Member(fold, repeat) for repeat in range(spec.repeats) for fold in folds]
        self.active: tuple[Member, Learner] | None = None
        self.epoch = 0
        self.unsaved_seconds = 0.0
        self.best_merit = (-math.inf, -math.inf)
        self.best_weights: list[Weights] = []

    def step(self) -> EpochResult:
        """Train every member for one epoch, and score their pooled held-out outputs."""
        started = time.perf_counter()
        self.epoch += 1
        logits = np.zeros((self.spec.repeats, len(self.held_out), len(self.spec.cell.tasks)), np.float32)
        train_loss, tuning_loss, lr = np.nanmean([self._advance(m, logits[m.repeat]) for m in self.members], 0)
        outputs = self.task.outputs(logits)
        score = self.task.score(self.held_out, outputs.mean(axis=0)) if np.isfinite(logits).all() else math.nan
        figures = Epoch(
            epoch=self.epoch,
            train_loss=float(train_loss),
            tuning_loss=float(tuning_loss),
            score=score,
            lr=float(lr),
            seconds=time.perf_counter() - started,
        )
        if not figures.diverged and figures.merit(self.task.direction) > self.best_merit:
            self.best_merit = figures.merit(self.task.direction)
            self.best_weights = [to_cpu(self._state(member)["model"]) for member in self.members]
        self.unsaved_seconds += figures.seconds
        due = self.unsaved_seconds + figures.seconds > SAVE_SECONDS
        return EpochResult(figures, self.held_out, outputs, due, torch.get_num_threads(), str(self.device))

    def save(self, folder: Path) -> None:
        self.unsaved_seconds = 0.0
        save_members(self.best_weights, folder / WEIGHTS)
        if self.epoch < self.spec.settings.epochs:
            states = [self._state(member) for member in self.members]
            torch.save({"epoch": self.epoch, "best_merit": self.best_merit, "members": states}, folder / STATE)

    def load(self, folder: Path) -> None:
        saved = torch.load(folder / STATE, map_location="cpu", weights_only=True)
        self.epoch, self.best_merit, self.active = saved["epoch"], saved["best_merit"], None
        for member, state in zip(self.members, saved["members"], strict=True):
            member.state = state
        self.best_weights = to_cpu(load_members(folder / WEIGHTS))  # a copy: the folder may be deleted

    def _advance(self, member: Member, logits: np.ndarray) -> tuple[float, float, float]:
        """One member's epoch. Fills in its rows of `logits`; returns its two losses and its last rate."""
        learner = self._activate(member)
        seed = self.spec.seed_for(member.fold, member.repeat, self.epoch)
        torch.manual_seed(seed)
        training = np.flatnonzero(self.labelled & (self.fold != member.fold))
        targets = self.task.targets(training)
        batches = training_batches(self.views, training, self.policy, self.batch_size, seed)
        steps = math.ceil(len(training) / self.batch_size)
        rate_at = partial(learning_rate, self.spec.settings, steps, tuple(learner.tuning_losses))
        lr = rate_at(steps - 1)
        train_loss = train_one_epoch(
            learner.model,
            ((batch, targets[rows]) for batch, rows in batches),
            self.task.loss,
            learner.optimizer,
            rate_at,
            learner.scaler,
            self.device,
        )
        if not math.isfinite(train_loss):
            logits[:] = math.nan
            return math.inf, math.inf, lr
        own = self.fold[self.held_out] == member.fold
        if not own.any():  # none of this fold's exams has a label for this cell
            learner.tuning_losses.append(train_loss)
            return train_loss, math.nan, lr
        rows = self.held_out[own]
        logits[own] = infer(learner.model, (self.views[row] for row in rows), self.device)
        tuning_loss = float(self.task.loss(torch.from_numpy(logits[own]), torch.from_numpy(targets[rows])))
        tuning_loss = tuning_loss if math.isfinite(tuning_loss) else math.inf
        learner.tuning_losses.append(tuning_loss)
        return train_loss, tuning_loss, lr

    def _activate(self, member: Member) -> Learner:
        """Put this member on the device, in place of the one that is there."""
        if self.active and self.active[0] is member:
            return self.active[1]
        if self.active:
            self.active[0].state = to_cpu(self.active[1].state_dict())
        if self.active and member.state:
            learner = self.active[1]
        else:
            self.active = None  # free the device first
            torch.manual_seed(self.spec.seed_for(member.fold, member.repeat))
            weights = None if member.state else self.spec.weights
            learner = Learner(self.spec.settings, len(self.spec.cell.tasks), weights, self.device)
        if member.state:
            learner.load_state_dict(member.state)
        member.state, self.active = None, (member, learner)
        return learner

    def _state(self, member: Member) -> dict[str, Any]:
        return member.state or self._activate(member).state_dict()

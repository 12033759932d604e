"""A trial: one recipe on one cell, advanced an epoch at a time over all its folds and repeats."""

import math
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from kneetune.kinds import direction
from kneetune.trainables.device import Device, to_cpu
from kneetune.trainables.learner import Learner
from kneetune.trainables.loop import train_one_epoch
from kneetune.trainables.optimizers import learning_rate
from kneetune.trainables.results import STATE, WEIGHTS, Epoch, EpochResult
from kneetune.trainables.settings import TrialSpec
from kneetune.trainables.tasks.task import Task
from kneetune.trainables.weights import Weights, load_members, save_members

SAVE_SECONDS = 60  # the most work that a crash may cost, unless one epoch takes longer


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
        self.task: Task = spec.cell.task_kind.training.task(spec)
        self.held_out = np.flatnonzero(self.task.usable & (self.task.fold >= 0))
        folds = range(self.task.fold.max() + 1)
        self.members = [Member(fold, repeat) for repeat in range(spec.repeats) for fold in folds]
        self.active: tuple[Member, Learner] | None = None
        self.epoch = 0
        self.unsaved_seconds = 0.0
        self.best_merit = (-math.inf, -math.inf)
        self.best_weights: list[Weights] = []

    def step(self) -> EpochResult:
        """Train every member for one epoch, and score their pooled held-out outputs."""
        started, task = time.perf_counter(), self.task
        self.epoch += 1
        outputs = np.full((self.spec.repeats, len(self.held_out), len(task.outputs)), np.nan)
        members = [self._advance(member, outputs[member.repeat]) for member in self.members]
        means = {name: _mean([figures.get(name, math.nan) for figures in members]) for name in Epoch.MEANS}
        sound = math.isfinite(means["train_loss"]) and math.isfinite(means["tuning_loss"])
        figures = Epoch(
            epoch=self.epoch,
            score=task.score(self.held_out, outputs.mean(axis=0)) if sound else math.nan,
            seconds=time.perf_counter() - started,
            **{name: value for name, value in means.items() if not math.isnan(value)},
        )
        merit = figures.merit(direction(self.spec.objective))
        if not figures.diverged and merit > self.best_merit:
            self.best_merit = merit
            states = (self._state(member) for member in self.members)
            self.best_weights = [to_cpu(state.get("scored", state["model"])) for state in states]
        self.unsaved_seconds += figures.seconds
        due = self.unsaved_seconds + figures.seconds > SAVE_SECONDS
        threads = torch.get_num_threads()
        return EpochResult(figures, self.held_out, task.outputs, outputs, due, threads, str(self.device))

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

    def _advance(self, member: Member, outputs: np.ndarray) -> dict[str, float]:
        """One member's epoch. Fills in its rows of `outputs`, and returns its figures."""
        learner, task = self._activate(member), self.task
        seed = self.spec.seed_for(member.fold, member.repeat, epoch=self.epoch)
        torch.manual_seed(seed)
        training = task.training_set(np.flatnonzero(task.usable & (task.fold != member.fold)))
        figures = {"lr": learning_rate(self.spec.settings, training.steps, learner.tuning_losses, training.steps - 1)}
        loss = figures["train_loss"] = train_one_epoch(learner, training.epoch(seed), task.loss, training.steps)
        if not math.isfinite(loss):
            return figures | {"train_loss": math.inf, "tuning_loss": math.inf}
        own = task.fold[self.held_out] == member.fold
        if own.any():  # or none of this fold's exams has a label for this cell
            found = task.evaluate(learner.scored, member.fold, self.epoch, self.device)
            outputs[own] = found.values
            loss = figures["tuning_loss"] = found.loss if math.isfinite(found.loss) else math.inf
            figures["slice_score"] = math.nan if found.slice_score is None else found.slice_score
        learner.tuning_losses.append(loss)
        return figures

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
            learner = Learner(self.spec.settings, self.task.width, len(self.spec.cell.planes), weights, self.device)
        if member.state:
            learner.load_state_dict(member.state)
        member.state, self.active = None, (member, learner)
        return learner

    def _state(self, member: Member) -> dict[str, Any]:
        return member.state or self._activate(member).state_dict()


def _mean(values: list[float]) -> float:
    known = [value for value in values if not math.isnan(value)]
    return sum(known) / len(known) if known else math.nan

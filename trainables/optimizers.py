"""Optimizers, and the learning rate as a pure function of the step and the tuning losses so far."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from kneetune.trainables.settings import Settings

IMPROVEMENT = 1e-4  # a plateau ends when the loss falls by this share


def make_optimizer(weights: Mapping[str, torch.Tensor], settings: Settings) -> torch.optim.Optimizer:
    """A group's rate is the schedule's times its `factor`. Frozen weights have no gradient, and are passed over."""
    lr, decay = settings.lr, settings.weight_decay
    groups: dict[float, list[torch.Tensor]] = {}
    for name, parameter in weights.items():
        groups.setdefault(1 if name.startswith("backbone.") else settings.head_lr_factor, []).append(parameter)
    parameters: list[dict[str, Any]] = [{"params": group, "factor": factor} for factor, group in groups.items()]
    if settings.optimizer == "rmsprop":  # with Keras's constants, as in the paper that uses it
        return torch.optim.RMSprop(parameters, lr, alpha=0.9, eps=1e-7, weight_decay=decay, foreach=True)
    if settings.optimizer == "sgd":
        return torch.optim.SGD(parameters, lr, momentum=0.9, weight_decay=decay, fused=True)
    kind = torch.optim.AdamW if settings.optimizer == "adamw" else torch.optim.Adam
    return kind(parameters, lr, weight_decay=decay, fused=True)


def learning_rate(settings: Settings, steps_an_epoch: int, losses: Sequence[float], step: int) -> float:
    """The rate at `step` (from 0) of the epoch that follows those whose tuning `losses` are given."""
    # Batching crops apart can add a step to an epoch; it repeats the last rate.
    done = len(losses) * steps_an_epoch + min(step, steps_an_epoch - 1)
    if done < settings.warmup_steps:
        return settings.lr * (done + 1) / settings.warmup_steps
    if settings.schedule == "constant":
        return settings.lr
    if settings.schedule == "cosine":
        progress = (done - settings.warmup_steps) / (settings.epochs * steps_an_epoch - settings.warmup_steps)
        return settings.lr * (1 + math.cos(math.pi * progress)) / 2
    rate, best, waited = settings.lr, math.inf, 0
    for loss in losses:
        best, waited = (loss, 0) if loss < best * (1 - IMPROVEMENT) else (best, waited + 1)
        if waited > settings.plateau_patience:
            rate, waited = rate * settings.plateau_factor, 0
    return rate

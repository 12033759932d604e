"""The optimizers, and their state in a checkpoint."""

from typing import Any

import torch
from torch import nn
from torch.optim import SGD, Adam, AdamW, Optimizer, RMSprop

from kneetune.trainables.fused_step import as_row
from kneetune.trainables.settings import Settings


def make_optimizer(network: nn.Module, settings: Settings) -> Optimizer:
    """Return the optimizer of all a network's weights. It passes over frozen ones, since they have no gradient."""
    groups = _parameter_groups(network, settings)
    decay = settings.weight_decay
    if settings.optimizer == "rmsprop":  # with Keras's constants, as in the paper that uses it
        return RMSprop(groups, settings.lr, alpha=0.9, eps=1e-7, weight_decay=decay, foreach=True)
    if settings.optimizer == "sgd":
        optimizer = SGD(groups, settings.lr, momentum=0.9, weight_decay=decay, fused=True)
        optimizer.register_step_pre_hook(_start_momentum_at_zero)
        return optimizer
    if settings.optimizer == "adamw":
        return AdamW(groups, settings.lr, weight_decay=decay, fused=True)
    return Adam(groups, settings.lr, weight_decay=decay, fused=True)


def set_rate(optimizer: Optimizer, rate: float) -> None:
    """Give each group of weights its multiple of the schedule's rate."""
    for group in optimizer.param_groups:
        group["lr"] = rate * group["factor"]


def optimizer_state(optimizer: Optimizer) -> dict[str, Any]:
    """Return an optimizer's state for a checkpoint, with each moment as one row, in its weight's memory order.

    A fused optimizer pairs a moment with its weight by their places in memory, so that order is what must be kept.
    """
    state = {}
    for number, values in optimizer.state_dict()["state"].items():
        state[number] = {name: as_row(value) for name, value in values.items()}
    return {"state": state}


def load_optimizer_state(optimizer: Optimizer, saved: dict[str, Any]) -> None:
    """Replace an optimizer's state by what `optimizer_state` returned. Its options stay those of the settings."""
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]
    state = {}
    for number, values in saved["state"].items():
        weight = weights[number]
        state[number] = {
            name: value if name == "step" else value.as_strided(weight.shape, weight.stride())
            for name, value in values.items()
        }
    optimizer.load_state_dict({"state": state, "param_groups": optimizer.state_dict()["param_groups"]})


def _parameter_groups(network: nn.Module, settings: Settings) -> list[dict[str, Any]]:
    """Group the weights by their `factor`: the multiple of the schedule's rate that they train at."""
    by_factor: dict[float, list[nn.Parameter]] = {}
    for name, weight in network.named_parameters():
        factor = 1 if name.startswith("backbone.") else settings.head_lr_factor
        by_factor.setdefault(factor, []).append(weight)
    return [{"params": weights, "factor": factor} for factor, weights in by_factor.items()]


def _start_momentum_at_zero(optimizer: Optimizer, *_: object) -> None:
    """Give each weight that is about to take its first step a momentum of zero.

    Fused SGD makes its buffers only when a whole group lacks them, so it would raise once more blocks are unfrozen.
    It also leaves them uninitialised if the float16 scaler skips that step.
    """
    for group in optimizer.param_groups:
        for weight in group["params"]:
            if weight.grad is not None and "momentum_buffer" not in optimizer.state[weight]:
                optimizer.state[weight]["momentum_buffer"] = torch.zeros_like(weight)

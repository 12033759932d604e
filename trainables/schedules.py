"""The learning rate, as a pure function of the step and of the tuning losses so far."""

import math
from collections.abc import Sequence

from kneetune.trainables.settings import Settings

IMPROVEMENT = 1e-4  # a plateau ends when the loss falls by this share


def learning_rate(settings: Settings, steps_an_epoch: int, losses: Sequence[float], step: int) -> float:
    """Return the rate at `step`, counted from 0, of the epoch after those whose tuning `losses` are given."""
    # Batching crops apart can add a step to an epoch. That step repeats the last rate.
    steps_done = len(losses) * steps_an_epoch + min(step, steps_an_epoch - 1)
    if steps_done < settings.warmup_steps:
        return settings.lr * (steps_done + 1) / settings.warmup_steps
    if settings.schedule == "cosine":
        decay_steps = settings.epochs * steps_an_epoch - settings.warmup_steps
        progress = (steps_done - settings.warmup_steps) / decay_steps
        return settings.lr * (1 + math.cos(math.pi * progress)) / 2
    if settings.schedule == "plateau":
        return _rate_after_plateaus(settings, losses)
    return settings.lr


def _rate_after_plateaus(settings: Settings, losses: Sequence[float]) -> float:
    """Replay PyTorch's `ReduceLROnPlateau` over these losses."""
    rate = settings.lr
    best = math.inf
    epochs_waited = 0
    for loss in losses:
        if loss < best * (1 - IMPROVEMENT):
            best = loss
            epochs_waited = 0
        else:
            epochs_waited += 1
        if epochs_waited > settings.plateau_patience:
            rate *= settings.plateau_factor
            epochs_waited = 0
    return rate

"""One epoch of training. It is the same for every network, on a CPU and on CUDA."""

from collections.abc import Iterable

import numpy as np
import torch

from kneetune.trainables.batches import Batch
from kneetune.trainables.learner import Learner, Loss
from kneetune.trainables.schedules import learning_rate

CHECK_EVERY = 50  # steps between looks at the loss, since each look waits for the GPU


def train_one_epoch(learner: Learner, batches: Iterable[tuple[Batch, np.ndarray]], loss_of: Loss, steps: int) -> float:
    """Train on about `steps` batches with their targets, and return the mean loss.

    The epoch ends early once the loss is no longer finite.
    """
    device = learner.device
    epochs_done = len(learner.tuning_losses)
    learner.begin_epoch()
    total_loss = torch.zeros((), device=device.kind)
    samples = 0
    for step, (batch, targets) in enumerate(batches):
        loss = learner.backward(batch, targets, loss_of)
        learner.update(learning_rate(learner.settings, steps, learner.tuning_losses, step))
        learner.update_average(epochs_done * steps + step, steps)
        total_loss += loss * len(targets)
        samples += len(targets)
        if (step + 1) % CHECK_EVERY == 0 and not total_loss.isfinite():
            break
    return float(total_loss / samples)

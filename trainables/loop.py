"""One epoch of training. It is the same for every network, on a CPU and on CUDA."""

from collections.abc import Callable, Iterable

import numpy as np
import torch

from kneetune.trainables.batches import Batch
from kneetune.trainables.forward import run_batch
from kneetune.trainables.learner import Learner
from kneetune.trainables.schedules import learning_rate
from kneetune.trainables.settings import Settings

CHECK_EVERY = 50  # steps between looks at the loss, since each look waits for the GPU
Loss = Callable[[Settings, torch.Tensor, torch.Tensor], torch.Tensor]  # of a batch's outputs and targets


def train_one_epoch(learner: Learner, batches: Iterable[tuple[Batch, np.ndarray]], loss_of: Loss, steps: int) -> float:
    """Train on about `steps` batches with their targets, and return the mean loss.

    The epoch ends early once the loss is no longer finite.
    """
    device = learner.device
    epochs_done = len(learner.tuning_losses)
    learner.network.begin_epoch(epochs_done + 1)
    total_loss = torch.zeros((), device=device.kind)
    samples = 0
    for step, (batch, targets) in enumerate(batches):
        outputs = run_batch(learner.network, batch, device)
        loss = loss_of(learner.settings, outputs, device.send(targets))
        learner.update(loss, learning_rate(learner.settings, steps, learner.tuning_losses, step))
        learner.update_average(epochs_done * steps + step, steps)
        total_loss += loss.detach() * len(targets)
        samples += len(targets)
        if (step + 1) % CHECK_EVERY == 0 and not total_loss.isfinite():
            break
    return float(total_loss / samples)

"""One epoch of training, the same for every network, on a CPU and on CUDA."""

from collections.abc import Callable, Iterable

import numpy as np
import torch

from kneetune.trainables.batches import Batch
from kneetune.trainables.learner import Learner
from kneetune.trainables.optimizers import learning_rate

CHECK_EVERY = 50  # steps between looks at the loss; each look waits for the GPU
Loss = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


def train_one_epoch(learner: Learner, batches: Iterable[tuple[Batch, np.ndarray]], loss_of: Loss, steps: int) -> float:
    """Train on about `steps` (batch, targets) pairs. Returns the mean loss; ends early once that is not finite."""
    device, earlier = learner.device, tuple(learner.tuning_losses)
    learner.begin_epoch(len(earlier) + 1)
    total = torch.zeros((), device=device.kind)
    samples = 0
    for step, (batch, targets) in enumerate(batches):
        with device.autocast():
            logits = learner.model(device.send(batch.pixels), batch.counts)
        loss = loss_of(logits, device.send(targets))
        learner.update(loss, learning_rate(learner.settings, steps, earlier, step))
        learner.average(len(earlier) * steps + step, steps)
        total += loss.detach() * len(targets)
        samples += len(targets)
        if (step + 1) % CHECK_EVERY == 0 and not total.isfinite():
            break
    return float(total / samples)

"""One epoch of training and one pass of inference, the same on a CPU and on CUDA."""

from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import nn

from trainables.data.batches import Batch, evaluation_batches
from trainables.device import Device

CHECK_EVERY = 50  # steps between looks at the loss; each look waits for the GPU


def train_one_epoch(
    model: nn.Module,
    batches: Iterable[tuple[Batch, np.ndarray]],
    loss_of: Callable[[torch.Tensor, torch.Tensor], torch.Tensor],
    optimizer: torch.optim.Optimizer,
    rate_at: Callable[[int], float],
    scaler: torch.amp.GradScaler,
    device: Device,
) -> float:
    """Train on (batch, targets) pairs. Returns the mean loss; ends early once that is no longer finite."""
    model.train()
    total = torch.zeros((), device=device.kind)
    exams = 0
    for step, (batch, targets) in enumerate(batches):
        for group in optimizer.param_groups:
            group["lr"] = rate_at(step)
        with device.autocast():
            logits = model(device.send(batch.pixels), batch.counts)  # (exams, tasks)
        loss = loss_of(logits, device.send(targets))
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        total += loss.detach() * len(targets)
        exams += len(targets)
        if (step + 1) % CHECK_EVERY == 0 and not total.isfinite():
            break
    return float(total / exams)


@torch.no_grad()
def infer(model: nn.Module, exams: Iterable[np.ndarray], device: Device) -> np.ndarray:
    """Logits (exams, tasks) for prepared exams."""
    model.eval()
    with device.autocast():
        logits = [model(device.send(batch.pixels), batch.counts) for batch in evaluation_batches(exams)]
    return torch.cat(logits).cpu().numpy()

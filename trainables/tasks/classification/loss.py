"""A classifier's loss: cross-entropy, for each logit on its own or for the logits of a task's classes together."""

from collections.abc import Sequence

import torch
from torch.nn import functional


def weighted_loss(logits: torch.Tensor, targets: torch.Tensor, exclusive: Sequence[slice] = ()) -> torch.Tensor:
    """Return the mean loss of logits (samples, width) against those samples' rows of `Heads.loss_targets`.

    `exclusive` has the places of the logits that share a softmax.
    """
    wanted, weights = targets.unbind(dim=1)
    losses = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
    for classes in exclusive:
        losses[:, classes] = -wanted[:, classes] * logits[:, classes].log_softmax(dim=1)
    return (weights * losses).mean()

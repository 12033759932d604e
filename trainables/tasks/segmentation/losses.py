"""What each loss receives under each last activation. `z` is the network's output, (images, classes, rows, columns).

| activation | cross-entropy, focal, and Dice beside cross-entropy | Dice alone |
| none       | a sigmoid of z for each class against the rest      | z          |
| relu       | softmax(relu(z))                                    | relu(z)    |
| sigmoid    | sigmoid(z), divided by its sum over the classes     | sigmoid(z) |
| softmax    | softmax(z)                                          | softmax(z) |

Dice has squares in its denominator, so it is bounded for any real input, and least where that is the one-hot mask.
"""

import torch
from torch.nn import functional

from kneetune.trainables.settings import Settings
from kneetune.trainables.tasks.segmentation.targets import LABEL_BITS, NEARNESS

FOCUS = 2  # the focal loss's exponent
EXTRA_WEIGHT, REACH = 4, 2  # a pixel d from a boundary weighs 1 + 4 exp(-d² / (2 × 2²))
SMOOTHING = 1  # pixels added above and below Dice's fraction


def scores(z: torch.Tensor, settings: Settings) -> torch.Tensor:
    """What Dice receives."""
    if settings.loss != "dice":
        return _log_probabilities(z, settings).exp()
    match settings.activation.removesuffix("_everywhere"):
        case "none":
            return z
        case "relu":
            return z.relu()
        case "sigmoid":
            return z.sigmoid()
    return z.softmax(dim=1)


def probabilities(z: torch.Tensor, settings: Settings) -> torch.Tensor:
    """The scores, made to sum to one, so that planes and folds can be averaged. They rank the classes as `z` does."""
    positive = scores(z, settings).clamp(min=0) + 1e-2 * z.softmax(dim=1)
    return positive / positive.sum(dim=1, keepdim=True)


def segmentation_loss(settings: Settings, z: torch.Tensor, coded: torch.Tensor) -> torch.Tensor:
    """`coded` is (images, rows, columns), as `targets.encode` makes it."""
    labels = (coded & (2**LABEL_BITS - 1)).long()[:, None]
    weights = boundary_weights(coded)[:, None] if settings.boundary else torch.ones_like(labels, dtype=z.dtype)
    loss = z.new_zeros(())
    if settings.loss != "dice":
        loss = loss + (weights * _surprise(z, labels, settings)).sum() / weights.sum()
    if "dice" in settings.loss:
        predicted, truth = scores(z, settings), _one_hot(z, labels)
        overlap = (weights * predicted * truth).sum(dim=(0, 2, 3))
        total = (weights * (predicted * predicted + truth)).sum(dim=(0, 2, 3))
        loss = loss + 1 - ((2 * overlap + SMOOTHING) / (total + SMOOTHING)).mean()
    return loss


def boundary_weights(coded: torch.Tensor) -> torch.Tensor:
    distance = NEARNESS - (coded >> LABEL_BITS).float()
    return 1 + EXTRA_WEIGHT * torch.exp(-(distance**2) / (2 * REACH**2))


def _log_probabilities(z: torch.Tensor, settings: Settings) -> torch.Tensor:
    match settings.activation.removesuffix("_everywhere"):
        case "none":
            return functional.logsigmoid(z)
        case "relu":
            return z.relu().log_softmax(dim=1)
        case "sigmoid":
            return functional.logsigmoid(z).log_softmax(dim=1)
    return z.log_softmax(dim=1)


def _surprise(z: torch.Tensor, labels: torch.Tensor, settings: Settings) -> torch.Tensor:
    """Each pixel's cross-entropy or focal loss."""
    if settings.activation == "none":
        right = functional.logsigmoid(z * (2 * _one_hot(z, labels) - 1))
    else:
        right = _log_probabilities(z, settings).gather(1, labels)
    if settings.loss == "focal":
        right = right * (1 - right.exp()) ** FOCUS
    return -right.sum(dim=1, keepdim=True)


def _one_hot(z: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    return torch.zeros_like(z).scatter_(1, labels, 1)

"""The U-Net's losses. `logits` are the network's raw outputs, (images, classes, rows, columns).

What a loss receives depends on the last activation. With z for the logits:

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
from kneetune.trainables.tasks.segmentation.targets import LABEL_BITS, MAX_LABELS, NEARNESS

FOCUS = 2  # the focal loss's exponent
EXTRA_WEIGHT = 4  # a pixel at a distance d from a boundary weighs 1 + EXTRA_WEIGHT × exp(-d² / (2 × REACH²))
REACH = 2
SMOOTHING = 1  # pixels that are added above and below Dice's fraction
TIE_BREAK = 1e-2  # the weight of the softmax in `probabilities`


def segmentation_loss(settings: Settings, logits: torch.Tensor, coded: torch.Tensor) -> torch.Tensor:
    """Return the loss against masks (images, rows, columns) as `targets.encode` codes them."""
    classes = (coded & MAX_LABELS).long()[:, None]  # (images, 1, rows, columns), like the weights
    weights = boundary_weights(coded)[:, None] if settings.boundary else torch.ones_like(classes, dtype=logits.dtype)
    loss = logits.new_zeros(())
    if settings.loss in ("cross_entropy", "focal", "dice_cross_entropy"):
        loss = loss + (weights * _pixel_losses(logits, classes, settings)).sum() / weights.sum()
    if settings.loss in ("dice", "dice_cross_entropy"):
        loss = loss + 1 - _soft_dice(_scores(logits, settings), _one_hot(classes, logits), weights)
    return loss


def boundary_weights(coded: torch.Tensor) -> torch.Tensor:
    """Return each coded pixel's weight, which is greatest on a boundary."""
    distance = NEARNESS - (coded >> LABEL_BITS).float()
    return 1 + EXTRA_WEIGHT * torch.exp(-(distance**2) / (2 * REACH**2))


def probabilities(logits: torch.Tensor, settings: Settings) -> torch.Tensor:
    """Return what was trained to match the mask, made to sum to one, so that planes and replicas can be averaged.

    A little of the softmax is added, so that the classes rank as the logits do even where all scores are 0.
    """
    positive = _scores(logits, settings).clamp(min=0) + TIE_BREAK * logits.softmax(dim=1)
    return positive / positive.sum(dim=1, keepdim=True)


def _last_activation(settings: Settings) -> str:
    return settings.activation.removesuffix("_everywhere")


def _scores(logits: torch.Tensor, settings: Settings) -> torch.Tensor:
    """Return what Dice receives: see the table above."""
    if settings.loss != "dice":
        return _log_probabilities(logits, settings).exp()
    match _last_activation(settings):
        case "none":
            return logits
        case "relu":
            return logits.relu()
        case "sigmoid":
            return logits.sigmoid()
    return logits.softmax(dim=1)


def _log_probabilities(logits: torch.Tensor, settings: Settings) -> torch.Tensor:
    """Return the logarithm of what cross-entropy receives: see the table above."""
    match _last_activation(settings):
        case "none":
            return functional.logsigmoid(logits)
        case "relu":
            return logits.relu().log_softmax(dim=1)
        case "sigmoid":
            return functional.logsigmoid(logits).log_softmax(dim=1)
    return logits.log_softmax(dim=1)


def _pixel_losses(logits: torch.Tensor, classes: torch.Tensor, settings: Settings) -> torch.Tensor:
    """Return each pixel's cross-entropy or focal loss, as (images, 1, rows, columns)."""
    if settings.activation == "none":  # each class answers yes or no on its own
        signs = 2 * _one_hot(classes, logits) - 1
        log_right = functional.logsigmoid(logits * signs)
    else:
        log_right = _log_probabilities(logits, settings).gather(1, classes)
    if settings.loss == "focal":
        log_right = log_right * (1 - log_right.exp()) ** FOCUS
    return -log_right.sum(dim=1, keepdim=True)


def _soft_dice(predicted: torch.Tensor, truth: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """Return the mean over the classes of the whole batch's Dice."""
    overlap = (weights * predicted * truth).sum(dim=(0, 2, 3))
    total = (weights * (predicted * predicted + truth)).sum(dim=(0, 2, 3))
    return ((2 * overlap + SMOOTHING) / (total + SMOOTHING)).mean()


def _one_hot(classes: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    return torch.zeros_like(like).scatter_(1, classes, 1)

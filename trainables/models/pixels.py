"""The first step of every network."""

import torch

from kneetune.data.preprocess import DEVIATION, MEAN


def normalise(pixels: torch.Tensor) -> torch.Tensor:
    """uint8 (images, channels, size, size) -> float32, with channels-last strides even for one channel."""
    images = pixels.permute(0, 2, 3, 1).to(torch.float32, memory_format=torch.contiguous_format)
    return images.mul_(1 / (255 * DEVIATION)).sub_(MEAN / DEVIATION).permute(0, 3, 1, 2)

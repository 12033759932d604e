"""Grouped convolutions on a GPU, run on batches of only a few sizes.

cuDNN compiles the kernels of a depthwise convolution for each new shape, which takes seconds for an EfficientNet or a
ConvNeXt. Exams differ in their number of slices, so a worker would meet hundreds of shapes.
"""

from collections.abc import Sequence

import torch
from torch.nn import functional

SMALLEST_BATCH = 16  # images. Below that, the time goes into launching a kernel and not into its work


def convolve(
    input: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] | str = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
) -> torch.Tensor:
    """Return what `conv2d` does. A grouped convolution gets blank images up to a round number, for this call alone."""
    images = len(input)
    blanks = round_size(images) - images
    if groups == 1 or input.dim() != 4 or blanks == 0:
        return functional.conv2d(input, weight, bias, stride, padding, dilation, groups)
    filled = functional.pad(input, (0, 0, 0, 0, 0, 0, 0, blanks))
    result = functional.conv2d(filled, weight, bias, stride, padding, dilation, groups)
    # A slice's gradient is laid out in the order of its axes, so the channels are put last while it is taken.
    return result.permute(0, 2, 3, 1)[:images].permute(0, 3, 1, 2)


def round_size(images: int) -> int:
    """Return the least power of two that holds so many images."""
    return max(SMALLEST_BATCH, 1 << (images - 1).bit_length())

"""Other ways to compute a convolution on a CPU, for the shapes at which oneDNN is wrong or slow.

They hold only inside `Device.autocast()` on a CPU. No module is altered, so CUDA and an exported graph never see them.
"""

import math
from collections.abc import Sequence
from functools import cache

import torch
from torch.nn import functional

from kneetune.trainables import winograd

Pair = tuple[int, int]  # for rows, and for columns

FEW_PIXELS = 25  # the most in the output of an unrolled convolution
MANY_CHANNELS = 128  # the fewest in its input
WINOGRAD_CHANNELS = 32  # in and out: with fewer, the transforms cost more than they save
WINOGRAD_WORK = 2**18  # the least pixels × inputs × outputs of an image. Below it, its many calls take longer
WINOGRAD_PAYS = torch.backends.cpu.get_cpu_capability() == "AVX2"  # under AVX-512, oneDNN is as fast or faster


def convolve(
    input: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] | str = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
) -> torch.Tensor:
    """Return what `conv2d` does, by the best way for this shape."""
    if isinstance(padding, str) or _pair(padding) == (0, 0) or input.dim() != 4:
        return functional.conv2d(input, weight, bias, stride, padding, dilation, groups)
    stride, padding, dilation = _pair(stride), _pair(padding), _pair(dilation)
    shape, kernel = _pair(input.shape[2:]), _pair(weight.shape[2:])

    # In bfloat16, oneDNN returns uninitialised memory as the weight gradient of a strided, padded convolution over a
    # 1 × 1 map, which small crops reach. The kernel fits there only once, so a stride of 1 is the same convolution.
    if shape == (1, 1) and kernel == (2 * padding[0] + 1, 2 * padding[1] + 1):
        stride = (1, 1)

    if groups == 1 and dilation == (1, 1):
        is_usual = (kernel, stride, padding) == ((3, 3), (1, 1), (1, 1))
        work = math.prod((*shape, *weight.shape[:2]))
        is_large = min(weight.shape[:2]) >= WINOGRAD_CHANNELS and work >= WINOGRAD_WORK
        is_float32 = not torch.is_autocast_enabled("cpu")  # bfloat16 has too few digits for Winograd's algorithm
        if WINOGRAD_PAYS and is_usual and is_large and is_float32:
            result = winograd.convolve(input, weight)
            return result if bias is None else result + bias[:, None, None]
        if input.shape[1] >= MANY_CHANNELS:
            windows = _small_windows(shape, kernel, stride, padding)
            if windows is not None:
                return _unrolled(input, weight, bias, windows)
    return functional.conv2d(input, weight, bias, stride, padding, dilation, groups)


def _unrolled(
    maps: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None, windows: torch.Tensor
) -> torch.Tensor:
    """Convolve by one matrix product. On a small map that costs less than oneDNN's reordering of the weights does."""
    rows, columns = windows.shape[:2]
    pixels = maps.permute(0, 2, 3, 1).flatten(1, 2)  # (images, pixels, channels)
    pixels = functional.pad(pixels, (0, 0, 1, 0))  # pixel 0 is now the padding
    patches = pixels.index_select(1, windows.flatten()).view(len(maps), rows, columns, -1)
    kernels = weight.permute(0, 2, 3, 1).flatten(1)  # (output channels, the values of a patch)
    return functional.linear(patches, kernels, bias).permute(0, 3, 1, 2)


@cache
def _small_windows(shape: Pair, kernel: Pair, stride: Pair, padding: Pair) -> torch.Tensor | None:
    """Return the input pixel under each weight, as (rows, columns, *kernel), or None if the output is large.

    Pixels are counted from 1, and 0 stands for the padding.
    """
    numbers = torch.arange(1, shape[0] * shape[1] + 1).view(shape)
    padded = functional.pad(numbers, (padding[1], padding[1], padding[0], padding[0]))
    windows = padded.unfold(0, kernel[0], stride[0]).unfold(1, kernel[1], stride[1])
    rows, columns = windows.shape[:2]
    return windows.contiguous() if rows * columns <= FEW_PIXELS else None


def _pair(value: int | Sequence[int]) -> Pair:
    return (value, value) if isinstance(value, int) else (value[0], value[-1])

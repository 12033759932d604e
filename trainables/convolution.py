"""Faster ways to the same convolutions on a CPU, for the shapes where oneDNN is slow or wrong."""

import math
from functools import cache, partial

import torch
from torch import nn
from torch.nn import functional

from kneetune.trainables import winograd

FEW_PIXELS, MANY_CHANNELS = 25, 128  # of an output map, and of its input
WINOGRAD_CHANNELS = 32  # in and out: with fewer, the transforms cost more than they save


def adapt_convolutions(model: nn.Module) -> None:
    """The weights, their names and the function that they compute stay as they are."""
    for layer in model.modules():
        if not isinstance(layer, nn.Conv2d) or isinstance(layer.padding, str) or not layer.padding[0]:
            continue
        if layer.stride[0] > 1:
            layer.register_forward_pre_hook(partial(_stride_unless_one_pixel, layer.stride))
        if type(layer) is nn.Conv2d and (layer.groups, layer.dilation, layer.padding_mode) == (1, (1, 1), "zeros"):
            layer.__class__ = CpuConv2d


class CpuConv2d(nn.Conv2d):
    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        usual = (self.kernel_size, self.stride, self.padding) == ((3, 3), (1, 1), (1, 1))
        if usual and min(self.weight.shape[:2]) >= WINOGRAD_CHANNELS and not torch.is_autocast_enabled("cpu"):
            result = winograd.convolve(maps, self.weight)  # bfloat16 has too few digits for it
            return result if self.bias is None else result + self.bias[:, None, None]
        if self.in_channels >= MANY_CHANNELS:
            windows = _windows(maps.shape[2:], self.kernel_size, self.stride, self.padding)
            if windows is not None:
                return self._unrolled(maps, windows)
        return super().forward(maps)

    def _unrolled(self, maps: torch.Tensor, windows: torch.Tensor) -> torch.Tensor:
        """oneDNN reorders the weights at every call. On a small map that costs more than one matrix product does."""
        pixels = functional.pad(maps.permute(0, 2, 3, 1).flatten(1, 2), (0, 0, 1, 0))  # (images, 1 + pixels, channels)
        patches = pixels.index_select(1, windows.flatten()).view(len(maps), *windows.shape[:2], -1)
        return functional.linear(patches, self.weight.permute(0, 2, 3, 1).flatten(1), self.bias).permute(0, 3, 1, 2)


@cache
def _windows(
    shape: tuple[int, ...], kernel: tuple[int, ...], stride: tuple[int, ...], padding: tuple[int, ...]
) -> torch.Tensor | None:
    """(rows, columns, *kernel): the pixel under each weight, counted from 1, or 0 for padding. None for a large map."""
    numbers = torch.arange(1, math.prod(shape) + 1).view(shape)
    padded = functional.pad(numbers, (padding[1], padding[1], padding[0], padding[0]))
    windows = padded.unfold(0, kernel[0], stride[0]).unfold(1, kernel[1], stride[1])
    return windows.contiguous() if math.prod(windows.shape[:2]) <= FEW_PIXELS else None


def _stride_unless_one_pixel(stride: tuple[int, ...], layer: nn.Conv2d, inputs: tuple[torch.Tensor]) -> None:
    """In bfloat16, oneDNN returns uninitialised memory as the weight gradient of a strided, padded convolution
    over a 1 × 1 map, which small crops reach. There a stride of 1 is the same convolution.
    """
    same = inputs[0].shape[2:] == (1, 1) and layer.kernel_size[0] == 2 * int(layer.padding[0]) + 1
    layer.stride = (1, 1) if same else stride

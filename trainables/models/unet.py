"""A 2D U-Net. It returns the last convolution's output; `segmentation.losses` applies the last activation."""

import torch
from torch import nn

from kneetune.trainables.models.pixels import normalise
from kneetune.trainables.settings import Settings

WIDEST = 40  # times the first level's width: at depth 7 and width 16, this makes the paper's 23 million weights
SMALLEST_MAP = 4  # pixels a side at the deepest level


def fitted_depth(depth: int, image_size: int) -> int:
    return min(depth, (image_size // SMALLEST_MAP).bit_length())


class UNet(nn.Module):
    def __init__(self, settings: Settings, classes: int) -> None:
        super().__init__()
        widths = [settings.unet_width * min(2**level, WIDEST) for level in range(settings.unet_depth)]
        inputs = [settings.channels(planes=1), *widths]
        rising = list(zip(widths[:0:-1], widths[-2::-1], strict=True))
        self.down = nn.ModuleList(_stage(a, b, settings) for a, b in zip(inputs, widths, strict=False))
        self.grow = nn.ModuleList(nn.ConvTranspose2d(a, b, 2, stride=2) for a, b in rising)
        self.up = nn.ModuleList(_stage(2 * b, b, settings) for _, b in rising)
        self.head = nn.Conv2d(widths[0], classes, 1)
        background, label = _starting_outputs(settings)
        self.head.bias = nn.Parameter(torch.tensor([background, *[label] * (classes - 1)]))

    def forward(self, pixels: torch.Tensor, counts: list[int] | None = None) -> torch.Tensor:
        """uint8 (images, channels, rows, columns), of any size -> float32 (images, classes, rows, columns)."""
        rows, columns = pixels.shape[2:]
        unit = 2 ** len(self.up)
        maps = normalise(nn.functional.pad(pixels, (0, -columns % unit, 0, -rows % unit)))
        skips: list[torch.Tensor] = []
        for stage in self.down:
            maps = stage(nn.functional.max_pool2d(maps, 2) if skips else maps)
            skips.append(maps)
        for grow, stage, skip in zip(self.grow, self.up, skips[-2::-1], strict=True):
            maps = stage(torch.cat([skip, grow(maps)], dim=1))
        return self.head(maps)[..., :rows, :columns].float()


def _starting_outputs(settings: Settings) -> tuple[float, float]:
    """For the background and for each label: nearly all is background, and a last ReLU passes every gradient.

    From an even start, every feature learns to mean background, and the labels take epochs to come apart.
    """
    if settings.loss == "dice" and settings.activation in ("none", "relu"):
        return 1.0, 0.2
    return (5.0, 1.0) if settings.activation == "relu" else (2.0, -2.0)


def _stage(inputs: int, width: int, settings: Settings) -> nn.Module:
    layers: list[nn.Module] = []
    for channels in (inputs, width):
        layers += [nn.Conv2d(channels, width, 3, padding=1, bias=False), nn.BatchNorm2d(width), _activation(settings)]
    return nn.Sequential(*layers)


def _activation(settings: Settings) -> nn.Module:
    if settings.activation.endswith("everywhere"):
        return nn.Sigmoid() if settings.activation.startswith("sigmoid") else nn.Softmax(dim=1)
    return nn.LeakyReLU(0.1, inplace=True) if settings.hidden_activation == "leaky_relu" else nn.ReLU(inplace=True)

"""The segmenter: a 2D U-Net."""

from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional

from kneetune.data.preprocess import DEVIATION, MEAN
from kneetune.trainables.models.network import Network
from kneetune.trainables.settings import Settings

WIDEST = 40  # times the first level's width: at depth 7 and width 16, this makes the paper's 23 million weights
SMALLEST_MAP = 4  # pixels a side at the deepest level


def fitted_depth(depth: int, image_size: int) -> int:
    """Return `depth`, or as many levels as an image of this size has room for."""
    return min(depth, (image_size // SMALLEST_MAP).bit_length())


class UNet(Network):
    """The U-Net gives each pixel of a slice, of any size, a value for each class.

    Those are the last convolution's raw values. The last activation belongs to the loss.
    """

    size_key = "unet_depth"
    pixel_mean = MEAN
    pixel_deviation = DEVIATION

    def __init__(self, settings: Settings, outputs: int, planes: int = 1) -> None:
        super().__init__(settings, outputs, planes)
        widths = [settings.unet_width * min(2**level, WIDEST) for level in range(settings.unet_depth)]
        falling = list(pairwise([settings.channels(planes=1), *widths]))
        rising = list(pairwise(reversed(widths)))
        self.down = nn.ModuleList(_stage(inputs, width, settings) for inputs, width in falling)
        self.grow = nn.ModuleList(nn.ConvTranspose2d(wide, narrow, 2, stride=2) for wide, narrow in rising)
        self.up = nn.ModuleList(_stage(2 * narrow, narrow, settings) for _, narrow in rising)
        self.head = nn.Conv2d(widths[0], outputs, 1)
        background, label = _starting_outputs(settings)
        biases = torch.full([outputs], label)
        biases[0] = background
        self.head.bias = nn.Parameter(biases)

    @staticmethod
    def title(settings: Settings) -> str:
        return "the U-Net"

    @staticmethod
    def completed(settings: Settings) -> Settings:
        """Lower the depth to what the image has room for."""
        assert settings.image_size is not None, "the plan fills it in"
        return settings.model_copy(update={"unet_depth": fitted_depth(settings.unet_depth, settings.image_size)})

    def encode(self, images: torch.Tensor) -> torch.Tensor:
        rows, columns = images.shape[2:]
        maps = self._padded(images)
        skips = []
        for level, stage in enumerate(self.down):
            if level > 0:
                skips.append(maps)
                maps = functional.max_pool2d(maps, 2)
            maps = stage(maps)
        for grow, stage in zip(self.grow, self.up, strict=True):
            maps = stage(torch.cat([skips.pop(), grow(maps)], dim=1))
        return self.head(maps)[..., :rows, :columns]  # (images, classes, rows, columns)

    def pool(self, features: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        """Return each sample's one image as it is."""
        return features.squeeze(1)

    def _padded(self, images: torch.Tensor) -> torch.Tensor:
        """Add black below and to the right, until each side can be halved at every level."""
        rows, columns = images.shape[2:]
        unit = 2 ** len(self.up)
        if rows % unit == 0 and columns % unit == 0:
            return images
        black = -self.pixel_mean / self.pixel_deviation
        return functional.pad(images, (0, -columns % unit, 0, -rows % unit), value=black)


def _starting_outputs(settings: Settings) -> tuple[float, float]:
    """Return the last layer's starting bias for the background, and for each label.

    They say that nearly all is background, and let a last ReLU pass every gradient. From an even start, every
    feature would learn to mean background, and the labels would take epochs to come apart.
    """
    if settings.loss == "dice" and settings.activation in ("none", "relu"):
        return 1.0, 0.2
    if settings.activation == "relu":
        return 5.0, 1.0
    return 2.0, -2.0


def _stage(inputs: int, width: int, settings: Settings) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, width, 3, padding=1, bias=False),
        nn.BatchNorm2d(width),
        _hidden_activation(settings),
        nn.Conv2d(width, width, 3, padding=1, bias=False),
        nn.BatchNorm2d(width),
        _hidden_activation(settings),
    )


def _hidden_activation(settings: Settings) -> nn.Module:
    if settings.activation == "sigmoid_everywhere":
        return nn.Sigmoid()
    if settings.activation == "softmax_everywhere":
        return nn.Softmax(dim=1)
    if settings.hidden_activation == "leaky_relu":
        return nn.LeakyReLU(0.1, inplace=True)
    return nn.ReLU(inplace=True)

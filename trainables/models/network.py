"""What every network is: three steps, `prepare`, `encode` and `pool`, from a sample's images to its outputs."""

from abc import ABC, abstractmethod
from typing import ClassVar

import torch
from torch import nn

from kneetune.trainables.settings import Settings


class Network(nn.Module, ABC):
    """A network maps samples, each of one or more images, to outputs.

    It works on float tensors with a mask for padding, so it can be differentiated by its input and passed to
    `torch.export`. Training calls the three steps itself, through `forward.run_batch`, on images without padding.
    """

    size_key: ClassVar[str]  # the setting to blame if the network is too deep for its images

    pixel_mean: float  # of pixels of 0 to 1
    pixel_deviation: float

    def __init__(self, settings: Settings, outputs: int, planes: int = 1) -> None:
        """Build a network with random weights, whose last layer has `outputs` units, for a cell of `planes` planes."""
        super().__init__()
        self.settings = settings

    @staticmethod
    @abstractmethod
    def title(settings: Settings) -> str:
        """Return what a message calls this network."""

    @staticmethod
    @abstractmethod
    def completed(settings: Settings) -> Settings:
        """Return the settings with the values that the network itself decides, for a trial's record."""

    def forward(self, pixels: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        """Return the outputs (samples, outputs, ...) for padded samples.

        `pixels` is (samples, images, channels, rows, columns), from 0 to 255.
        `mask` is (samples, images), and false where an image is padding.
        """
        if self.training:  # padding must not count in BatchNorm's statistics
            real = self.encode(self.prepare(pixels[mask]))
            features = real.new_zeros(*mask.shape, *real.shape[1:])
            features[mask] = real
        else:  # no shape depends on the mask's values, so this branch can be exported
            features = self.encode(self.prepare(pixels.flatten(0, 1))).unflatten(0, mask.shape)
        return self.pool(features, mask)

    def prepare(self, pixels: torch.Tensor) -> torch.Tensor:
        """Normalise images (images, channels, rows, columns) of 0 to 255, of any type, into float32."""
        # Going through this order gives channels-last strides even to one channel, which `to` alone would not.
        images = pixels.permute(0, 2, 3, 1).to(torch.float32, memory_format=torch.contiguous_format)
        images = images * (1 / (255 * self.pixel_deviation)) - self.pixel_mean / self.pixel_deviation
        return images.permute(0, 3, 1, 2)

    @abstractmethod
    def encode(self, images: torch.Tensor) -> torch.Tensor:
        """Turn each prepared image, on its own, into features: (images, features, ...)."""

    @abstractmethod
    def pool(self, features: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        """Turn features (samples, images, features, ...) into outputs (samples, outputs, ...), ignoring padding."""

    def start_from(self, entry: str) -> None:
        """Load starting weights from this cache entry."""
        raise NotImplementedError(f"{self.title(self.settings)} has no starting weights")

    def begin_epoch(self, epoch: int) -> None:
        """Get ready to train this epoch, counted from 1."""
        self.train()

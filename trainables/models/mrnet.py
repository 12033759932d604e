"""The classifier, after MRNet: a backbone reads every image, and a head scores what is pooled over a sample."""

import math
from typing import Self

import torch
from torch import nn

from kneetune.trainables.models.backbones import BLOCKS, Backbone, load_weights, pixel_statistics
from kneetune.trainables.models.network import Network
from kneetune.trainables.settings import Depth, Settings

MLP_WIDTH = 1024
MLP_DROPOUT = 0.1
ATTENTION_WIDTH = 128
FROZEN_BLOCKS: dict[Depth, int] = {"B1-B5": 0, "B2-B5": 1, "B3-B5": 2, "B4-B5": 3, "B5": BLOCKS}


class MRNet(Network):
    """The classifier gives each sample a logit for each output."""

    size_key = "backbone"

    def __init__(self, settings: Settings, outputs: int, planes: int = 1) -> None:
        settings = self.completed(settings)
        super().__init__(settings, outputs, planes)
        assert settings.image_size is not None, "the plan fills it in"
        assert settings.pixel_mean is not None and settings.pixel_deviation is not None
        self.pixel_mean = settings.pixel_mean
        self.pixel_deviation = settings.pixel_deviation
        self.pooling = "logit_max" if "pooling" in settings.idle() else settings.pooling

        self.backbone = Backbone(settings.backbone, settings.image_size, settings.channels(planes))
        width = self.backbone.width
        self.head = _mlp(width, outputs) if settings.head == "mlp" else nn.Linear(width, outputs)
        if self.pooling == "attention":
            self.attention = nn.Sequential(
                nn.Linear(width, ATTENTION_WIDTH), nn.Tanh(), nn.Linear(ATTENTION_WIDTH, 1, bias=False)
            )

    @staticmethod
    def title(settings: Settings) -> str:
        return f"'{settings.backbone}'"

    @staticmethod
    def completed(settings: Settings) -> Settings:
        """Fill in the backbone's own mean and deviation, where the settings give none."""
        mean, deviation = pixel_statistics(settings.backbone)
        own = {"pixel_mean": mean, "pixel_deviation": deviation}
        return settings.model_copy(update={name: own[name] for name in own if getattr(settings, name) is None})

    def encode(self, images: torch.Tensor) -> torch.Tensor:
        return self.backbone(images)  # (images, width)

    def pool(self, features: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        if self.pooling == "attention":
            scores = _hide_padding(self.attention(features), mask)  # (samples, images, 1)
            return self.head((scores.softmax(dim=1) * features).sum(dim=1))
        if self.pooling == "feature_max":
            return self.head(_hide_padding(features, mask).amax(dim=1))
        return _hide_padding(self.head(features), mask).amax(dim=1)

    def start_from(self, entry: str) -> None:
        load_weights(self.backbone, entry)

    def begin_epoch(self, epoch: int) -> None:
        self.unfreeze("B5" if epoch <= self.settings.frozen_epochs else self.settings.depth)
        self.train()

    def unfreeze(self, depth: Depth) -> None:
        """Train these blocks alone. Nothing below them needs a gradient, so no graph is built there."""
        frozen = FROZEN_BLOCKS[depth]
        self.backbone.requires_grad_(frozen < BLOCKS)
        if 0 < frozen < BLOCKS:  # only a partial depth needs a backbone that can name its blocks
            for block in self.backbone.blocks()[:frozen]:
                for parameter in block:
                    parameter.requires_grad_(False)

    def train(self, mode: bool = True) -> Self:
        """Set the mode. Frozen layers stay in evaluation mode, so that they keep their BatchNorm statistics."""
        super().train(mode)
        if mode:
            for module in self.backbone.modules():
                trained = [parameter.requires_grad for parameter in module.parameters()]
                if trained and not any(trained):
                    module.eval()
        return self


def _mlp(width: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(width, MLP_WIDTH),
        nn.ReLU(),
        nn.Linear(MLP_WIDTH, MLP_WIDTH),
        nn.ReLU(),
        nn.Dropout(MLP_DROPOUT),
        nn.Linear(MLP_WIDTH, outputs),
    )


def _hide_padding(values: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """Set the padding in (samples, images, width) to minus infinity, which a maximum and a softmax both ignore."""
    return values.masked_fill(~mask[..., None], -math.inf)

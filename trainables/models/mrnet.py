"""The MRNet block: a backbone on every image, pooled over each sample's images, and a head."""

from typing import Self

import torch
from torch import nn

from kneetune.trainables.models.backbones import BLOCKS, Backbone
from kneetune.trainables.models.pixels import normalise
from kneetune.trainables.settings import Depth, Settings

HIDDEN, DROPOUT, ATTENTION = 1024, 0.1, 128


class MRNet(nn.Module):
    def __init__(self, settings: Settings, outputs: int, planes: int = 1) -> None:
        super().__init__()
        assert settings.image_size is not None, "the plan fills it in"
        self.pooling = "logit_max" if "pooling" in settings.idle() else settings.pooling
        self.backbone = Backbone(settings.backbone, settings.image_size, settings.channels(planes))
        width = self.backbone.width
        self.head = _mlp(width, outputs) if settings.head == "mlp" else nn.Linear(width, outputs)
        if self.pooling == "attention":
            self.attention = nn.Sequential(nn.Linear(width, ATTENTION), nn.Tanh(), nn.Linear(ATTENTION, 1, bias=False))

    def forward(self, pixels: torch.Tensor, counts: list[int]) -> torch.Tensor:
        """Packed uint8 images (sum(counts), channels, size, size) -> float32 logits (samples, outputs)."""
        features = self.backbone(normalise(pixels)).float()
        # The head stays in float32: half-precision logits tie, and ties blunt the AUC.
        with torch.autocast(pixels.device.type, enabled=False):
            if self.pooling == "attention":
                pairs = zip(self.attention(features).split(counts), features.split(counts), strict=True)
                return self.head(torch.stack([(score.softmax(dim=0) * values).sum(dim=0) for score, values in pairs]))
            if self.pooling == "feature_max":
                return self.head(_sample_max(features, counts))
            return _sample_max(self.head(features), counts)

    def unfreeze(self, depth: Depth) -> None:
        """Train these blocks alone. Nothing below them needs a gradient, so no graph is built there."""
        frozen = int(depth[1]) - 1
        self.backbone.requires_grad_(frozen < BLOCKS)
        for block in self.backbone.blocks()[:frozen] if 0 < frozen < BLOCKS else ():
            for parameter in block:
                parameter.requires_grad_(False)

    def train(self, mode: bool = True) -> Self:
        """Frozen layers stay in evaluation mode, so they keep their BatchNorm statistics."""
        super().train(mode)
        for module in self.backbone.modules() if mode else ():
            if {parameter.requires_grad for parameter in module.parameters()} == {False}:
                module.eval()
        return self


def _mlp(width: int, outputs: int) -> nn.Module:
    hidden = [nn.Linear(width, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, HIDDEN), nn.ReLU()]
    return nn.Sequential(*hidden, nn.Dropout(DROPOUT), nn.Linear(HIDDEN, outputs))


def _sample_max(values: torch.Tensor, counts: list[int]) -> torch.Tensor:
    if len(set(counts)) == 1:
        return values.unflatten(0, (len(counts), -1)).amax(dim=1)
    return torch.stack([sample.amax(dim=0) for sample in values.split(counts)])

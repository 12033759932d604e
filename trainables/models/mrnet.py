"""The MRNet block: a backbone on every slice, and a maximum over each exam's slices."""

import torch
from torch import nn

from trainables.data.preprocess import DEVIATION, MEAN
from trainables.models.backbones import Backbone
from trainables.settings import Settings


class MRNet(nn.Module):
    def __init__(self, settings: Settings, outputs: int) -> None:
        super().__init__()
        assert settings.image_size is not None, "the plan fills it in"
        self.pooling = settings.pooling
        self.backbone = Backbone(settings.backbone, settings.image_size)
        self.head = nn.Linear(self.backbone.width, outputs)

    def forward(self, pixels: torch.Tensor, counts: list[int]) -> torch.Tensor:
        """Packed uint8 slices (sum(counts), size, size) -> float32 logits (exams, outputs)."""
        images = pixels.float().mul_(1 / (255 * DEVIATION)).sub_(MEAN / DEVIATION)
        features = self.backbone(images[..., None].permute(0, 3, 1, 2))  # channels-last strides
        # The head stays in float32: half-precision logits tie, and ties blunt the AUC.
        with torch.autocast(pixels.device.type, enabled=False):
            if self.pooling == "feature_max":
                return self.head(_exam_max(features.float(), counts))
            return _exam_max(self.head(features.float()), counts)


def _exam_max(values: torch.Tensor, counts: list[int]) -> torch.Tensor:
    if len(set(counts)) == 1:
        return values.unflatten(0, (len(counts), -1)).amax(dim=1)
    return torch.stack([exam.amax(dim=0) for exam in values.split(counts)])

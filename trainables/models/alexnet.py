"""AlexNet's convolutions, as MRNet uses them. timm has no AlexNet, so this gives torchvision's its interface."""

from pathlib import Path

import torch
import torchvision
from timm.models import adapt_input_conv, load_state_dict
from torch import nn

STEM = "features.0.weight"


class AlexNet(nn.Module):
    head_hidden_size = 256
    least_size = 63  # pixels a side, below which its last pooling has nothing to pool

    def __init__(self, channels: int) -> None:
        super().__init__()
        with torch.device("meta"):  # its unused classifier has 59 million weights
            self.features = torchvision.models.alexnet().features
        self.features[0] = nn.Conv2d(channels, 64, 11, stride=4, padding=2)
        for layer in self.features.to_empty(device="cpu"):
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
                nn.init.zeros_(layer.get_parameter("bias"))

    def load_pretrained(self, file: Path | None) -> None:
        official = torchvision.models.AlexNet_Weights.IMAGENET1K_V1
        state = load_state_dict(str(file)) if file else official.get_state_dict(check_hash=True, weights_only=True)
        state = {key: value for key, value in state.items() if key.startswith("features.")}
        self.load_state_dict(state | {STEM: adapt_input_conv(self.features[0].in_channels, state[STEM])})

    def group_matcher(self, coarse: bool) -> dict[str, str]:
        return {"stem": r"^features\.0\.", "blocks": r"^features\.(\d+)"}

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.features(images).mean(dim=(2, 3))

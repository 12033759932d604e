"""AlexNet's convolutions, as MRNet uses them. timm has no AlexNet, so this wraps torchvision's."""

from pathlib import Path

import torch
import torchvision
from timm.models import adapt_input_conv, load_state_dict
from torch import nn

STEM = "features.0.weight"


class AlexNet(nn.Module):
    """This is AlexNet without its classifier, with the parts of timm's interface that `Backbone` uses."""

    head_hidden_size = 256  # features an image
    least_size = 63  # pixels a side, below which its last pooling has nothing to pool

    def __init__(self, channels: int) -> None:
        super().__init__()
        with torch.device("meta"):  # so that the 59 million weights of its classifier are never made
            self.features = torchvision.models.alexnet().features
        self.features[0] = nn.Conv2d(channels, 64, 11, stride=4, padding=2)
        self.features.to_empty(device="cpu")
        for layer in self.features:
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
                nn.init.zeros_(layer.get_parameter("bias"))

    def load_pretrained(self, file: Path | None) -> None:
        """Load torchvision's ImageNet weights, from this file or else from its server."""
        if file:
            whole = load_state_dict(str(file))
        else:
            whole = torchvision.models.AlexNet_Weights.IMAGENET1K_V1.get_state_dict(check_hash=True, weights_only=True)
        weights = {name: tensor for name, tensor in whole.items() if name.startswith("features.")}
        weights[STEM] = adapt_input_conv(self.features[0].in_channels, weights[STEM])
        self.load_state_dict(weights)

    def group_matcher(self, coarse: bool) -> dict[str, str]:
        """Return patterns for the names of the stem's weights, and of each later convolution's."""
        return {"stem": r"^features\.0\.", "blocks": r"^features\.(\d+)"}

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.features(images).mean(dim=(2, 3))

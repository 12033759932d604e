"""Image models as feature extractors, their blocks, and their starting weights."""

import logging
import re
from pathlib import Path

import numpy as np
import timm
import torch
from safetensors.torch import load_file, save_file
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.models._manipulate import group_with_matcher
from torch import nn

from kneetune.cache import cache_root, cached
from kneetune.errors import UserError, suggest
from kneetune.files import digest, file_digest
from kneetune.trainables.models.alexnet import AlexNet

BLOCKS = 4  # B1 to B4; B5 is the head


class Backbone(nn.Module):
    """(images, channels, size, size) -> (images, width).

    A one-channel stem starts from the sum of the three colour kernels, which equals repeating a grey image
    under one shared mean and deviation. `pretrained` downloads; trials load `store_weights`' copy instead.
    """

    def __init__(self, name: str, image_size: int, channels: int = 1, pretrained: bool | Path = False) -> None:
        super().__init__()
        check_name(name)
        file = pretrained if isinstance(pretrained, Path) else None
        config = timm.get_pretrained_cfg(name.partition(".")[0])
        patch = int(found[1]) if (found := re.search(r"patch(\d+)", name)) else 16 if "vit" in name else 1
        self.fixed_size = -(-image_size // patch) * patch if config and config.fixed_input_size else None
        if name == "alexnet":
            self.net = AlexNet(channels)
            if pretrained:
                self.net.load_pretrained(file)
        else:
            self.net = timm.create_model(
                name,
                pretrained=bool(pretrained),
                pretrained_cfg_overlay=file and {"file": str(file), "custom_load": False},
                in_chans=channels,
                num_classes=0,
                **({"img_size": self.fixed_size} if self.fixed_size else {}),
            )
        self.width: int = self.net.head_hidden_size
        if isinstance(self.net, timm.models.VGG):  # pool the feature map, not the 4096-wide layers
            self.net.pre_logits = nn.Identity()
            self.width = self.net.num_features
        stem = [type(getattr(self.net, name, None)) for name in ("act1", "maxpool")]
        if isinstance(self.net, timm.models.ResNet) and stem == [nn.ReLU, nn.MaxPool2d]:
            # The two commute, and pooling first leaves the ReLU a quarter of the work.
            self.net.act1, self.net.maxpool = self.net.maxpool, self.net.act1

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        size = self.fixed_size or max(images.shape[-1], getattr(self.net, "least_size", 0))
        if images.shape[-1] != size:
            images = nn.functional.interpolate(images, size, mode="bilinear")
        return self.net(images)

    def blocks(self) -> list[list[nn.Parameter]]:
        """B1 to B4: the model's own stages in four runs, with its stem in the first and its last norm in the last."""
        unmatched = [("~", None)]  # so that the last group is always of what the matcher does not name
        named = [*self.net.named_parameters(), *unmatched]
        groups = group_with_matcher(named, self.net.group_matcher(coarse=True), return_values=True)
        stem, *stages, rest = [[p for p in group if p is not None] for group in groups.values()]
        runs = np.array_split(np.arange(len(stages))[::-1], BLOCKS)[::-1]
        blocks = [[parameter for stage in run for parameter in stages[stage]] for run in runs]
        return [stem + blocks[0], *blocks[1:-1], blocks[-1] + rest]


def pixel_statistics(name: str) -> tuple[float, float]:
    """Return the mean and deviation that a backbone's weights expect, averaged over the colour channels."""
    check_name(name)
    if name == "alexnet":
        mean, deviation = IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
    else:
        config = timm.get_pretrained_cfg(name)
        mean, deviation = config.mean, config.std
    return round(float(np.mean(mean)), 3), round(float(np.mean(deviation)), 3)


def check_name(name: str) -> None:
    model, _, tag = name.partition(".")
    if name == "alexnet":
        return
    # is_model also admits "hf-hub:" and "local-dir:" names, which would let an export choose what is loaded.
    if ":" in name or not timm.is_model(model):
        choices = ["alexnet", *timm.list_models()]
        raise UserError(f"trial.backbone: timm has no model '{name}'. {suggest(model, choices)}")
    if tag and name not in (tagged := timm.list_pretrained(f"{model}.*")):
        raise UserError(f"trial.backbone: '{model}' has no weights '{tag}'. {suggest(name, tagged)}")


def store_weights(name: str, image_size: int, channels: int, file: Path | None) -> str:
    """Fetch a backbone's starting weights, or read them from `file`, into the cache. Workers never download."""

    def build(path: Path) -> None:
        for library in ("huggingface_hub", "timm"):
            logging.getLogger(library).setLevel(logging.ERROR)
        try:
            # With the classifier gone, timm skips missing tensors in silence. They differ between two loads.
            state, again = (Backbone(name, image_size, channels, file or True).state_dict() for _ in range(2))
            if missing := [key for key in state if not torch.equal(state[key], again[key])]:
                raise KeyError(f"{len(missing)} tensors are missing, such as {missing[0].removeprefix('net.')}")
        except Exception as error:  # the hub, torch and timm each raise their own kinds
            cause, key = " ".join(str(error).split())[:200], f"weights.{name.partition('.')[0]}"
            if file:
                raise UserError(f"{file}: does not hold '{name}' weights ({cause})") from error
            source = "torchvision's alexnet-owt-7be5be79.pth" if name == "alexnet" else f"huggingface.co/timm/{name}"
            raise UserError(
                f"trial.backbone: the pretrained weights of '{name}' cannot be had ({cause}). Copy them "
                f"({source}) to this machine and pass {key}=FILE, or train it from scratch with {key}=false."
            ) from error
        save_file({key: value.contiguous() for key, value in state.items()}, path)

    check_name(name)
    entry = f"weights/{digest(name, image_size, channels, file and file_digest(file), timm.__version__)}.safetensors"
    cached(entry, build)
    return entry


def load_weights(backbone: Backbone, entry: str) -> None:
    backbone.load_state_dict(load_file(cache_root() / entry))

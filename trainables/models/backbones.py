"""Image models as feature extractors: timm's and AlexNet, with their blocks and their starting weights."""

import logging
import math
import re
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from safetensors.torch import load_file, save_file
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.models._manipulate import group_with_matcher
from torch import nn
from torch.nn import functional

from kneetune.cache import cached, verified
from kneetune.errors import UserError, suggest
from kneetune.files import digest, file_digest
from kneetune.trainables.models.alexnet import AlexNet

BLOCKS = 4  # B1 to B4; B5 is the head
USUAL_PATCH = 16  # pixels a side, for a ViT whose name does not say


class Backbone(nn.Module):
    """A backbone turns images (images, channels, size, size) into features (images, width).

    A one-channel stem starts from the sum of the three colour kernels. That equals repeating a grey image, under one
    shared mean and deviation. `pretrained=True` downloads weights, so trials use `load_weights` instead.
    """

    def __init__(self, name: str, image_size: int, channels: int = 1, pretrained: bool | Path = False) -> None:
        super().__init__()
        check_name(name)
        file = pretrained if isinstance(pretrained, Path) else None
        self.fixed_size = _fixed_size(name, image_size)
        if name == "alexnet":
            self.net = AlexNet(channels)
            if pretrained:
                self.net.load_pretrained(file)
        else:
            options: dict[str, Any] = {"in_chans": channels, "num_classes": 0}
            if file:
                options["pretrained_cfg_overlay"] = {"file": str(file), "custom_load": False}
            if self.fixed_size:
                options["img_size"] = self.fixed_size
            self.net = timm.create_model(name, pretrained=bool(pretrained), **options)
        self.width: int = self.net.head_hidden_size
        self.least_size: int = getattr(self.net, "least_size", 0)  # smaller images are enlarged to this
        if isinstance(self.net, timm.models.ConvNeXt):  # its strided convolutions have no padding
            self.least_size = self.net.feature_info[-1]["reduction"]
        if isinstance(self.net, timm.models.VGG):  # pool its feature map, and drop its 4096-wide layers
            self.net.pre_logits = nn.Identity()
            self.width = self.net.num_features

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        given_size = images.shape[-1]
        size = self.fixed_size or max(given_size, self.least_size)
        if size != given_size:
            images = functional.interpolate(images, size, mode="bilinear")
        return self.net(images)

    def blocks(self) -> list[list[nn.Parameter]]:
        """Return the weights of B1 to B4: the model's own stages in four runs.

        The stem goes with the first run, and what follows the stages, such as a last norm, with the last.
        """
        # timm puts whatever its matcher does not name in a last group. A placeholder ensures that there is one.
        named = [*self.net.named_parameters(), ("~", None)]
        groups = group_with_matcher(named, self.net.group_matcher(coarse=True), return_values=True)
        stem, *stages, rest = groups.values()
        rest.pop()  # the placeholder
        # Where the stages do not divide evenly, the later runs are the longer ones.
        lengths = sorted(len(run) for run in np.array_split(range(len(stages)), BLOCKS))
        blocks = []
        for length in lengths:
            blocks.append([weight for stage in stages[:length] for weight in stage])
            stages = stages[length:]
        blocks[0] = stem + blocks[0]
        blocks[-1] += rest
        return blocks


@cache
def pixel_statistics(name: str) -> tuple[float, float]:
    """Return the mean and deviation that a backbone's weights expect, averaged over the colour channels."""
    check_name(name)
    config = timm.get_pretrained_cfg(name)  # None for AlexNet, which expects ImageNet's
    mean = config.mean if config else IMAGENET_DEFAULT_MEAN
    deviation = config.std if config else IMAGENET_DEFAULT_STD
    return round(float(np.mean(mean)), 3), round(float(np.mean(deviation)), 3)


def check_name(name: str) -> None:
    """Raise unless this is `alexnet`, or a timm model with or without the tag of some weights that it has."""
    if name == "alexnet":
        return
    model, _, tag = name.partition(".")
    # is_model also admits "hf-hub:" and "local-dir:" names, which would let an export choose what is loaded.
    if ":" in name or not timm.is_model(model):
        choices = ["alexnet", *timm.list_models()]
        raise UserError(f"trial.backbone: timm has no model '{name}'. {suggest(model, choices)}")
    if tag:
        tagged = timm.list_pretrained(f"{model}.*")
        if name not in tagged:
            raise UserError(f"trial.backbone: '{model}' has no weights '{tag}'. {suggest(name, tagged)}")


def _fixed_size(name: str, image_size: int) -> int | None:
    """Return the one size that a transformer is built for: `image_size`, rounded up to whole patches.

    A model that takes images of any size has None.
    """
    config = timm.get_pretrained_cfg(name.partition(".")[0])
    if not (config and config.fixed_input_size):
        return None
    named_patch = re.search(r"patch(\d+)", name)
    if named_patch:
        patch = int(named_patch[1])
    elif "vit" in name:
        patch = USUAL_PATCH
    else:
        return image_size
    return math.ceil(image_size / patch) * patch


def store_weights(name: str, image_size: int, channels: int, file: Path | None) -> str:
    """Put a backbone's starting weights in the cache, and return the entry's name. Workers thus never download.

    They are read from `file`, or else fetched.
    """

    def build(path: Path) -> None:
        try:
            weights = _pretrained_weights(name, image_size, channels, file)
        except Exception as error:  # the hub, torch and timm each raise their own kinds
            raise _no_weights(name, file, error) from error
        save_file({key: tensor.contiguous() for key, tensor in weights.items()}, path)

    check_name(name)
    source = file_digest(file) if file else None
    entry = f"weights/{digest(name, _fixed_size(name, image_size), channels, source, timm.__version__)}.safetensors"
    cached(entry, build)
    return entry


def load_weights(backbone: Backbone, entry: str) -> None:
    """Load the cache entry that `store_weights` named."""
    backbone.load_state_dict(load_file(verified(entry)))


def _pretrained_weights(name: str, image_size: int, channels: int, file: Path | None) -> dict[str, torch.Tensor]:
    for library in ("huggingface_hub", "timm"):
        logging.getLogger(library).setLevel(logging.ERROR)
    first = Backbone(name, image_size, channels, pretrained=file or True).state_dict()
    if file is None:
        return first
    # With the classifier gone, timm passes over missing tensors in silence. They stay random, so two loads differ.
    second = Backbone(name, image_size, channels, pretrained=file).state_dict()
    missing = [key for key in first if not torch.equal(first[key], second[key])]
    if missing:
        raise KeyError(f"{len(missing)} tensors are missing, such as {missing[0].removeprefix('net.')}")
    return first


def _no_weights(name: str, file: Path | None, error: Exception) -> UserError:
    cause = " ".join(str(error).split())[:200]
    if file:
        return UserError(f"{file}: does not hold '{name}' weights ({cause})")
    key = f"weights.{name.partition('.')[0]}"
    source = "torchvision's alexnet-owt-7be5be79.pth" if name == "alexnet" else f"huggingface.co/timm/{name}"
    return UserError(
        f"trial.backbone: the pretrained weights of '{name}' cannot be had ({cause}). Copy them "
        f"({source}) to this machine and pass {key}=FILE, or train it from scratch with {key}=false."
    )

"""timm models as one-channel feature extractors, and their starting weights."""

import logging
from pathlib import Path
from typing import Any

import timm
import torch
from safetensors.torch import load_file, save_file
from torch import nn

from trainables.errors import UserError, suggest
from trainables.files import cache_root, cached, digest, file_digest


class Backbone(nn.Module):
    """(slices, 1, size, size) -> (slices, width).

    The stem has one channel. Its pretrained kernels are the sum of the three colour kernels, which equals
    repeating a grey image under one shared mean and deviation.
    """

    def __init__(self, name: str, image_size: int, **weights: Any) -> None:
        super().__init__()
        check_name(name)
        config = timm.get_pretrained_cfg(name.partition(".")[0])
        self.fixed_size = image_size if config and config.fixed_input_size else None
        sizing = {"img_size": image_size} if self.fixed_size else {}
        self.net = timm.create_model(name, in_chans=1, num_classes=0, **sizing, **weights)
        self.width: int = self.net.head_hidden_size
        if isinstance(self.net, timm.models.VGG):  # pool the feature map, not the 4096-wide layers
            self.net.pre_logits = nn.Identity()
            self.width = self.net.num_features

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        if self.fixed_size and images.shape[-1] != self.fixed_size:  # a crop, for a model with one size
            images = nn.functional.interpolate(images, self.fixed_size, mode="bilinear")
        return self.net(images)


def check_name(name: str) -> None:
    model, _, tag = name.partition(".")
    # is_model also admits "hf-hub:" and "local-dir:" names, which would let an export choose what is loaded.
    if ":" in name or not timm.is_model(model):
        raise UserError(f"trial.backbone: timm has no model '{name}'. {suggest(model, timm.list_models())}")
    if tag and name not in (tagged := timm.list_pretrained(f"{model}.*")):
        raise UserError(f"trial.backbone: '{model}' has no weights '{tag}'. {suggest(name, tagged)}")


def store_weights(name: str, image_size: int, file: Path | None) -> str:
    """Fetch a backbone's starting weights, or read them from `file`, into the cache. Workers never download."""

    def build(path: Path) -> None:
        for library in ("huggingface_hub", "timm"):
            logging.getLogger(library).setLevel(logging.ERROR)
        overlay = {"file": str(file), "custom_load": False} if file else None
        try:
            # With the classifier gone, timm skips missing tensors in silence. They differ between two loads.
            state, again = (
                Backbone(name, image_size, pretrained=True, pretrained_cfg_overlay=overlay).state_dict()
                for _ in range(2)
            )
            if missing := [key for key in state if not torch.equal(state[key], again[key])]:
                raise KeyError(f"{len(missing)} tensors are missing, such as {missing[0].removeprefix('net.')}")
        except Exception as error:  # the hub, torch and timm each raise their own kinds
            cause = " ".join(str(error).split())[:300]
            if file:
                raise UserError(f"trial.pretrained: {file} does not hold '{name}' weights ({cause})") from error
            raise UserError(
                f"trial.backbone: the pretrained weights of '{name}' cannot be had ({cause}).\n"
                "Copy the model's model.safetensors from huggingface.co/timm to this machine and pass "
                "trial.pretrained=/path/to/model.safetensors, or train from scratch with trial.pretrained=false."
            ) from error
        save_file({key: value.contiguous() for key, value in state.items()}, path)

    check_name(name)
    entry = f"weights/{digest(name, image_size, file and file_digest(file), timm.__version__)}.safetensors"
    cached(entry, build)
    return entry


def load_weights(backbone: Backbone, entry: str) -> None:
    backbone.load_state_dict(load_file(cache_root() / entry))

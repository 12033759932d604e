"""Try a backbone on blank images before any trial does: does it run, and how much room does it need?"""

from dataclasses import dataclass

import torch

from trainables.data.augment import crop_size
from trainables.errors import UserError
from trainables.models.backbones import Backbone


@dataclass(frozen=True)
class Footprint:
    """In bytes, at float32."""

    weights: int
    activations_per_slice: int


def probe(backbone: str, size: int, cropping: bool, slices: int) -> Footprint:
    """`slices` is 1 if training will meet a batch of one slice, or else 2."""
    saved: dict[int, torch.Tensor] = {}

    def note(tensor: torch.Tensor) -> None:
        saved[tensor.data_ptr()] = tensor.detach()

    try:
        model = Backbone(backbone, size)
        with torch.autograd.graph.saved_tensors_hooks(note, lambda nothing: nothing):
            model(torch.zeros(slices, 1, size, size))
        if cropping:
            model(torch.zeros(slices, 1, crop_size(size), crop_size(size)))
    except (RuntimeError, ValueError, AssertionError, TypeError) as error:
        raise UserError(
            f"trial.backbone: '{backbone}' cannot train on {slices} slice(s) of {size} px, or on their "
            f"{crop_size(size)} px crops ({error}). Raise trial.image_size or trial.batch_size."
        ) from error
    weights = {tensor.data_ptr(): tensor.nbytes for tensor in model.state_dict().values()}
    activations = sum(tensor.nbytes for address, tensor in saved.items() if address not in weights)
    return Footprint(sum(weights.values()), activations // slices)

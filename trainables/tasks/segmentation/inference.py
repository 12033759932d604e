"""From prepared slices back to classes on an image's own grid, for one network or several."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from kneetune.data.exams import Stack
from kneetune.data.preprocess import field_of, placement
from kneetune.trainables.batches import evaluation_batches
from kneetune.trainables.device import Device
from kneetune.trainables.models.unet import UNet
from kneetune.trainables.samples import cut
from kneetune.trainables.settings import Settings
from kneetune.trainables.tasks.segmentation.losses import probabilities
from kneetune.trainables.weights import load_members


@torch.no_grad()
def outputs(model: torch.nn.Module, pixels: np.ndarray, settings: Settings, device: Device) -> Iterator[torch.Tensor]:
    """The network's output for one exam's prepared slices, a few at a time."""
    model.eval()
    for batch in evaluation_batches(cut([pixels], settings)):
        with device.autocast():
            z = model(device.send(batch.pixels))
        yield z


def on_grid(z: torch.Tensor, stack: Stack, settings: Settings) -> torch.Tensor:
    """Undo the framing: probabilities (slices, rows, columns, classes), with the rows and columns of `stack`."""
    shape = stack.voxels.shape[1:]
    rows, columns = placement(shape, z.shape[-1], stack.pixel_size, field_of(stack, settings))
    found = probabilities(z[..., rows, columns], settings)
    if found.shape[2:] != shape:
        found = torch.nn.functional.interpolate(found, shape, mode="bilinear")
    return found.permute(0, 2, 3, 1)


def classes_of(found: torch.Tensor) -> np.ndarray:
    return found.max(dim=-1).indices.to(torch.uint8).cpu().numpy()


class Segmenter:
    """A trial's saved U-Nets. Like every prediction, it runs in float32."""

    def __init__(self, settings: Settings, labels: int, weights: Path, gpu: bool = True) -> None:
        self.settings, self.device = settings, Device.find("float32", gpu)
        self.members = []
        for state in load_members(weights):
            self.members.append(self.device.place(UNet(settings, labels + 1)))
            self.members[-1].load_state_dict(state)

    def __call__(self, pixels: np.ndarray, stack: Stack, members: slice = slice(None)) -> np.ndarray:
        """The members' mean probabilities, in float16, with the axes that the image was stored in, then classes."""
        each = [outputs(model, pixels, self.settings, self.device) for model in self.members[members]]
        chunks = [
            torch.stack([on_grid(z, stack, self.settings) for z in zs]).mean(dim=0).half().cpu()
            for zs in zip(*each, strict=True)
        ]
        return stack.grid.to_stored(torch.cat(chunks).numpy())


def fuse(planes: Iterable[np.ndarray]) -> np.ndarray:
    """The most probable class under the mean of some `Segmenter`s' probabilities for one volume."""
    total: torch.Tensor | None = None
    for found in planes:
        tensor = torch.from_numpy(np.ascontiguousarray(found))
        total = tensor if total is None else total.add_(tensor)
    assert total is not None
    return np.concatenate([classes_of(chunk) for chunk in total.split(8)])


def label_values(classes: np.ndarray, values: Sequence[int]) -> np.ndarray:
    return np.array([0, *values], np.uint8)[classes]

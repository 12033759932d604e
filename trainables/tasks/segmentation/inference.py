"""From prepared slices back to classes on an image's own grid, for one U-Net or several."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from kneetune.data.exams import Stack
from kneetune.data.preprocess import field_of, placement
from kneetune.trainables.batches import evaluation_batches
from kneetune.trainables.device import Device
from kneetune.trainables.forward import run_batch
from kneetune.trainables.models.blank import BlankWeights
from kneetune.trainables.models.network import Network
from kneetune.trainables.models.unet import UNet
from kneetune.trainables.samples import cut
from kneetune.trainables.settings import Settings
from kneetune.trainables.tasks.segmentation.losses import probabilities
from kneetune.trainables.weights import load_replicas

FUSED_SLICES = 8  # turned into classes at a time, since the indices of a whole volume would be large


@torch.no_grad()
def slice_logits(network: Network, pixels: np.ndarray, device: Device) -> Iterator[torch.Tensor]:
    """Yield the logits (slices, classes, size, size) of one exam's prepared slices, a few slices at a time."""
    network.eval()
    for batch in evaluation_batches(cut([pixels], network.settings)):
        yield run_batch(network, batch, device)


def on_grid(logits: torch.Tensor, stack: Stack, settings: Settings) -> torch.Tensor:
    """Undo the framing, and return probabilities (slices, rows, columns, classes) with the sides of `stack`."""
    shape = stack.voxels.shape[1:]
    rows, columns = placement(shape, logits.shape[-1], stack.pixel_size, field_of(stack, settings))
    found = probabilities(logits[..., rows, columns], settings)
    if found.shape[2:] != shape:
        found = functional.interpolate(found, shape, mode="bilinear")
    return found.permute(0, 2, 3, 1)


def most_probable(by_class: torch.Tensor) -> np.ndarray:
    """Turn probabilities (..., classes) into classes (...), as uint8."""
    return by_class.max(dim=-1).indices.to(torch.uint8).cpu().numpy()


class Segmenter:
    """A segmenter runs a trial's saved replicas. It always uses float32, so that its answers agree between machines."""

    def __init__(self, settings: Settings, labels: int, weights: Path, gpu: bool = True) -> None:
        self.settings = settings
        self.device = Device.find("float32", gpu)
        self.replicas: list[UNet] = []
        for state in load_replicas(weights):
            with BlankWeights():
                network = UNet(settings, labels + 1)
            self.device.place(network).load_state_dict(state)
            self.replicas.append(network)

    def __call__(self, pixels: np.ndarray, stack: Stack, replicas: slice = slice(None)) -> np.ndarray:
        """Return these replicas' mean probabilities for `stack`, whose prepared slices are `pixels`.

        The result is float16. It has the axes that the image was stored in, and then the classes.
        """
        streams = [slice_logits(network, pixels, self.device) for network in self.replicas[replicas]]
        chunks = []
        for by_replica in zip(*streams, strict=True):
            found = torch.stack([on_grid(logits, stack, self.settings) for logits in by_replica])
            chunks.append(found.mean(dim=0).half().cpu())
        return stack.grid.to_stored(torch.cat(chunks).numpy())


def fuse(planes: Iterable[np.ndarray]) -> np.ndarray:
    """Return the most probable classes under the mean of some `Segmenter`s' probabilities for one volume."""
    volumes = (torch.from_numpy(np.ascontiguousarray(plane)) for plane in planes)
    total = next(volumes)
    for volume in volumes:  # one at a time, since each is large
        total += volume
    return np.concatenate([most_probable(chunk) for chunk in total.split(FUSED_SLICES)])


def label_values(classes: np.ndarray, values: Sequence[int]) -> np.ndarray:
    """Turn classes back into the values that the data's masks use. It undoes `targets.to_classes`."""
    return np.array([0, *values], np.uint8)[classes]

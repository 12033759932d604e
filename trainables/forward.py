"""A network's forward pass on the device, as training, tuning and prediction all run it."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from kneetune.trainables.batches import Batch, evaluation_batches
from kneetune.trainables.device import Device
from kneetune.trainables.models.network import Network
from kneetune.trainables.samples import Planes, cut


def run_batch(network: Network, batch: Batch, device: Device, mirrored: bool = False) -> torch.Tensor:
    """Return the float32 outputs (samples, outputs, ...) for a batch, or for its mirror image."""
    pixels = device.send(batch.pixels)
    return run_pixels(network, pixels.flip(-1) if mirrored else pixels, batch.counts, device)


def run_pixels(network: Network, pixels: torch.Tensor, counts: list[int], device: Device) -> torch.Tensor:
    """Return the outputs for a batch whose pixels are on the device.

    The result is that of `network(pixels, mask)`, but only the features are padded, so no work is spent on padding.
    """
    with device.autocast():
        features = network.encode(network.prepare(pixels))
    # Pooling and the head stay in float32: half-precision logits tie, and ties blunt the AUC.
    padded = _by_sample(features.float(), counts)
    mask = _by_sample(torch.ones(len(features), dtype=torch.bool, device=features.device), counts)
    return network.pool(padded, mask)


@torch.no_grad()
def sample_logits(network: Network, exams: Iterable[Planes], device: Device) -> list[np.ndarray]:
    """Return a classifier's logits (samples, outputs) for each prepared exam."""
    samples_an_exam: list[int] = []

    def all_samples() -> Iterator[np.ndarray]:
        for exam in exams:
            samples = cut(exam, network.settings)
            samples_an_exam.append(len(samples))
            yield from samples

    network.eval()
    found = []
    for batch in evaluation_batches(all_samples()):
        logits = run_batch(network, batch, device)
        if network.settings.flip_average:
            logits = (logits + run_batch(network, batch, device, mirrored=True)) / 2
        found.append(logits)
    exam_ends = np.cumsum(samples_an_exam)
    return np.split(torch.cat(found).cpu().numpy(), exam_ends[:-1])


def _by_sample(packed: torch.Tensor, counts: list[int]) -> torch.Tensor:
    """Turn (images of all samples, ...) into (samples, images, ...), with zeros after the shorter samples."""
    if len(set(counts)) == 1:
        return packed.unflatten(0, (len(counts), counts[0]))
    return pad_sequence(list(packed.split(counts)), batch_first=True)

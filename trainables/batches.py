"""Batches of samples that differ in their number of images. The images are packed end to end, without padding."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

EVALUATION_PIXELS = 32 * 256 * 256  # in a batch, unless one sample is larger


@dataclass(frozen=True)
class Batch:
    pixels: np.ndarray  # (images of all samples, channels, size, size) uint8
    counts: list[int]  # the images of each sample

    @classmethod
    def of(cls, samples: Sequence[np.ndarray]) -> "Batch":
        pixels = samples[0] if len(samples) == 1 else np.concatenate(samples)
        return cls(pixels, [len(sample) for sample in samples])


def evaluation_batches(samples: Iterable[np.ndarray]) -> Iterator[Batch]:
    """Yield the samples in their order, in batches of a bounded number of pixels."""
    waiting: list[np.ndarray] = []
    waiting_pixels = 0
    for sample in samples:
        pixels = sample[:, 0].size
        if waiting and waiting_pixels + pixels > EVALUATION_PIXELS:
            yield Batch.of(waiting)
            waiting = []
            waiting_pixels = 0
        waiting.append(sample)
        waiting_pixels += pixels
    if waiting:
        yield Batch.of(waiting)

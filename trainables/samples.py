"""An exam's slices -> the samples that a network scores: the whole exam, its sections, or each slice."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from kneetune.trainables.settings import Settings

Planes = Sequence[np.ndarray]  # one prepared exam: (slices, size, size) for each of its cell's planes


def layout(counts: Sequence[int], settings: Settings) -> list[np.ndarray]:
    """Each sample as (images, channels) indices into the planes' slices, laid end to end."""
    return _layout(tuple(counts), settings.slice_input, sum(counts) if settings.by_slice else settings.sections)


@lru_cache(4096)
def _layout(counts: tuple[int, ...], slice_input: str, sections: int) -> list[np.ndarray]:
    if slice_input == "stacked":
        return [np.arange(sum(counts))[None]]
    offsets = [-1, 0, 1] if slice_input == "adjacent" else [0]
    starts = np.cumsum([0, *counts])
    # The first and last slice of a plane stand in for their own missing neighbour.
    images = np.concatenate(
        [start + (np.arange(n)[:, None] + offsets).clip(0, n - 1) for start, n in zip(starts, counts, strict=False)]
    )
    return [images[first::sections] for first in range(min(sections, len(images)))]


def joined(planes: Planes) -> np.ndarray:
    return planes[0] if len(planes) == 1 else np.concatenate(planes)


def cut(planes: Planes, settings: Settings) -> list[np.ndarray]:
    """Each sample as (images, channels, size, size)."""
    slices = joined(planes)
    return [slices[indices] for indices in layout([len(plane) for plane in planes], settings)]

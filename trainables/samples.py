"""How an exam's slices become the samples that a network scores: the whole exam, its sections, or each slice.

A sample holds one or more images. An image's channels are one slice, three adjacent ones, or all of them stacked.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from kneetune.trainables.settings import Settings

Planes = Sequence[np.ndarray]  # one prepared exam: (slices, size, size) for each plane, with 0 slices if it lacks it


def layout(counts: Sequence[int], settings: Settings) -> list[np.ndarray]:
    """Return the samples of an exam whose planes have these numbers of slices.

    Each sample is (images, channels), and holds indices into the slices that `joined` returns.
    """
    sections = sum(counts) if settings.by_slice else settings.sections
    return _layout(tuple(counts), settings.slice_input, sections)


def joined(planes: Planes, settings: Settings) -> np.ndarray:
    """Return the slices of all planes, end to end. A single plane is not copied."""
    if len(planes) == 1:
        return planes[0]
    if settings.slice_input == "stacked":  # each plane has its own channels, so one that the exam lacks is black
        black = np.zeros_like(max(planes, key=len))
        planes = [plane if len(plane) else black for plane in planes]
    return np.concatenate(planes)


def cut(planes: Planes, settings: Settings) -> list[np.ndarray]:
    """Return the pixels of each of an exam's samples, as (images, channels, size, size)."""
    slices = joined(planes, settings)
    return [slices[indices] for indices in layout([len(plane) for plane in planes], settings)]


@lru_cache(4096)
def _layout(counts: tuple[int, ...], slice_input: str, sections: int) -> list[np.ndarray]:
    if slice_input == "stacked":
        return [np.arange(len(counts) * max(counts))[None]]
    offsets = [-1, 0, 1] if slice_input == "adjacent" else [0]
    by_plane = []
    start = 0
    for count in counts:
        neighbours = np.arange(count)[:, None] + offsets  # (slices, channels)
        # The first and last slice of a plane stand in for their own missing neighbour.
        by_plane.append(start + neighbours.clip(0, count - 1))
        start += count
    images = np.concatenate(by_plane)
    return [images[first::sections] for first in range(min(sections, len(images)))]

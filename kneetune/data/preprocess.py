"""A stored stack -> the uint8 slices that are cached, augmented and fed to a network.

Every step looks at one stack alone, so no exam's pixels depend on another's. Exports record these constants:
changing one changes the export format.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from kneetune.data.exams import Stack
from kneetune.data.framing import Framing, parse_ranges

VERSION = 1
PERCENTILES = (0.1, 99.9)
MEAN, DEVIATION = 0.449, 0.226  # ImageNet's, averaged over its channels; applied after augmentation
SAMPLE = 100_000  # voxels that the percentiles are taken from


def prepare(stack: Stack, framing: Framing) -> np.ndarray:
    """(slices, image_size, image_size) uint8."""
    assert framing.image_size is not None, "the plan fills it in"
    voxels = stack.voxels
    if framing.slice_ranges:
        voxels = voxels[ranged_slices(len(voxels), framing.slice_ranges)]
    slices, *sides = voxels.shape
    spacing = stack.pixel_size
    area = np.multiply(sides, framing.centre_crop)
    if framing.crop_mm:
        area = np.minimum(area, framing.crop_mm / spacing)
    kept = [min(slices, framing.centre_slices or slices), *(max(1, round(side)) for side in area)]
    centre = tuple(slice((n - k) // 2, (n - k) // 2 + k) for n, k in zip(voxels.shape, kept, strict=True))
    pixels = window(np.ascontiguousarray(voxels[centre]))
    if framing.pad_slices and (lacking := (framing.centre_slices or 0) - len(pixels)) > 0:
        pixels = np.pad(pixels, [(lacking // 2, lacking - lacking // 2), (0, 0), (0, 0)])
    if framing.slices and framing.slices != len(pixels):
        mixed = np.tensordot(slice_weights(len(pixels), framing.slices), pixels.astype(np.float32), axes=1)
        pixels = np.rint(mixed).astype(np.uint8)
    return fit(pixels, framing.image_size, spacing, field_of(stack, framing))


def slice_count(stored: int, framing: Framing) -> int:
    """How many slices `prepare` gives."""
    count = len(ranged_slices(stored, framing.slice_ranges)) if framing.slice_ranges else stored
    central = framing.centre_slices or count
    return framing.slices or (central if framing.pad_slices else min(count, central))


def ranged_slices(count: int, text: str) -> list[int]:
    """The slices that these ranges cover in an exam of `count`: at least one for each range."""
    ranges, out_of = parse_ranges(text)
    ends = [(min(round((a - 1) * count / out_of), count - 1), round(b * count / out_of)) for a, b in ranges]
    return sorted({index for start, stop in ends for index in range(start, max(stop, start + 1))})


def field_of(stack: Stack, framing: Framing) -> float | None:
    """The millimetres that the prepared square spans. `field_mm` never crops: a wider exam is shrunk."""
    if framing.field_mm and stack.spacing:
        return max(framing.field_mm, float((stack.pixel_size * stack.voxels.shape[1:]).max()))
    return framing.crop_mm


def window(voxels: np.ndarray) -> np.ndarray:
    """Stretch the volume's own intensities to 0-255, ignoring a few extreme voxels."""
    step = voxels.size // SAMPLE | 1
    while np.gcd(step, voxels.shape[-1]) > 1:  # or the sample would miss whole columns
        step += 2
    low, high = np.percentile(voxels.reshape(-1)[::step].astype(np.float64), PERCENTILES)
    if low == high:  # a small shape on a flat background
        low, high = float(voxels.min()), float(voxels.max())

    def stretch(values: np.ndarray) -> np.ndarray:
        scaled = (values.astype(np.float32) - np.float32(low)) * np.float32(255 / ((high - low) or 1))
        return np.rint(scaled.clip(0, 255)).astype(np.uint8)

    if voxels.dtype == np.uint8:
        return cv2.LUT(voxels.reshape(len(voxels), -1), stretch(np.arange(256))).reshape(voxels.shape)
    return stretch(voxels)


def slice_weights(source: int, target: int) -> np.ndarray:
    """(target, source): each new slice is the mean of the old ones that it overlaps, weighted by overlap."""
    edges = np.linspace(0, source, target + 1)[:, None]
    starts = np.arange(source)
    overlap = (np.minimum(edges[1:], starts + 1) - np.maximum(edges[:-1], starts)).clip(0)
    return (overlap * target / source).astype(np.float32)


def placement(shape: Sequence[int], size: int, spacing: np.ndarray, field: float | None) -> tuple[slice, slice]:
    """The rows and columns that an image of this shape takes in a square that spans `field`, or its longer side."""
    extent = np.multiply(shape, spacing)
    rows, columns = (min(max(1, round(side)), size) for side in extent * size / (field or extent.max()))
    top, left = (size - rows) // 2, (size - columns) // 2
    return slice(top, top + rows), slice(left, left + columns)


def fit(
    pixels: np.ndarray, size: int, spacing: np.ndarray, field: float | None, method: int | None = None
) -> np.ndarray:
    """Resize slices in proportion, and centre them on a black square."""
    place = placement(pixels.shape[1:], size, spacing, field)
    rows, columns = (side.stop - side.start for side in place)
    if pixels.shape[1:] == (rows, columns) == (size, size):
        return pixels
    if method is None:
        method = cv2.INTER_AREA if rows <= pixels.shape[1] and columns <= pixels.shape[2] else cv2.INTER_LINEAR
    fitted = np.zeros((len(pixels), size, size), dtype=np.uint8)
    for target, image in zip(fitted, pixels, strict=True):
        target[place] = cv2.resize(image, (columns, rows), interpolation=method)
    return fitted

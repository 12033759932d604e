"""`prepare` turns a stored stack into the uint8 slices that are cached, augmented and fed to a network.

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
    """Crop, window and resize a stack into uint8 of shape (slices, image_size, image_size)."""
    assert framing.image_size is not None, "the plan fills it in"
    pixels = window(np.ascontiguousarray(_kept_voxels(stack, framing)))
    if framing.pad_slices and framing.centre_slices and framing.centre_slices > len(pixels):
        lacking = framing.centre_slices - len(pixels)
        before = lacking // 2
        pixels = np.pad(pixels, [(before, lacking - before), (0, 0), (0, 0)])
    if framing.slices and framing.slices != len(pixels):
        weights = slice_weights(len(pixels), framing.slices)  # (new slices, old slices)
        mixed = np.tensordot(weights, pixels.astype(np.float32), axes=1)
        pixels = np.rint(mixed).astype(np.uint8)
    return fit(pixels, framing.image_size, stack.pixel_size, field_of(stack, framing))


def _kept_voxels(stack: Stack, framing: Framing) -> np.ndarray:
    """Return the slices, rows and columns that the framing keeps."""
    voxels = stack.voxels
    if framing.slice_ranges:
        voxels = voxels[ranged_slices(len(voxels), framing.slice_ranges)]
    slices, rows, columns = voxels.shape
    kept_slices = min(slices, framing.centre_slices or slices)
    kept_sides = np.multiply((rows, columns), framing.centre_crop)
    if framing.crop_mm:
        kept_sides = np.minimum(kept_sides, framing.crop_mm / stack.pixel_size)
    kept_rows, kept_columns = (max(1, round(side)) for side in kept_sides)
    return voxels[_centred(kept_slices, slices), _centred(kept_rows, rows), _centred(kept_columns, columns)]


def _centred(part: int, whole: int) -> slice:
    """Return the `part` indices in the middle of `whole`."""
    start = (whole - part) // 2
    return slice(start, start + part)


def slice_count(stored: int, framing: Framing) -> int:
    """Return how many slices `prepare` gives for a stack of `stored`."""
    if framing.slices:
        return framing.slices
    count = len(ranged_slices(stored, framing.slice_ranges)) if framing.slice_ranges else stored
    if framing.centre_slices is None:
        return count
    return framing.centre_slices if framing.pad_slices else min(count, framing.centre_slices)


def ranged_slices(count: int, text: str) -> list[int]:
    """Return the slices that these ranges cover in an exam of `count`: at least one for each range."""
    ranges, out_of = parse_ranges(text)
    covered: set[int] = set()
    for first, last in ranges:
        start = min(round((first - 1) * count / out_of), count - 1)
        stop = max(round(last * count / out_of), start + 1)
        covered.update(range(start, stop))
    return sorted(covered)


def field_of(stack: Stack, framing: Framing) -> float | None:
    """Return the millimetres that the prepared square spans. `field_mm` never crops: a wider exam is shrunk."""
    if framing.field_mm and stack.spacing:
        extent = stack.pixel_size * stack.voxels.shape[1:]
        return max(framing.field_mm, float(extent.max()))
    return framing.crop_mm


def window(voxels: np.ndarray) -> np.ndarray:
    """Stretch the volume's own intensities to 0-255, ignoring a few extreme voxels."""
    step = (voxels.size // SAMPLE) | 1  # odd, and so at least 1
    while np.gcd(step, voxels.shape[-1]) > 1:  # or the sample would miss whole columns
        step += 2
    sample = voxels.reshape(-1)[::step].astype(np.float64)
    low, high = map(float, np.percentile(sample, PERCENTILES))
    if low == high:  # a small shape on a flat background
        low, high = float(voxels.min()), float(voxels.max())

    def stretch(values: np.ndarray) -> np.ndarray:
        scaled = (values.astype(np.float32) - np.float32(low)) * np.float32(255 / ((high - low) or 1))
        return np.rint(scaled.clip(0, 255)).astype(np.uint8)

    if voxels.dtype == np.uint8:
        table = stretch(np.arange(256))  # looking values up is faster than stretching each
        return cv2.LUT(voxels.reshape(len(voxels), -1), table).reshape(voxels.shape)
    return stretch(voxels)


def slice_weights(source: int, target: int) -> np.ndarray:
    """Return (target, source) weights, which make each new slice the mean of the old ones that it overlaps."""
    edges = np.linspace(0, source, target + 1)[:, None]
    starts = np.arange(source)
    overlap = (np.minimum(edges[1:], starts + 1) - np.maximum(edges[:-1], starts)).clip(0)
    return (overlap * target / source).astype(np.float32)


def placement(shape: Sequence[int], size: int, spacing: np.ndarray, field: float | None) -> tuple[slice, slice]:
    """Return the rows and columns that an image takes in a square that spans `field`, or else its longer side."""
    extent = np.multiply(shape, spacing)
    sides = extent * size / (field or extent.max())
    rows, columns = (min(max(1, round(side)), size) for side in sides)
    return _centred(rows, size), _centred(columns, size)


def fit(
    pixels: np.ndarray, size: int, spacing: np.ndarray, field: float | None, method: int | None = None
) -> np.ndarray:
    """Resize slices in proportion, and centre them on a black square."""
    place = placement(pixels.shape[1:], size, spacing, field)
    rows, columns = (side.stop - side.start for side in place)
    if pixels.shape[1:] == (rows, columns) == (size, size):
        return pixels
    if method is None:
        shrinks = rows <= pixels.shape[1] and columns <= pixels.shape[2]
        method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    fitted = np.zeros((len(pixels), size, size), dtype=np.uint8)
    for target, image in zip(fitted, pixels, strict=True):
        target[place] = cv2.resize(image, (columns, rows), interpolation=method)
    return fitted

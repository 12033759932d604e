"""Dice and surface distances of whole volumes, label by label.

A surface is the voxels of a label that have a face neighbour outside it, and distances run between voxel centres.
A label that neither mask has is not scored (NaN). One that only one of them has gets a Dice of 0, and for both
distances the volume's diagonal.
"""

from collections.abc import Sequence
from typing import get_args

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial import KDTree

from kneetune.kinds.segmentation import MaskMetric

METRICS: tuple[str, ...] = get_args(MaskMetric)
NEAR = 4  # voxels. A tree finds a near neighbour at once, but a far one only slowly
TREE_POINT, FAR_POINT = 10, 300  # their costs, in voxels of a distance map


def output_names(labels: Sequence[str]) -> list[str]:
    """In the order of `compare(...).ravel()`."""
    return [f"{metric}.{label}" for metric in METRICS for label in labels]


def compare(
    predicted: np.ndarray, truth: np.ndarray, labels: int, spacing: Sequence[float] | None, distances: bool = True
) -> np.ndarray:
    """Two volumes of classes 0 to `labels` -> (metrics, labels). With no spacing, distances are in voxels."""
    steps = np.array(spacing or (1, 1, 1), dtype=float)
    figures = np.full((len(METRICS), labels), np.nan)
    for index, box in enumerate(_boxes(predicted, truth, labels)):
        if box is None:
            continue
        first, second = predicted[box] == index + 1, truth[box] == index + 1
        sizes = np.count_nonzero(first), np.count_nonzero(second)
        figures[0, index] = 2 * np.count_nonzero(first & second) / sum(sizes)
        if distances and not all(sizes):
            figures[1:, index] = np.linalg.norm(truth.shape * steps)
        elif distances:
            first, second = (_surface(region, truth.shape) for region in (first, second))
            both = _distances(first, second, steps), _distances(second, first, steps)
            figures[1:, index] = np.concatenate(both).mean(), max(np.percentile(one, 95) for one in both)
    return figures


def mean_score(values: np.ndarray, counts: np.ndarray | None = None) -> np.ndarray:
    """One metric's values (exams, labels) -> (draws,): the mean over exams, and then over labels.

    `counts` (exams, draws) weighs the exams. What is not scored is left out.
    """
    counts = np.ones((len(values), 1)) if counts is None else counts
    scored = counts.T @ ~np.isnan(values)
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.nan_to_num(counts.T @ np.nan_to_num(values) / scored).sum(axis=1) / (scored > 0).sum(axis=1)


def _boxes(first: np.ndarray, second: np.ndarray, labels: int) -> list[tuple[slice, ...] | None]:
    """For each label, the box that holds it in both volumes."""
    boxes = []
    for pair in zip(*(ndimage.find_objects(volume, labels) for volume in (first, second)), strict=True):
        sides = zip(*filter(None, pair), strict=True)
        boxes.append(tuple(slice(min(s.start for s in side), max(s.stop for s in side)) for side in sides) or None)
    return boxes


def _surface(region: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """A lone slice has an outline only: its own two faces do not count."""
    padded, inner = np.pad(region, 1), region.copy()
    for axis in np.flatnonzero(np.array(shape) > 1):
        for side in (slice(None, -2), slice(2, None)):
            inner &= padded[tuple(side if other == axis else slice(1, -1) for other in range(3))]
    return region & ~inner


def _distances(source: np.ndarray, target: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """From each voxel of one surface to the nearest of the other: by a tree, unless a distance map is cheaper."""
    if TREE_POINT * (np.count_nonzero(source) + np.count_nonzero(target)) < source.size:
        tree, points = KDTree(np.argwhere(target) * steps, balanced_tree=False), np.argwhere(source) * steps
        found = tree.query(points, distance_upper_bound=NEAR * steps.max())[0]
        far = np.isinf(found)
        if FAR_POINT * np.count_nonzero(far) < source.size:
            found[far] = tree.query(points[far])[0]
            return found
    image = sitk.GetImageFromArray(np.pad(target, 1).view(np.uint8), isVector=False)
    image.SetSpacing(steps[::-1].tolist())
    distance = sitk.SignedMaurerDistanceMap(image, squaredDistance=False, useImageSpacing=True)
    return sitk.GetArrayViewFromImage(distance)[1:-1, 1:-1, 1:-1][source].clip(0).astype(float)

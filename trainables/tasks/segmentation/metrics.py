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

Box = tuple[slice, ...]

METRICS: tuple[str, ...] = get_args(MaskMetric)
NEAR = 4  # voxels. A tree finds a neighbour within this distance at once, but a further one only slowly
TREE_POINT = 10  # the cost of a point in a tree, in voxels of a distance map
FAR_POINT = 300  # and that of a point whose neighbour is not near


def output_names(labels: Sequence[str]) -> list[str]:
    """Return the names `<metric>.<label>`, in the order of `compare(...).ravel()`."""
    return [f"{metric}.{label}" for metric in METRICS for label in labels]


def compare(
    predicted: np.ndarray, truth: np.ndarray, labels: int, spacing: Sequence[float] | None, distances: bool = True
) -> np.ndarray:
    """Return the figures (metrics, labels) of two volumes that hold the classes 0 to `labels`.

    With no spacing, distances are in voxels. Without `distances`, they are left as NaN.
    """
    voxel_size = np.array(spacing or (1, 1, 1), dtype=float)
    figures = {metric: np.full(labels, np.nan) for metric in METRICS}
    for index, box in enumerate(_boxes(predicted, truth, labels)):
        if box is None:
            continue
        found = predicted[box] == index + 1
        real = truth[box] == index + 1
        overlap = np.count_nonzero(found & real)
        figures["dice"][index] = 2 * overlap / (np.count_nonzero(found) + np.count_nonzero(real))
        if distances:
            figures["assd"][index], figures["hd95"][index] = _assd_and_hd95(found, real, truth.shape, voxel_size)
    return np.array(list(figures.values()))


def mean_score(values: np.ndarray, counts: np.ndarray | None = None) -> np.ndarray:
    """Average one metric's values (exams, labels) over the exams, and then over the labels, to give (draws,).

    `counts` (exams, draws) says how often each exam counts in each draw. What is not scored is left out.
    """
    if counts is None:
        counts = np.ones((len(values), 1))
    scored_exams = counts.T @ ~np.isnan(values)  # (draws, labels)
    scored_labels = (scored_exams > 0).sum(axis=1)
    with np.errstate(invalid="ignore", divide="ignore"):
        by_label = counts.T @ np.nan_to_num(values) / scored_exams
        return np.nan_to_num(by_label).sum(axis=1) / scored_labels


def _boxes(first: np.ndarray, second: np.ndarray, labels: int) -> list[Box | None]:
    """Return, for each label, the least box that holds it in both volumes, or None if it is in neither."""
    boxes = []
    for one, other in zip(ndimage.find_objects(first, labels), ndimage.find_objects(second, labels), strict=True):
        boxes.append(_around(one, other) if one and other else one or other)
    return boxes


def _around(first: Box, second: Box) -> Box:
    return tuple(slice(min(a.start, b.start), max(a.stop, b.stop)) for a, b in zip(first, second, strict=True))


def _assd_and_hd95(
    first: np.ndarray, second: np.ndarray, volume_shape: Sequence[int], voxel_size: np.ndarray
) -> tuple[float, float]:
    """Return the mean distance between two regions' surfaces, and the larger 95th percentile of the two directions."""
    if not (first.any() and second.any()):
        diagonal = float(np.linalg.norm(voxel_size * volume_shape))
        return diagonal, diagonal
    first_surface = _surface(first, volume_shape)
    second_surface = _surface(second, volume_shape)
    there = _distances(first_surface, second_surface, voxel_size)
    back = _distances(second_surface, first_surface, voxel_size)
    return np.concatenate([there, back]).mean(), max(np.percentile(there, 95), np.percentile(back, 95))


def _surface(region: np.ndarray, volume_shape: Sequence[int]) -> np.ndarray:
    """Return a region's surface. In a volume of one slice that is only an outline: its two faces do not count."""
    padded = np.pad(region, 1)
    interior = region.copy()
    for axis, length in enumerate(volume_shape):
        if length == 1:
            continue
        for shifted in (slice(None, -2), slice(2, None)):  # to each voxel's neighbour before it, and after it
            neighbours = [slice(1, -1), slice(1, -1), slice(1, -1)]
            neighbours[axis] = shifted
            interior &= padded[tuple(neighbours)]
    return region & ~interior


def _distances(source: np.ndarray, target: np.ndarray, voxel_size: np.ndarray) -> np.ndarray:
    """Return the distance from each voxel of one surface to the nearest of another, by the cheaper of two methods."""
    map_cost = source.size
    tree_cost = TREE_POINT * (np.count_nonzero(source) + np.count_nonzero(target))
    if tree_cost < map_cost:
        tree = KDTree(np.argwhere(target) * voxel_size, balanced_tree=False)
        points = np.argwhere(source) * voxel_size
        distances, _ = tree.query(points, distance_upper_bound=NEAR * voxel_size.max())
        far = np.isinf(distances)
        if FAR_POINT * np.count_nonzero(far) < map_cost:
            distances[far], _ = tree.query(points[far])
            return distances
    return _distances_by_map(source, target, voxel_size)


def _distances_by_map(source: np.ndarray, target: np.ndarray, voxel_size: np.ndarray) -> np.ndarray:
    image = sitk.GetImageFromArray(np.pad(target, 1).view(np.uint8), isVector=False)
    image.SetSpacing(voxel_size[::-1].tolist())  # ITK lists the axes the other way round
    signed = sitk.SignedMaurerDistanceMap(image, squaredDistance=False, useImageSpacing=True)
    unpadded = sitk.GetArrayViewFromImage(signed)[1:-1, 1:-1, 1:-1]
    return unpadded[source].clip(min=0).astype(float)

"""An image's *mark* recognises it under any id, and however it is stored."""

import hashlib
import math

import numpy as np


def mark_of(voxels: np.ndarray) -> str:
    """Return 16 hex digits that tell a picture of shape (slices, rows, columns) from others; "" if it is blank.

    Only the order of the voxels' values counts, so the mark survives any data type, scale and offset that keeps
    distinct values distinct. It also survives flipping any axis, and putting the axes in another order.
    """
    voxels = np.ascontiguousarray(voxels)
    scratch = np.empty(voxels.shape, dtype=bool)
    second_shortest = sorted(voxels.shape)[1]
    profiles = []
    for axis, length in enumerate(voxels.shape):
        if length >= second_shortest:
            profiles.append(_profile(voxels, axis, scratch))
        else:  # the two longer axes have seen every voxel, so a cheaper profile will do
            profiles.append(_profile_of_peaks(voxels, axis))
    if not any(profile.any() for profile in profiles):
        return ""
    # Seen from the other end, the steps come in reverse and rises are falls.
    undirected = [min(profile.tobytes(), profile[::-1, ::-1].tobytes()) for profile in profiles]
    return hashlib.sha256(b"|".join(sorted(undirected))).hexdigest()[:16]


def _profile(voxels: np.ndarray, axis: int, scratch: np.ndarray) -> np.ndarray:
    """Count the voxels that rise, and those that fall, at each step along an axis. The shape is (2, steps)."""
    # NumPy compares flat arrays fastest. The last layer's neighbours are then wrong, and its count is dropped.
    flat = voxels.reshape(-1)
    distance = math.prod(voxels.shape[axis + 1 :])  # between neighbours in `flat`
    counts = []
    for compare in (np.greater, np.less):
        compare(flat[distance:], flat[:-distance], out=scratch.reshape(-1)[:-distance])
        counts.append(_count_by_layer(scratch, axis)[:-1])
    return np.array(counts, dtype="<u4")


def _profile_of_peaks(voxels: np.ndarray, axis: int) -> np.ndarray:
    """Note where the layers' brightest values rise, and where they fall. The shape is (2, steps)."""
    peaks = voxels.max(axis=tuple(other for other in range(3) if other != axis))
    return np.array([peaks[1:] > peaks[:-1], peaks[1:] < peaks[:-1]], dtype="<u4")


def _count_by_layer(flags: np.ndarray, axis: int) -> np.ndarray:
    """Do what `flags.sum` over the other two axes does, several times as fast."""
    if axis == 0:
        return np.array([np.count_nonzero(layer) for layer in flags])
    narrowest = np.min_scalar_type(len(flags))
    by_pixel = flags.view(np.uint8).sum(axis=0, dtype=narrowest)  # (rows, columns)
    return by_pixel.sum(axis=1 if axis == 1 else 0, dtype=np.uint32)

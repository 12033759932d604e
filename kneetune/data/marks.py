"""An image's *mark* recognises it under any id, and however it is stored."""

import hashlib

import numpy as np


def mark_of(voxels: np.ndarray) -> str:
    """Return 16 hex digits that tell this picture, of shape (slices, rows, columns), from others.

    Only the order of neighbouring voxels' values counts, so the mark survives any data type, scale and offset
    that keeps distinct values distinct. It also survives flipping any axis, and putting the axes in another order.
    """
    profiles = []
    for axis in range(3):
        profile = _profile(voxels, axis)
        flipped = profile[::-1, ::-1]  # seen from the other end, rises are falls
        profiles.append(min(profile.tobytes(), flipped.tobytes()))
    return hashlib.sha256(b"|".join(sorted(profiles))).hexdigest()[:16]


def _profile(voxels: np.ndarray, axis: int) -> np.ndarray:
    """Count the voxels that rise, and those that fall, at each step along an axis. The shape is (steps, 2)."""
    # NumPy compares flat arrays fastest. The last layer's neighbours are then wrong, and its count is dropped.
    flat = voxels.reshape(-1)
    distance = int(np.prod(voxels.shape[axis + 1 :]))  # between neighbours in `flat`
    changes = np.zeros(voxels.shape, dtype=bool)
    counts = []
    for compare in (np.greater, np.less):
        compare(flat[distance:], flat[:-distance], out=changes.reshape(-1)[:-distance])
        counts.append(_count_by_layer(changes, axis)[:-1])
    return np.stack(counts, axis=1).astype("<u4")


def _count_by_layer(flags: np.ndarray, axis: int) -> np.ndarray:
    """Do what `flags.sum` over the other two axes does, several times as fast."""
    if axis == 0:
        return np.array([np.count_nonzero(layer) for layer in flags])
    narrowest = np.min_scalar_type(len(flags))
    by_pixel = flags.view(np.uint8).sum(axis=0, dtype=narrowest)  # (rows, columns)
    return by_pixel.sum(axis=1 if axis == 1 else 0, dtype=np.uint32)

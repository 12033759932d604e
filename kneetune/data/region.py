"""Crop exams round a region of interest. The crop comes before all else, as if the files had been stored so."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kneetune.cache import cached
from kneetune.data.exams import Exam, Exams, Source, Stack
from kneetune.data.survey import stamp_of
from kneetune.files import digest

VERSION = 1
STRAY = 0.005  # this share of the voxels may lie outside each side of the box, so that a speck does not stretch it
MARGIN = 1.2


@dataclass(frozen=True)
class Finder:
    """Where the labels come from: an exam's mask, or a segmenter."""

    find: Callable[[Exam, str, Stack], np.ndarray]  # label values, in the stored axes of that plane's image
    stamp: Callable[[Exam, str], object]  # changes whenever `find`'s answer may have; None if that cannot be told


def crop_exams(exams: Exams, planes: Sequence[str], finder: Finder, values: Sequence[int], size: int | None) -> Exams:
    """`size` is the side in stored pixels. With none, the crop is a square in millimetres that holds the labels."""

    def source(exam: Exam, plane: str) -> Source:
        whole, stamp = exam.images[plane], finder.stamp(exam, plane)

        def load() -> Stack:
            stack = whole.load()

            def box() -> list[list[int]]:
                return _box(np.isin(finder.find(exam, plane, stack), values))

            if stamp is None:
                return _crop(stack, box(), size)
            entry = f"regions/{digest(VERSION, stamp, values)}.json"
            return _crop(stack, json.loads(cached(entry, lambda p: p.write_text(json.dumps(box()))).read_text()), size)

        known = stamp is not None and whole.stamp is not None
        return Source(whole.name, load, (lambda: [VERSION, stamp_of(whole), stamp, values, size]) if known else None)

    rows = [replace(exam, images={p: source(exam, p) for p in planes if p in exam.images}) for exam in exams.rows]
    return replace(exams, rows=rows, problems=list(exams.problems), derived="region")


def _box(inside: np.ndarray) -> list[list[int]]:
    """The first index and the one after the last, along each axis."""
    if not inside.any():
        raise ValueError("none of the labels in roi.labels is found in it, so it cannot be cropped")
    box = []
    for axis in range(3):
        share = inside.sum(axis=tuple(other for other in range(3) if other != axis)).cumsum() / inside.sum()
        box.append([int(np.searchsorted(share, STRAY, "right")), int(np.searchsorted(share, 1 - STRAY)) + 1])
    return box


def _crop(stack: Stack, stored_box: list[list[int]], size: int | None) -> Stack:
    shape, grid = np.array(stack.voxels.shape), stack.grid
    box = np.array(stored_box)[list(grid.axes)]
    for axis in grid.flips:
        box[axis] = shape[axis] - box[axis, ::-1]
    box, shape = box[1:], shape[1:]
    millimetres = MARGIN * (np.ptp(box, axis=1) * stack.pixel_size).max()
    sides = np.minimum(size or np.ceil(millimetres / stack.pixel_size).astype(int), shape)
    (top, left), (rows, columns) = ((box.sum(axis=1) - sides) // 2).clip(0, shape - sides), sides
    return replace(
        stack, voxels=stack.voxels[:, top : top + rows, left : left + columns], corners=None, uncropped=stack.voxels
    )

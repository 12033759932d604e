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
MARGIN = 1.2  # a crop is this many times as wide as the labels

Box = list[list[int]]  # along each axis, the first index and the one after the last


@dataclass(frozen=True)
class Finder:
    """A finder says where the labels lie in an image, by the exam's mask or by a segmenter."""

    find: Callable[[Exam, str, Stack], np.ndarray]  # label values, in the stored axes of that plane's image
    stamp: Callable[[Exam, str], object]  # changes whenever `find`'s answer may have; None if that cannot be told


def crop_exams(exams: Exams, planes: Sequence[str], finder: Finder, values: Sequence[int], size: int | None) -> Exams:
    """Return exams whose images of `planes` are cropped round the labels `values` as they are loaded.

    `size` is the crop's side in stored pixels. With none, the crop is a square in millimetres that holds the labels.
    """
    rows = []
    for exam in exams.rows:
        present = [plane for plane in planes if plane in exam.images]
        images = {plane: _cropped_source(exam, plane, finder, values, size) for plane in present}
        rows.append(replace(exam, images=exam.images | images))
    return replace(exams, rows=rows, problems=list(exams.problems), derived="region")


def _cropped_source(exam: Exam, plane: str, finder: Finder, values: Sequence[int], size: int | None) -> Source:
    whole = exam.images[plane]
    labels_stamp = finder.stamp(exam, plane)

    def find_box(stack: Stack) -> Box:
        return _box_round(np.isin(finder.find(exam, plane, stack), values))

    def load() -> Stack:
        stack = whole.load()
        if labels_stamp is None:
            return _crop(stack, find_box(stack), size)
        name = f"regions/{digest(VERSION, labels_stamp, values)}.json"
        entry = cached(name, lambda path: path.write_text(json.dumps(find_box(stack))))
        return _crop(stack, json.loads(entry.read_text()), size)

    def stamp() -> object:
        return [VERSION, stamp_of(whole), labels_stamp, values, size]

    can_stamp = labels_stamp is not None and whole.stamp is not None
    return Source(whole.name, load, stamp if can_stamp else None)


def _box_round(inside: np.ndarray) -> Box:
    if not inside.any():
        raise ValueError("none of the labels in roi.labels is found in it, so it cannot be cropped")
    box = []
    for axis in range(3):
        by_layer = inside.sum(axis=tuple(other for other in range(3) if other != axis))
        share_so_far = by_layer.cumsum() / by_layer.sum()
        first = np.searchsorted(share_so_far, STRAY, "right")
        last = np.searchsorted(share_so_far, 1 - STRAY)
        box.append([int(first), int(last) + 1])
    return box


def _crop(stack: Stack, stored_box: Box, size: int | None) -> Stack:
    """Crop the rows and columns of a stack round a box in the axes of its file. Every slice is kept."""
    box = np.array(stored_box)[list(stack.grid.axes)]  # (3, 2), in the stack's axes
    for axis in stack.grid.flips:
        box[axis] = stack.voxels.shape[axis] - box[axis, ::-1]

    # From here on, each array is a pair: for rows and for columns.
    starts, stops = box[1:].T
    image_sides = np.array(stack.voxels.shape[1:])
    millimetres = MARGIN * ((stops - starts) * stack.pixel_size).max()
    wanted_sides = size or np.ceil(millimetres / stack.pixel_size).astype(int)
    sides = np.minimum(wanted_sides, image_sides)
    centred = (starts + stops - sides) // 2
    corner = centred.clip(0, image_sides - sides)

    top, left = corner
    bottom, right = corner + sides
    return replace(stack, voxels=stack.voxels[:, top:bottom, left:right], corners=None, uncropped=stack.voxels)

"""Masks in the cache: coded slices to train on, and each volume on its own grid to score against."""

import json
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from kneetune.cache import cached, verified
from kneetune.data import preprocess
from kneetune.data.exams import Exams, Grid, Stack
from kneetune.data.framing import Framing
from kneetune.data.survey import Facts, content_digest
from kneetune.data.views import Views, write_view
from kneetune.files import digest

LABEL_BITS = 5  # the low bits of a coded pixel hold its class
MAX_LABELS = 2**LABEL_BITS - 1
NEARNESS = 2 ** (8 - LABEL_BITS) - 1  # pixels: the furthest from a boundary that the other bits can say
LABELS_FILE = "labels.json"


def encode(classes: np.ndarray) -> np.ndarray:
    """Code each pixel of (slices, rows, columns) in a byte: its class, and above that its nearness to a boundary.

    The boundary weights thus take no space and move with the mask under augmentation, and 0 is plain background.
    """
    coded = classes.copy()
    neighbours = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    for image in coded:
        if image.any():
            off_boundary = cv2.morphologyEx(image, cv2.MORPH_GRADIENT, neighbours) == 0
            distance = cv2.distanceTransform(off_boundary.astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
            nearness = NEARNESS - np.rint(distance.clip(0, NEARNESS)).astype(np.uint8)
            image |= nearness << LABEL_BITS
    return coded


def to_classes(mask: np.ndarray, values: Sequence[int]) -> np.ndarray:
    """Turn a mask's label values into classes: 0 for the background, and 1, 2, ... in the order of `values`."""
    table = np.zeros(256, np.uint8)
    table[list(values)] = range(1, len(values) + 1)
    flat = np.ascontiguousarray(mask).reshape(len(mask), -1)  # OpenCV takes two axes
    return cv2.LUT(flat, table).reshape(mask.shape)


def store_masks(masks: Exams, found: Sequence[Facts], plane: str, framing: Framing, labels: dict[str, int]) -> str:
    """Put one plane's masks in the cache, unless they are there, and return the entry's name.

    `masks` holds the masks in place of the images, and `labels` gives their values by name.
    """

    def build(folder: Path) -> None:
        def prepare(row: int, mask: Stack) -> np.ndarray:
            assert framing.image_size is not None, "the plan fills it in"
            classes = to_classes(mask.voxels, list(labels.values()))
            _save_truth(folder / f"{row}.npz", classes, mask)
            field = preprocess.field_of(mask, framing)
            framed = preprocess.fit(classes, framing.image_size, mask.pixel_size, field, cv2.INTER_NEAREST_EXACT)
            return encode(framed)

        write_view(folder, masks, found, plane, prepare)
        (folder / LABELS_FILE).write_text(json.dumps(list(labels)))

    key = digest(preprocess.VERSION, content_digest(found), plane, framing.model_dump(), list(labels.items()))
    name = f"masks/{key}"
    cached(name, build)
    return name


class StoredMasks:
    """This reads the cache entry that `store_masks` named."""

    def __init__(self, name: str) -> None:
        self.folder = verified(name)
        self.labels: list[str] = json.loads((self.folder / LABELS_FILE).read_text())  # the names of classes 1, 2, ...
        self.coded = Views([name])  # each exam's slices, framed as its image's are, and `encode`d

    def truth(self, row: int) -> Stack:
        """Return an exam's classes, on its image's own grid."""
        with np.load(self.folder / f"{row}.npz") as file:
            grid = Grid(tuple(file["axes"].tolist()), tuple(file["flips"].tolist()))
            spacing = tuple(file["spacing"].tolist()) or None
            return Stack(file["classes"], spacing, grid=grid)


def _save_truth(path: Path, classes: np.ndarray, mask: Stack) -> None:
    np.savez_compressed(path, classes=classes, spacing=mask.spacing or (), axes=mask.grid.axes, flips=mask.grid.flips)

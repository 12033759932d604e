"""Masks in the cache: coded slices to train on, and each volume on its own grid to score against."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from kneetune.cache import cache_root, cached
from kneetune.data import preprocess
from kneetune.data.exams import Exams, Grid, Stack
from kneetune.data.framing import Framing
from kneetune.data.survey import Facts, content_digest
from kneetune.data.views import Views, write_view
from kneetune.files import digest

LABEL_BITS = 5
MAX_LABELS = 2**LABEL_BITS - 1
NEARNESS = 2 ** (8 - LABEL_BITS) - 1  # pixels: the furthest from a boundary that a byte can say


def encode(classes: np.ndarray) -> np.ndarray:
    """A byte a pixel: its class, and above that its nearness to a boundary in its slice.

    The weights thus cost no space, move with the mask under augmentation, and 0 is plain background.
    """
    coded, cross = classes.copy(), cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    for image in coded:
        if image.any():
            inside = cv2.morphologyEx(image, cv2.MORPH_GRADIENT, cross) == 0
            distance = cv2.distanceTransform(inside.astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
            image |= (NEARNESS - np.rint(distance.clip(0, NEARNESS)).astype(np.uint8)) << LABEL_BITS
    return coded


def to_classes(mask: np.ndarray, values: Sequence[int]) -> np.ndarray:
    """Label values -> 0 for background, and 1, 2, ... in the order of `values`."""
    table = np.zeros(256, np.uint8)
    table[list(values)] = range(1, len(values) + 1)
    return cv2.LUT(np.ascontiguousarray(mask).reshape(len(mask), -1), table).reshape(mask.shape)


def store_masks(masks: Exams, found: Sequence[Facts], plane: str, framing: Framing, labels: dict[str, int]) -> str:
    """`masks` holds the masks in place of the images, and `labels` their values by name."""

    def build(folder: Path) -> None:
        def prepare(row: int, mask: Stack) -> np.ndarray:
            assert framing.image_size is not None, "the plan fills it in"
            classes, grid = to_classes(mask.voxels, list(labels.values())), mask.grid
            spacing = mask.spacing or ()
            np.savez_compressed(
                folder / f"{row}.npz", classes=classes, spacing=spacing, axes=grid.axes, flips=grid.flips
            )
            field = preprocess.field_of(mask, framing)
            return encode(preprocess.fit(classes, framing.image_size, mask.pixel_size, field, cv2.INTER_NEAREST_EXACT))

        write_view(folder, masks, found, plane, prepare)
        (folder / "labels.json").write_text(json.dumps(list(labels)))

    name = f"masks/{digest(preprocess.VERSION, content_digest(found), plane, framing.model_dump(), [*labels.items()])}"
    cached(name, build)
    return name


@dataclass(frozen=True)
class StoredMasks:
    name: str

    @property
    def labels(self) -> list[str]:
        return json.loads((cache_root() / self.name / "labels.json").read_text())

    def coded(self) -> Views:
        return Views([self.name])

    def truth(self, row: int) -> Stack:
        """An exam's classes, on its image's grid."""
        with np.load(cache_root() / self.name / f"{row}.npz") as file:
            grid = Grid(tuple(file["axes"].tolist()), tuple(file["flips"].tolist()))
            return Stack(file["classes"], tuple(file["spacing"].tolist()) or None, grid=grid)

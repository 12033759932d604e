"""A picture of a few exams as a network would see them: each plane, its mask, and sample augmentations."""

from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw

from kneetune.data.exams import Exam, Exams, Stack
from kneetune.data.framing import Framing
from kneetune.data.masks import Masks
from kneetune.data.preprocess import fit, prepare
from kneetune.data.survey import UNREADABLE, Survey
from kneetune.files import replacing
from kneetune.trainables.augment import Policy

EXAMS, AUGMENTATIONS, SIZE, CAPTION = 8, 3, 160, 16
COLOURS = np.array([[230, 159, 0], [86, 180, 233], [0, 158, 115], [204, 121, 167], [240, 228, 66], [213, 94, 0]])

Tile = tuple[str, np.ndarray]


def draw_contact_sheet(path: Path, exams: Exams, found: Survey, masks: Masks) -> bool:
    """Returns whether any exam was whole enough to draw."""
    whole = [exam for row, exam in enumerate(exams.rows) if all(s[row] is not UNREADABLE for s in found.values())]
    rows = [_tiles(exam, list(found), masks) for exam in whole[:: max(1, len(whole) // EXAMS)][:EXAMS]]
    if not rows:
        return False
    sheet = Image.new("RGB", (max(map(len, rows)) * (SIZE + 2), len(rows) * (SIZE + CAPTION)), (40, 40, 40))
    draw = ImageDraw.Draw(sheet)
    for row, tiles in enumerate(rows):
        for column, (caption, pixels) in enumerate(tiles):
            left, top = column * (SIZE + 2), row * (SIZE + CAPTION)
            sheet.paste(Image.fromarray(pixels), (left, top + CAPTION))
            draw.text((left + 2, top + 2), ("DEMO " * exams.demo + caption)[-30:], fill="white")
    with replacing(path) as draft:
        sheet.save(draft, "PNG", compress_level=1)
    return True


def overlay(image: np.ndarray, mask: np.ndarray, stack: Stack) -> np.ndarray:
    """A prepared slice, tinted by that slice of a mask on the stack's own grid."""
    labels = fit(np.ascontiguousarray(mask)[None], len(image), stack.pixel_size, None, cv2.INTER_NEAREST_EXACT)[0]
    tinted = 0.55 * image[..., None] + 0.45 * COLOURS[(labels.astype(int) - 1) % len(COLOURS)]
    return np.where(labels[..., None] > 0, tinted, image[..., None]).astype(np.uint8)


def _tiles(exam: Exam, planes: list[str], masks: Masks) -> list[Tile]:
    tiles: list[Tile] = []
    for plane in planes:
        stack, mask = exam.images[plane].load(), None
        pixels = prepare(stack, Framing(image_size=SIZE))
        with suppress(OSError, ValueError):  # it is listed among the problems
            mask = masks.load(exam, plane, stack) if exam.mask else None
        shown = int((mask > 0).sum(axis=(1, 2)).argmax()) if mask is not None and mask.any() else len(pixels) // 2
        image = pixels[shown]
        tiles.append((f"{exam.id} {plane}", image))
        if mask is not None:
            tiles.append(("mask", overlay(image, mask[shown], stack)))
    policy = Policy(0.75, SIZE)
    for seed in range(AUGMENTATIONS):
        tiles.append(
            ("augmented", policy(image[None], crop=seed == 0, seed=AUGMENTATIONS * sum(exam.id.encode()) + seed)[0])
        )
    return tiles

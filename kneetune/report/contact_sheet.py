"""A picture of a few exams as a network would see them: each plane, its mask, and sample augmentations."""

from contextlib import suppress

import cv2
import numpy as np
from PIL import Image, ImageDraw

from kneetune.data.exams import Exam, Exams, Stack
from kneetune.data.framing import Framing
from kneetune.data.mask_reader import Masks
from kneetune.data.preprocess import fit, prepare
from kneetune.data.survey import UNREADABLE, Survey
from kneetune.trainables.augment import Policy

EXAMS = 8
AUGMENTATIONS = 3  # of each exam
SIZE = 160  # pixels a side
CAPTION_HEIGHT = 16
LONGEST_CAPTION = 30  # characters
GAP = 2
BACKGROUND = 40  # a dark grey
COLOURS = np.array([[230, 159, 0], [86, 180, 233], [0, 158, 115], [204, 121, 167], [240, 228, 66], [213, 94, 0]])

Tile = tuple[str, np.ndarray]  # a caption, and pixels


def draw_contact_sheet(exams: Exams, found: Survey, masks: Masks) -> Image.Image | None:
    """Draw a row for each of a few exams, taken evenly from all. If no exam is whole enough, there is no sheet."""
    unreadable = {row for stacks in found.values() for row, facts in enumerate(stacks) if facts is UNREADABLE}
    whole = [exam for row, exam in enumerate(exams.rows) if row not in unreadable and exam.images.keys() & found]
    if not whole:
        return None
    shown = whole[:: max(1, len(whole) // EXAMS)][:EXAMS]
    rows = [_tiles(exam, list(found), masks) for exam in shown]

    width, height = SIZE + GAP, SIZE + CAPTION_HEIGHT
    sheet = Image.new("RGB", (max(map(len, rows)) * width, len(rows) * height), (BACKGROUND,) * 3)
    pen = ImageDraw.Draw(sheet)
    for row, tiles in enumerate(rows):
        for column, (caption, pixels) in enumerate(tiles):
            left, top = column * width, row * height
            sheet.paste(Image.fromarray(pixels), (left, top + CAPTION_HEIGHT))
            text = f"DEMO {caption}" if exams.demo else caption
            pen.text((left + GAP, top + GAP), text[-LONGEST_CAPTION:], fill="white")
    return sheet


def fullest_slice(mask: np.ndarray) -> int:
    """Return the index of the slice that has the most of a mask, or of the middle one if the mask is empty."""
    return int((mask > 0).sum(axis=(1, 2)).argmax()) if mask.any() else len(mask) // 2


def overlay(image: np.ndarray, mask: np.ndarray, stack: Stack) -> np.ndarray:
    """Tint a prepared slice by that slice of a mask, which is on the stack's own grid."""
    labels = fit(np.ascontiguousarray(mask)[None], len(image), stack.pixel_size, None, cv2.INTER_NEAREST_EXACT)[0]
    tinted = 0.55 * image[..., None] + 0.45 * COLOURS[(labels.astype(int) - 1) % len(COLOURS)]
    return np.where(labels[..., None] > 0, tinted, image[..., None]).astype(np.uint8)


def _tiles(exam: Exam, planes: list[str], masks: Masks) -> list[Tile]:
    """Return a slice of each plane, with its mask, and then the last plane's slice augmented."""
    tiles: list[Tile] = []
    for plane in planes:
        if plane not in exam.images:  # an empty tile keeps each plane in its column
            tiles.append((f"{exam.id} no {plane}", np.full((SIZE, SIZE), BACKGROUND, dtype=np.uint8)))
            continue
        stack = exam.images[plane].load()
        slices = prepare(stack, Framing(image_size=SIZE))
        mask = None
        if exam.mask:
            with suppress(OSError, ValueError):  # it is listed among the problems
                mask = masks.load(exam, plane, stack)
        index = len(slices) // 2 if mask is None else fullest_slice(mask)
        image = slices[index]
        tiles.append((f"{exam.id} {plane}", image))
        if mask is not None:
            tiles.append(("mask", overlay(image, mask[index], stack)))

    policy = Policy(0.75, SIZE)
    first_seed = AUGMENTATIONS * sum(exam.id.encode())  # so that each exam shows other draws
    for number in range(AUGMENTATIONS):
        (augmented,) = policy(image[None], crop=number == 0, seed=first_seed + number)
        tiles.append(("augmented", augmented))
    return tiles

"""The demo data for classifiers is drawn knees in three planes, in the MRNet layout. They prove no accuracy."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from kneetune.cache import cached
from kneetune.data.exams import DEMO_MARKER, PLANES

VERSION = 2
TASKS = ("abnormal", "acl", "meniscus")
CANVAS = 128  # shapes are drawn at this size, then reduced
Shape = tuple[tuple[int, int], tuple[int, int], int, int]  # an ellipse: centre, half axes, angle, grey

TISSUE: dict[str, list[Shape]] = {
    "axial": [((64, 68), (54, 50), 0, 70), ((46, 72), (18, 28), 0, 150), ((82, 72), (18, 28), 0, 150),
              ((64, 30), (18, 8), 0, 140)],
    "coronal": [((64, 64), (50, 70), 0, 70), ((45, 30), (18, 30), 0, 150), ((83, 30), (18, 30), 0, 150),
                ((64, 104), (38, 30), 0, 140)],
    "sagittal": [((64, 64), (50, 70), 0, 70), ((66, 28), (28, 30), 0, 150), ((68, 104), (30, 28), 0, 140),
                 ((26, 42), (7, 17), 10, 140)],
}  # fmt: skip
LIGAMENT: dict[str, Shape] = {
    "axial": ((64, 72), (7, 14), 0, 25),
    "coronal": ((64, 62), (6, 20), 15, 25),
    "sagittal": ((64, 66), (6, 24), 35, 25),
}
MENISCI: list[Shape] = [((34, 67), (13, 6), 0, 20), ((94, 67), (13, 6), 0, 20)]
STREAK = (30, 7)  # its half axes
HARMLESS = 0.45  # the share of intact ligaments that have a streak


class Style(NamedTuple):
    size: int
    slices: tuple[int, int]  # the least and the most in a stack; the count differs between exams and planes
    slanted: bool  # whether a torn ligament is a streak, whose mirror image is harmless


def demo_folder() -> Path:
    """Return the demo's folder in the cache.

    A tear of the ligament slants one way, and many intact ligaments have harmless fluid that slants the other way. A
    flip turns the one into the other, so `augment_p` has an effect to find: the less, the better.
    """

    def build(root: Path) -> None:
        random = np.random.default_rng(0)
        for split, numbers in (("train", range(216)), ("tuning", range(216, 420)), ("valid", range(420, 540))):
            _write_split(root, split, numbers, Style(size=32, slices=(2, 3), slanted=True), random)
        (root / DEMO_MARKER).write_text("Generated phantoms. Scores on them prove no accuracy.\n")

    return cached(f"demo/phantoms-{VERSION}", build)


def write_phantoms(root: Path, train: int, valid: int, size: int, slices: tuple[int, int] = (3, 6)) -> None:
    """Write a data set whose lesions are plain bright patches, which the smallest training can learn."""
    random = np.random.default_rng(0)
    for split, numbers in (("train", range(train)), ("valid", range(train, train + valid))):
        _write_split(root, split, numbers, Style(size, slices, slanted=False), random)


def _write_split(root: Path, split: str, numbers: range, style: Style, random: np.random.Generator) -> None:
    for plane in PLANES:
        (root / split / plane).mkdir(parents=True)
    sheets = dict.fromkeys(TASKS, "")
    for number in numbers:
        acl = number % 2 == 0
        meniscus = random.random() < 0.4
        effusion = random.random() < 0.2
        labels = {"abnormal": acl or meniscus or effusion, "acl": acl, "meniscus": meniscus}
        for task, label in labels.items():
            sheets[task] += f"{number:04d},{label:d}\n"
        for plane in PLANES:
            stack = _draw(plane, style, (acl, meniscus, effusion), random)
            np.save(root / split / plane / f"{number:04d}.npy", stack)
    for task, text in sheets.items():
        (root / f"{split}-{task}.csv").write_text(text)


def _draw(plane: str, style: Style, lesions: tuple[bool, ...], random: np.random.Generator) -> np.ndarray:
    """Draw one stack. A lesion is bright and lies on the middle slices, and each plane misses one in five."""
    count, size = int(random.integers(style.slices[0], style.slices[1] + 1)), style.size
    fluid = int(random.integers(200, 256))
    tissue, ligament = TISSUE[plane], LIGAMENT[plane]
    if style.slanted and random.random() < 0.5:  # or else the knee's outline would show whether it was flipped
        ligament, *tissue = map(_mirrored, [ligament, *tissue])
    patches: list[Shape] = [
        (ligament[0], STREAK, 45, fluid) if style.slanted else (ligament[0], (15, 12), 0, fluid),  # a torn ligament
        (MENISCI[random.integers(2)][0], (15, 5), 0, fluid),  # a torn meniscus
        ((64, 14), (26, 5), 0, fluid),  # an effusion
    ]
    visible = [patch for patch, has in zip(patches, lesions, strict=True) if has and random.random() < 0.8]
    has_tear = lesions[0]
    if style.slanted and not has_tear and random.random() < HARMLESS:
        visible.append((ligament[0], STREAK, -45, fluid))
    pose = cv2.getRotationMatrix2D((64, 64), random.uniform(-12, 12), random.uniform(0.9, 1.1))
    pose[:, 2] += random.uniform(-6, 6, 2)
    stack = np.empty((count, size, size), dtype=np.float32)
    for index, depth in enumerate(np.linspace(-1, 1, count + 2)[1:-1]):
        canvas = np.zeros((CANVAS, CANVAS), dtype=np.uint8)
        middle = [ligament, *visible] if abs(depth) < 0.45 else []
        for centre, (width, height), angle, grey in [*tissue, *MENISCI, *middle]:
            narrowed = round(width * (1 - 0.3 * depth**2))  # towards the outer slices
            cv2.ellipse(canvas, centre, (narrowed, height), angle, 0, 360, grey, cv2.FILLED)
        posed = cv2.warpAffine(canvas, pose, (CANVAS, CANVAS))
        stack[index] = cv2.resize(posed, (size, size), interpolation=cv2.INTER_AREA)
    noise = 10 * random.standard_normal(stack.shape, dtype=np.float32)
    return np.abs(stack * random.uniform(0.7, 1) + noise).clip(0, 255).astype(np.uint8)


def _mirrored(shape: Shape) -> Shape:
    (column, row), half_axes, angle, grey = shape
    return (CANVAS - column, row), half_axes, -angle, grey

"""These formats have no geometry: NumPy arrays, pictures, and folders of either."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from kneetune.data.exams import PLANES, Grid, Source, Stack

SUFFIXES = (".npy", ".png", ".jpg", ".jpeg")
MAX_VOXELS = 2**30
MAX_CHANNELS = 4  # an axis of rows or columns that is no longer than this holds colours


def check_size(shape: Sequence[int]) -> None:
    """Refuse an empty or a huge image. Call it with what a header claims, before anything is allocated."""
    if not 0 < np.prod(shape, dtype=float) <= MAX_VOXELS:
        raise ValueError(f"has shape {tuple(shape)}; an image needs between 1 and {MAX_VOXELS:,} voxels")


def read(path: Path) -> np.ndarray:
    """Map a `.npy` file, or read a picture in grey."""
    if path.suffix.lower() == ".npy":
        try:
            return np.asarray(np.lib.format.open_memmap(path, mode="r"))
        except (ValueError, EOFError, OverflowError) as error:
            raise ValueError(f"truncated, or not a NumPy array of numbers ({error})") from error
    try:
        with Image.open(path) as picture:
            grey = picture.mode in ("L", "I", "F") or picture.mode.startswith("I;16")
            return np.asarray(picture if grey else picture.convert("L"))
    except (SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(str(error)) from error


def read_slices(files: Sequence[Path]) -> np.ndarray:
    """Stack a folder's slices, in the order of the numbers in their names: 2 comes before 10."""
    files = sorted((file for file in files if file.suffix.lower() in SUFFIXES), key=_name_parts)
    if not files:
        raise ValueError("holds no DICOM files and no slices (.png, .jpg, .npy)")
    _check_numbering(files)
    first = read(files[0])
    check_size((len(files), *first.shape))
    stack = np.empty((len(files), *first.shape), first.dtype)
    for index, file in enumerate(files):
        try:
            image = read(file)
        except (ValueError, OSError) as error:
            raise ValueError(f"{file.name}: {error}") from error
        if (image.shape, image.dtype) != (first.shape, first.dtype):
            raise ValueError(f"{file.name} is {image.dtype} {image.shape}, unlike {files[0].name}")
        stack[index] = image
    return stack


def _check_numbering(files: Sequence[Path]) -> None:
    """Refuse sorted slices whose names differ in more than their numbers, or skip some."""
    wordings = {(file.parent, *_name_parts(file)[::2]) for file in files}
    if len(wordings) > 1:
        raise ValueError(f"it is unclear how {files[0].name} and {files[-1].name} are ordered; number the slices alike")
    numbers = np.array([_name_parts(file)[1::2] for file in files], dtype=float)  # (files, numbers in a name)
    counters = numbers[:, np.ptp(numbers, axis=0) > 0]  # those that change from file to file
    if counters.shape[1] != 1:
        return
    steps = np.diff(counters[:, 0])
    if steps.max() > steps.min():
        gap = int(steps.argmax())
        raise ValueError(f"slices are missing between {files[gap].name} and {files[gap + 1].name}")


def _name_parts(file: Path) -> list[str | int]:
    """Cut a file's name into text and numbers, which alternate: `im12b` gives ["im", 12, "b"]."""
    parts = re.split(r"(\d+)", file.stem.lower())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def to_stack(voxels: np.ndarray, reslice: str | None) -> Stack:
    """Make a stack of (slices, rows, columns) or one image; or cut a volume, whose axes follow PLANES, along one."""
    check_size(voxels.shape)
    if voxels.dtype.kind not in "buif":
        raise ValueError(f"holds {voxels.dtype} values, not intensities")
    if voxels.ndim == 2 and not reslice:
        voxels = voxels[None]
    if voxels.ndim != 3:
        raise ValueError(f"has shape {voxels.shape}; expected (slices, rows, columns)")
    if min(voxels.shape[1:]) <= MAX_CHANNELS:
        raise ValueError(f"has shape {voxels.shape}; expected (slices, rows, columns), with no colour axis")
    across = PLANES.index(reslice) if reslice else 0
    grid = Grid((across, *(axis for axis in range(3) if axis != across)))
    return Stack(grid.to_stack(voxels), grid=grid)


def array_source(name: str, voxels: Callable[[], np.ndarray], reslice: str | None) -> Source:
    """Return the source of an array that lies in memory."""
    return Source(name, lambda: to_stack(voxels(), reslice))

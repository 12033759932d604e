"""A *view* is one plane of every exam, prepared for training and kept in the cache; so are a cell's targets.

Entries are named by their content, and all trials on a node map the same pages.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from kneetune.cache import cached, verified
from kneetune.data import preprocess
from kneetune.data.exams import Exams, Stack
from kneetune.data.framing import Framing
from kneetune.data.parallel import in_order
from kneetune.data.splits import TEST
from kneetune.data.survey import MISSING, Facts, content_digest, stamp_of
from kneetune.errors import UserError
from kneetune.files import digest


def store_view(exams: Exams, found: Sequence[Facts], plane: str, framing: Framing) -> str:
    """Prepare one plane of every exam, unless that is already done. Returns the entry's name."""

    def build(folder: Path) -> None:
        write_view(folder, exams, found, plane, lambda _, stack: preprocess.prepare(stack, framing))

    name = f"views/{digest(preprocess.VERSION, content_digest(found), framing.model_dump(exclude_defaults=True))}"
    cached(name, build)
    return name


def write_view(
    folder: Path, exams: Exams, found: Sequence[Facts], plane: str, prepare: Callable[[int, Stack], np.ndarray]
) -> None:
    """Write the uint8 slices that `prepare(row, stack)` makes of each exam, one after another, and an index to them.

    An exam that lacks the plane has no slices. At least one exam must have it.
    """

    def read(row: int) -> np.ndarray:
        source = exams.rows[row].images[plane]
        pixels = prepare(row, source.load())
        if stamp_of(source) != found[row].stamp:  # or the entry's name would lie about its content
            raise UserError(f"{source.name}: changed while it was being read; run the command again")
        return pixels

    folder.mkdir()
    present = [row for row, facts in enumerate(found) if facts is not MISSING]
    slices = np.zeros(len(exams), dtype=int)
    with (folder / "pixels").open("wb") as file:
        for row, pixels in zip(present, in_order(read, present, f"Preparing {plane}"), strict=True):
            file.write(pixels.data)
            slices[row] = len(pixels)
    offsets = [0, *slices.cumsum()]  # of each exam's first slice, and of the end
    np.savez(folder / "index.npz", offsets=offsets, image_size=pixels.shape[-1])


class Views:
    """Maps the views of one cell, or raises `DamagedFile`. `views[row]` is that exam's slices in each.

    Where the exam lacks a plane, its array has the shape (0, size, size).
    """

    def __init__(self, names: Sequence[str]) -> None:
        self.planes = [_open_view(name) for name in names]

    def __getitem__(self, row: int) -> list[np.ndarray]:
        return [pixels[offsets[row] : offsets[row + 1]] for pixels, offsets in self.planes]


def _open_view(name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return a view's pixels (slices of all exams, size, size) and its offsets (exams + 1,)."""
    folder = verified(name)
    with np.load(folder / "index.npz") as index:
        offsets = index["offsets"]
        size = int(index["image_size"])
    pixels = np.memmap(folder / "pixels", np.uint8, "r", shape=(offsets[-1], size, size))
    return np.asarray(pixels), offsets


def store_targets(labels: np.ndarray, fold: np.ndarray) -> str:
    """Store a cell's labels and folds, and return the entry's name. Test labels are blanked: no trial can read them."""
    labels = np.where((fold == TEST)[:, None], np.nan, labels).astype(np.float32)

    def build(path: Path) -> None:
        with path.open("wb") as file:
            np.savez(file, labels=labels, fold=fold)

    name = f"targets/{digest(labels.tolist(), fold.tolist())}.npz"
    cached(name, build)
    return name


def load_targets(name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the labels (exams, tasks) and the folds (exams,), or raise `DamagedFile`."""
    with np.load(verified(name)) as file:
        return file["labels"], file["fold"]

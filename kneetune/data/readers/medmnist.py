"""A MedMNIST `.npz` holds `train_images`, `train_labels`, and the same for `val` and `test`."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from kneetune.data.exams import PLANES, Exam, Exams, Source, Split
from kneetune.data.formats.arrays import array_source
from kneetune.errors import UserError

PARTS: dict[str, Split] = {"train": "train", "val": "tuning", "test": "test"}
MAX_BYTES = 2**34  # compressed arrays cannot be mapped, so the whole file is held in memory
MAX_CLASSES = 100


def read(path: Path, labels: bool) -> Exams:
    """Read the whole file into memory."""
    arrays = _arrays(path)
    images = {part: arrays[f"{part}_images"] for part in PARTS if f"{part}_images" in arrays}
    if not images:
        raise UserError(f"{path}: has no train_images, val_images or test_images")
    tasks: list[str] = []
    tables: dict[str, np.ndarray] = {}  # (exams, tasks) by part
    if labels:
        tasks, tables = _as_tasks(path, {part: _label_table(path, arrays, part) for part in images})

    rows = []
    for part, array in images.items():
        if array.ndim not in (3, 4):
            raise UserError(f"{path}: {part}_images has shape {array.shape}; expected images or volumes")
        for index, image in enumerate(array):
            sources = _sources(f"{path}: {part}_images[{index}]", image)
            known = dict(zip(tasks, tables[part][index].tolist(), strict=True)) if labels else {}
            rows.append(Exam(f"{part}-{index:06d}", sources, known, split=PARTS[part]))
    planes = sorted({plane for exam in rows for plane in exam.images})
    return Exams(path, rows, planes, tasks)


def _sources(name: str, image: np.ndarray) -> dict[str, Source]:
    """Return an exam's images by plane: three of a volume, and one of a grey or a colour picture."""
    if image.ndim == 2:
        return {"image": array_source(name, lambda: image, None)}
    if image.shape[-1] == 3:
        return {"image": array_source(name, lambda: image.mean(axis=-1, dtype=np.float32), None)}
    return {plane: array_source(name, lambda: image, plane) for plane in PLANES}


def _arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size > MAX_BYTES:
            raise UserError(f"{path}: unpacks to {size / 2**30:.0f} GB; the limit is {MAX_BYTES // 2**30} GB")
        with np.load(path) as file:
            return {name: file[name] for name in file if name.endswith(("_images", "_labels"))}
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, MemoryError) as error:
        raise UserError(f"{path}: is truncated, or not a NumPy .npz of numbers ({error})") from error


def _label_table(path: Path, arrays: dict[str, np.ndarray], part: str) -> np.ndarray:
    """Return one part's labels as (exams, columns)."""
    table = arrays.get(f"{part}_labels")
    count = len(arrays[f"{part}_images"])
    if table is None or table.ndim not in (1, 2) or len(table) != count:
        raise UserError(f"{path}: {part}_labels must have a row for each of the {count} {part}_images")
    if table.ndim == 1:
        table = table[:, None]
    return table.astype(float)


def _as_tasks(path: Path, tables: dict[str, np.ndarray]) -> tuple[list[str], dict[str, np.ndarray]]:
    """Name the tasks. Binary columns are tasks as they are; one column of classes gives a task for each class."""
    widths = {table.shape[1] for table in tables.values()}
    values = np.unique(np.concatenate([table.ravel() for table in tables.values()]))
    if len(widths) == 1 and np.isin(values, (0, 1)).all():
        (width,) = widths
        names = ["label"] if width == 1 else [f"label_{column}" for column in range(width)]
        return names, tables
    if widths == {1} and np.isin(values, range(MAX_CLASSES)).all():
        one_hot = {part: (table == values).astype(float) for part, table in tables.items()}
        return [f"class_{value:.0f}" for value in values], one_hot
    raise UserError(f"{path}: labels must be columns of 0s and 1s, or one column of class numbers")

"""A MedMNIST `.npz` holds `train_images`, `train_labels`, and the same for `val` and `test`."""

import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from kneetune.data.exams import PLANES, Exam, Exams, Source, Split
from kneetune.data.formats.arrays import array_source
from kneetune.data.labels import MAX_STATED_CLASSES, NoLabels, read_labels
from kneetune.data.targets import LabelKindName
from kneetune.data.values import Cell
from kneetune.errors import UserError

PARTS: dict[str, Split] = {"train": "train", "val": "tuning", "test": "test"}
MAX_BYTES = 2**34  # compressed arrays cannot be mapped, so the whole file is held in memory
NUMBERS = "label"  # the task of a file that has one column
STATE_KIND = f"give kinds.{NUMBERS}=classes, or kinds.{NUMBERS}=graded if they are in order"


def read(path: Path, labels: bool, positive_from: Mapping[str, float], kinds: Mapping[str, LabelKindName]) -> Exams:
    """Read the whole file into memory."""
    arrays = _arrays(path)
    images = {part: arrays[f"{part}_images"] for part in PARTS if f"{part}_images" in arrays}
    if not images:
        raise UserError(f"{path}: has no train_images, val_images or test_images")
    rows = []
    for part, array in images.items():
        if array.ndim not in (3, 4):
            raise UserError(f"{path}: {part}_images has shape {array.shape}; expected images or volumes")
        for index, image in enumerate(array):
            sources = _sources(f"{path}: {part}_images[{index}]", image)
            rows.append(Exam(f"{part}-{index:06d}", sources, split=PARTS[part]))
    planes = sorted({plane for exam in rows for plane in exam.images})
    if not labels or not rows:
        return Exams(path, rows, planes, [])

    columns = _columns(path, [_label_table(path, arrays, part) for part in images])
    not_tasks, notes = {}, []
    if NUMBERS not in {*kinds, *positive_from} and _are_class_numbers(columns):
        numbers = columns[NUMBERS]
        columns = {f"class_{number:.0f}": (numbers == number).astype(float) for number in np.unique(numbers)}
        not_tasks[NUMBERS] = f"it holds class numbers; {STATE_KIND}"
        notes.append(f"Each class is a task of its own, against the rest. For one task of all classes, {STATE_KIND}.")
    targets = {}
    for task, numbers in columns.items():
        cells = [Cell(exam.id, str(number)) for exam, number in zip(rows, numbers.tolist(), strict=True)]
        try:
            column = read_labels(task, cells, kinds.get(task, "binary"), positive_from.get(task))
        except NoLabels as reason:
            raise UserError(f"{path}: in '{task}', {reason}") from reason
        targets[task] = column.target
        for exam, label, number in zip(rows, column.values, numbers.tolist(), strict=True):
            if np.isnan(label):
                continue
            exam.labels[task] = label
            if column.target.positive_from is not None:
                exam.grades[task] = number
    return Exams(path, rows, planes, list(targets), not_tasks, targets=targets, notes=notes)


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


def _columns(path: Path, tables: list[np.ndarray]) -> dict[str, np.ndarray]:
    """Join the parts' tables, and name their columns."""
    if len({table.shape[1] for table in tables}) > 1:
        raise UserError(f"{path}: its splits have different numbers of label columns")
    columns = np.concatenate(tables).T
    if len(columns) == 1:
        return {NUMBERS: columns[0]}
    return {f"label_{number}": column for number, column in enumerate(columns)}


def _are_class_numbers(columns: dict[str, np.ndarray]) -> bool:
    if NUMBERS not in columns:
        return False
    return bool(np.isin(columns[NUMBERS], range(MAX_STATED_CLASSES)).all() and columns[NUMBERS].max() > 1)

"""The MRNet layout has images such as `train/axial/0000.npy`, and sheets such as `train-acl.csv` of `id,label`."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from kneetune.data.exams import PLANES, Exam, Exams, Split
from kneetune.data.formats import Library, Request
from kneetune.data.labels import NoLabels, read_labels
from kneetune.data.sheets import SHEETS, Line, read_lines
from kneetune.data.targets import LabelKindName, Target
from kneetune.data.values import Cell, grades_in, is_missing, parse_number, plain_id

# MRNet's own test set is not public, so its `valid` serves as one.
FOLDERS: dict[str, Split] = {"train": "train", "tuning": "tuning", "valid": "test", "test": "test"}


def recognises(root: Path) -> bool:
    """Tell whether a folder is in this layout."""
    return any(any(_image_files(folder)) for folder in _split_folders(root))


def read(root: Path, labels: bool, positive_from: Mapping[str, float], kinds: Mapping[str, LabelKindName]) -> Exams:
    """Read every split's folder, and with `labels` the sheets beside it."""
    exams_of = _unlabelled_exams(_split_folders(root))
    sheets_of = {folder: _sheets(folder) if labels else {} for folder in exams_of}
    problems: list[str] = []
    targets, not_tasks = {}, {}
    for task in sorted({task for sheets in sheets_of.values() for task in sheets}):
        labelled: list[tuple[Exam, Cell]] = []
        for folder, exams in exams_of.items():
            if task in sheets_of[folder]:
                problems += _join_cells(sheets_of[folder][task], exams, folder, labelled)
            elif exams:
                problems.append(f"{folder}-{task}.csv: no such file, but other splits have this task")
        try:
            targets[task] = _set_labels(task, labelled, kinds.get(task), positive_from.get(task))
        except NoLabels as reason:
            not_tasks[task] = str(reason)
            problems.append(f"{root}: for '{task}', {reason}")
    rows = [exam for exams in exams_of.values() for exam in exams]
    planes = sorted({plane for exam in rows for plane in exam.images})
    return Exams(root, rows, planes, list(targets), not_tasks, problems=problems, targets=targets)


def _split_folders(root: Path) -> list[Path]:
    """Return the splits' folders; or the root itself, where it holds the planes (such as `valid/` alone)."""
    folders = sorted(child for child in root.iterdir() if child.is_dir())
    holds_planes = any(folder.name.lower() in PLANES for folder in folders)
    holds_manifest = any(file.suffix.lower() in SHEETS for file in root.iterdir())
    if holds_planes and not holds_manifest:
        return [root]
    return [folder for folder in folders if folder.name.lower() in FOLDERS]


def _image_files(folder: Path) -> Iterator[Path]:
    return folder.glob("[!.]*/[!.]*.[nN][pP][yY]")


def _unlabelled_exams(folders: list[Path]) -> dict[Path, list[Exam]]:
    """Return the exams of each split's folder. In this layout, every exam must have every plane."""
    files_of = {folder: list(_image_files(folder)) for folder in folders}
    planes = sorted({file.parent.name.lower() for files in files_of.values() for file in files})
    library = Library()
    exams_of: dict[Path, list[Exam]] = {}
    for folder, files in files_of.items():
        paths_of: dict[str, dict[str, Path]] = defaultdict(dict)  # by exam id, then by plane
        for file in files:
            paths_of[file.stem][file.parent.name.lower()] = file
        exams_of[folder] = []
        for exam_id, paths in paths_of.items():
            # A missing file gets the name that it should have had, for the survey to report.
            expected = {plane: folder / plane / f"{exam_id}.npy" for plane in planes}
            images = {plane: library.source(path, Request(plane)) for plane, path in (expected | paths).items()}
            exams_of[folder].append(Exam(exam_id, images, split=FOLDERS.get(folder.name.lower())))
    return exams_of


def _sheets(folder: Path) -> dict[str, Path]:
    """Return a split's label sheets by task."""
    prefix = f"{folder.name.lower()}-"
    return {
        file.stem.lower().removeprefix(prefix): file
        for file in sorted(folder.parent.iterdir())
        if file.name.lower().startswith(prefix) and file.suffix.lower() == ".csv"
    }


def _join_cells(sheet: Path, exams: list[Exam], folder: Path, labelled: list[tuple[Exam, Cell]]) -> list[str]:
    """Add each exam to `labelled` with the cell of its label, which is found by id. Return the problems."""
    by_id = {plain_id(exam.id): exam for exam in exams}
    if len(by_id) < len(exams):
        return [f"{folder}: has file names that differ only in leading zeros or letter case"]
    problems = []
    listed: set[str] = set()
    for number, cells in _without_margin(read_lines(sheet)):
        exam_id, text, *rest = [*cells, ""]
        exam = by_id.get(plain_id(exam_id))
        if exam is None:
            is_title_or_header = not listed and not exam_id.isdigit()
            if not is_title_or_header:
                problems.append(f"{sheet}, line {number}: the exam '{exam_id}' has no images in {folder}")
            continue
        if exam.id in listed:
            problems.append(f"{sheet}, line {number}: the exam '{exam_id}' is listed twice")
            continue
        listed.add(exam.id)
        if any(rest):
            problems.append(f"{sheet}, line {number}: expected two cells, the id and the label")
            continue
        labelled.append((exam, Cell(f"{sheet.name}, line {number}", text)))
    if not listed:
        return [f"{sheet}: has no row like '0000,1' that names an exam in {folder}"]
    for exam_id in sorted({exam.id for exam in exams} - listed):
        problems.append(f"{sheet}: has no row for the exam '{exam_id}' (to leave it out, give it an empty label)")
    return problems


def _without_margin(lines: list[Line]) -> list[Line]:
    """Drop the empty columns to the left of a table."""
    first_filled = [next(index for index, cell in enumerate(cells) if cell) for _, cells in lines]
    margin = min(first_filled, default=0)
    return [(number, cells[margin:]) for number, cells in lines]


def _set_labels(
    task: str, labelled: list[tuple[Exam, Cell]], kind: LabelKindName | None, positive_from: float | None
) -> Target:
    """Read one task's cells of all splits as one column, and give each exam its label."""
    if all(is_missing(cell.text) for _, cell in labelled):
        return Target()
    column = read_labels(task, [cell for _, cell in labelled], kind, positive_from)
    for (exam, cell), label in zip(labelled, column.values, strict=True):
        if not math.isnan(label):
            exam.labels[task] = label
        if positive_from is not None and grades_in([cell.text]):
            exam.grades[task] = parse_number(cell.text)
    return column.target

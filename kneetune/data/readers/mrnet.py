"""The MRNet layout has images such as `train/axial/0000.npy`, and sheets such as `train-acl.csv` of `id,label`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from kneetune.data.exams import PLANES, Exam, Exams, Source, Split
from kneetune.data.formats import Library, Request
from kneetune.data.sheets import SHEETS, Line, read_lines
from kneetune.data.values import grades_in, not_a_label, parse_label, parse_number, plain_id

# MRNet's own test set is not public, so its `valid` serves as one.
FOLDERS: dict[str, Split] = {"train": "train", "tuning": "tuning", "valid": "test", "test": "test"}


def recognises(root: Path) -> bool:
    """Tell whether a folder is in this layout."""
    return any(any(_image_files(folder)) for folder in _split_folders(root))


def read(root: Path, labels: bool, positive_from: Mapping[str, float]) -> Exams:
    """Read every split's folder, and with `labels` the sheets beside it."""
    library = Library()
    sheets_of = {folder: _sheets(folder) if labels else {} for folder in _split_folders(root)}
    tasks = sorted({task for sheets in sheets_of.values() for task in sheets})
    rows: list[Exam] = []
    problems: list[str] = []
    for folder, sheets in sheets_of.items():
        exams = _unlabelled_exams(folder, library)
        for task in tasks:
            if task in sheets:
                problems += _join_labels(sheets[task], task, exams, folder, positive_from.get(task))
            elif exams:
                problems.append(f"{folder}-{task}.csv: no such file, but other splits have this task")
        rows += exams
    planes = sorted({plane for exam in rows for plane in exam.images})
    return Exams(root, rows, planes, tasks, problems=problems)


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


def _unlabelled_exams(folder: Path, library: Library) -> list[Exam]:
    images_of: dict[str, dict[str, Source]] = defaultdict(dict)  # by exam id, then by plane
    for file in _image_files(folder):
        plane = file.parent.name.lower()
        images_of[file.stem][plane] = library.source(file, Request(plane))
    split = FOLDERS.get(folder.name.lower())
    return [Exam(exam_id, images, split=split) for exam_id, images in images_of.items()]


def _sheets(folder: Path) -> dict[str, Path]:
    """Return a split's label sheets by task."""
    prefix = f"{folder.name.lower()}-"
    return {
        file.stem.lower().removeprefix(prefix): file
        for file in sorted(folder.parent.iterdir())
        if file.name.lower().startswith(prefix) and file.suffix.lower() == ".csv"
    }


def _join_labels(sheet: Path, task: str, exams: list[Exam], folder: Path, positive_from: float | None) -> list[str]:
    """Give each exam its label, by id, and return the problems."""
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
        try:
            _set_label(exam, task, text, positive_from)
        except ValueError:
            problems.append(f"{sheet}: {not_a_label([(number, text)])}")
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


def _set_label(exam: Exam, task: str, text: str, positive_from: float | None) -> None:
    label = parse_label(text, positive_from)
    if label is not None:
        exam.labels[task] = label
    if positive_from is not None and grades_in([text]):
        exam.grades[task] = parse_number(text)

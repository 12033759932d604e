"""The MRNet layout: `train/axial/0000.npy`, and `train-acl.csv` with rows of `id,label`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from kneetune.data.exams import PLANES, Exam, Exams, Source, Split
from kneetune.data.formats import Library, Request
from kneetune.data.sheets import SHEETS, not_a_label, parse_label, plain_id, read_rows

FOLDERS: dict[str, Split] = {"train": "train", "tuning": "tuning", "valid": "test", "test": "test"}


def recognises(root: Path) -> bool:
    return any(any(_images(folder)) for folder in _split_folders(root))


def read(root: Path, labels: bool, positive_from: Mapping[str, float]) -> Exams:
    library = Library()
    rows: list[Exam] = []
    problems: list[str] = []
    sheets = {folder: _sheets(folder) if labels else {} for folder in _split_folders(root)}
    tasks = sorted({task for found in sheets.values() for task in found})
    for folder, found in sheets.items():
        images: dict[str, dict[str, Source]] = defaultdict(dict)
        for plane, file in _images(folder):
            images[file.stem][plane] = library.source(file, Request(plane))
        exams = [Exam(id, planes, split=FOLDERS.get(folder.name.lower())) for id, planes in images.items()]
        for task in tasks:
            if task in found:
                problems += _join_labels(found[task], task, exams, folder, positive_from.get(task))
            elif exams:
                problems.append(f"{folder}-{task}.csv: no such file, but other splits have this task")
        rows += exams
    return Exams(root, rows, sorted({plane for exam in rows for plane in exam.images}), tasks, problems=problems)


def _split_folders(root: Path) -> list[Path]:
    """The split folders; or the root itself, where it holds the planes (such as `valid/` alone)."""
    folders = sorted(child for child in root.iterdir() if child.is_dir())
    if any(folder.name.lower() in PLANES for folder in folders) and not any(
        file.suffix.lower() in SHEETS for file in root.iterdir()
    ):
        return [root]
    return [folder for folder in folders if folder.name.lower() in FOLDERS]


def _images(folder: Path) -> Iterator[tuple[str, Path]]:
    for file in folder.glob("[!.]*/[!.]*.[nN][pP][yY]"):
        yield file.parent.name.lower(), file


def _sheets(folder: Path) -> dict[str, Path]:
    prefix = f"{folder.name.lower()}-"
    return {
        file.stem.lower().removeprefix(prefix): file
        for file in sorted(folder.parent.iterdir())
        if file.name.lower().startswith(prefix) and file.suffix.lower() == ".csv"
    }


def _join_labels(sheet: Path, task: str, exams: list[Exam], folder: Path, positive_from: float | None) -> list[str]:
    """Give each exam its label, by id. Returns the problems."""
    by_id = {plain_id(exam.id): exam for exam in exams}
    if len(by_id) < len(exams):
        return [f"{folder}: has file names that differ only in leading zeros or letter case"]
    problems = []
    seen: set[str] = set()
    rows = read_rows(sheet)
    margin = min((next(i for i, cell in enumerate(cells) if cell) for _, cells in rows), default=0)
    for line, cells in rows:
        id, text, *rest = [*cells[margin:], ""]
        exam = by_id.get(plain_id(id))
        if exam is None and not seen and not id.isdigit():
            continue  # a title or a header
        if exam is None:
            problems.append(f"{sheet}, line {line}: the exam '{id}' has no images in {folder}")
        elif exam.id in seen:
            problems.append(f"{sheet}, line {line}: the exam '{id}' is listed twice")
        else:
            seen.add(exam.id)
            if any(rest):
                problems.append(f"{sheet}, line {line}: expected two cells, the id and the label")
                continue
            try:
                if (label := parse_label(text, positive_from)) is not None:
                    exam.labels[task] = label
            except ValueError:
                problems.append(f"{sheet}: {not_a_label([(line, text)])}")
    if not seen:
        return [f"{sheet}: has no row like '0000,1' that names an exam in {folder}"]
    unlisted = sorted(exam.id for exam in exams if exam.id not in seen)
    return problems + [
        f"{sheet}: has no row for the exam '{id}' (to leave it out, give it an empty label)" for id in unlisted
    ]

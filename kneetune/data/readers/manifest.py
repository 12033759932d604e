"""A manifest is a sheet with a row per exam, a column of paths per plane, and columns of labels."""

import math
from collections.abc import Mapping
from pathlib import Path

from kneetune.data.exams import PLANES, Exam, Exams, Source
from kneetune.data.formats import SUFFIXES, Library, Request
from kneetune.data.readers.label_columns import sort_columns
from kneetune.data.readers.patient_column import find_patient_column, overlooked_patients
from kneetune.data.sheets import Row, Sheet, read_sheet
from kneetune.data.targets import LabelKindName, Target
from kneetune.data.values import is_mangled, is_missing, parse_number, parse_side, parse_split
from kneetune.errors import UserError

RESERVED = {"id", "patient", "split", "mask", "note"}
VOLUME = "volume"  # the column whose images are resliced into all three planes
PATHS_TRIED = 20  # of a column that may name folders
MAX_PATH = 255
DASHES = {"-", "--", "–", "—"}  # in a column of paths, these are as good as an empty cell


def read(path: Path, labels: bool, positive_from: Mapping[str, float], kinds: Mapping[str, LabelKindName]) -> Exams:
    """Read a manifest. Without `labels`, nothing that only training and scoring need can be a problem."""
    sheet = read_sheet(path, keys=["id"])
    image_columns = _image_columns(sheet)
    others = [column for column in sheet.columns if column not in RESERVED and column not in image_columns]

    patient_column = find_patient_column(sheet, others)
    others = [column for column in others if column != patient_column]
    label_columns = sort_columns(sheet, others if labels else [], positive_from, kinds)
    problems = list(sheet.problems)
    if labels:
        unexplained = [column for column in others if column not in positive_from and column not in kinds]
        problems += overlooked_patients(sheet, unexplained, patient_column)

    library = Library()
    exams = []
    for index, row in enumerate(sheet.rows):
        cells = row.cells
        patient = cells[patient_column] if patient_column else None
        problem = _row_problem(row, patient, labels)
        if problem:
            problems.append(f"{path}, line {row.line}: {problem}")
            continue
        exam = Exam(
            id=cells["id"],
            images=_sources(library, path.parent, row, image_columns),
            labels=_known({task: column.values[index] for task, column in label_columns.labels.items()}),
            patient=patient.lower() if patient else None,
            split=parse_split(cells.get("split", "")),
            grades=_known({column: parse_number(cells[column]) for column in label_columns.grades}),
            mask=_path(path.parent, cells.get("mask", "")),
        )
        exams.append(exam)

    empty_columns = [column for column in others if all(map(_names_no_file, sheet.cells(column)))]
    return Exams(
        path,
        exams,
        planes=sorted(plane for column in image_columns for plane in _planes_of(column)),
        tasks=list(label_columns.labels),
        not_tasks=label_columns.not_tasks,
        unclear="; ".join(label_columns.doubts) or None,
        problems=problems,
        covariates=label_columns.covariates,
        stratify_by=label_columns.stratify_by,
        patient_column=patient_column,
        targets={task: column.target for task, column in label_columns.labels.items() if column.target != Target()},
        optional=label_columns.optional,
        empty_planes=[plane for column in empty_columns for plane in _planes_of(column)],
    )


def _known(values: dict[str, float]) -> dict[str, float]:
    return {column: value for column, value in values.items() if not math.isnan(value)}


def _image_columns(sheet: Sheet) -> list[str]:
    columns = [column for column in sheet.columns if column not in RESERVED and _holds_images(sheet, column)]
    if not columns:
        raise UserError(
            f"{sheet.path}: no column holds paths of images ({', '.join(SUFFIXES)}) or of folders. "
            "For the labels of a DICOM export, `kneetune check data=FOLDER labels=SHEET` drafts a manifest"
        )
    named_planes = set(columns) & set(PLANES)
    if VOLUME in columns and named_planes:
        raise UserError(f"{sheet.path}: 'volume' is cut into all three planes, so drop it or '{min(named_planes)}'")
    return columns


def _holds_images(sheet: Sheet, column: str) -> bool:
    cells = [cell.replace("\\", "/") for cell in sheet.cells(column) if not _names_no_file(cell)]
    if column in (*PLANES, VOLUME):
        return bool(cells)
    if any(cell.lower().endswith(SUFFIXES) for cell in cells):
        return True
    for cell in cells[:PATHS_TRIED]:
        folder = cell.rpartition("#")[0] or cell  # a series' key may follow it
        # A label such as `1` may also be the name of a folder, so a path needs a slash.
        if "/" in cell and len(cell) < MAX_PATH and (sheet.path.parent / folder).exists():
            return True
    return False


def _planes_of(column: str) -> tuple[str, ...]:
    return PLANES if column == VOLUME else (column,)


def _row_problem(row: Row, patient: str | None, labels: bool) -> str | None:
    """Say what is wrong with a row, if anything. `patient` is None where the sheet names no patients."""
    if not row.cells["id"]:
        return "the id is empty"
    if not labels:
        return None
    if patient is not None and is_missing(patient):
        return "the patient is empty; fill it in, so that no patient can end up in two splits"
    if patient and is_mangled(patient):
        return f"the patient is '{patient}', which a spreadsheet has put in place of the id; enter the id as text"
    split = row.cells.get("split")
    if split and not parse_split(split):
        return f"the split is '{split}'; use train, tuning (or val) or test"
    return None


def _sources(library: Library, folder: Path, row: Row, columns: list[str]) -> dict[str, Source]:
    """Return a row's images by plane. An empty cell gives none."""
    side = parse_side(row.cells.get("side", ""))
    sources = {}
    for column in columns:
        path = _path(folder, row.cells[column])
        if path:
            for plane in _planes_of(column):
                sources[plane] = library.source(path, Request(plane, reslice=column == VOLUME, side=side))
    return sources


def _names_no_file(cell: str) -> bool:
    return is_missing(cell) or cell in DASHES


def _path(folder: Path, cell: str) -> Path | None:
    return None if _names_no_file(cell) else folder / cell.replace("\\", "/")

"""Join the user's label sheet to a draft. Its messages give line numbers, never a patient's details."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from dateutil.parser import parse as parse_date

from kneetune.data.columns import is_covariate
from kneetune.data.hospital.draft import UNKNOWN_SIDE, Knee
from kneetune.data.sheets import Row, Sheet, read_sheet
from kneetune.data.values import grades_in, is_missing, parse_number, parse_side, plain_id
from kneetune.errors import UserError, raise_if_any

# The field of `Study` that each column is compared with, the most exact first. An `id` column may hold any of them.
TAGS = {"study": "uid", "accession": "accession", "patient": "patient"}
NARROWING = ("side", "date")  # the columns that tell one patient's exams apart


@dataclass(frozen=True)
class Match:
    """A row that fits a knee."""

    row: Row
    is_sole: bool  # whether it fits no other knee


def join_labels(path: Path, knees: Sequence[Knee]) -> tuple[list[str], list[str]]:
    """Give each knee the labels of the one row that fits it and no other knee.

    Returns the label columns, and remarks on the rows and columns that were not used.
    """
    if not path.is_file():
        raise UserError(f"labels: {path} does not exist")
    sheet = read_sheet(path, keys=[*TAGS, "id"])
    raise_if_any(sheet.problems)
    others = [column for column in sheet.columns if column not in (*TAGS, "id", *NARROWING)]
    label_columns = [column for column in others if grades_in(sheet.cells(column)) and not is_covariate(column)]
    if not label_columns:
        raise UserError(f"{path}: has no column of labels (0/1, no/yes) or grades (0-9)")

    key, knees_by_key = _best_key(sheet, knees)
    joined_by = [key, *(column for column in NARROWING if column in sheet.columns)]
    remarks = [f"{path}: rows were joined to exams by their {' and '.join(joined_by)} alone"]
    for column in others:
        if column not in label_columns:
            remarks.append(f"{path}: '{column}' was not copied: {_why_not_copied(sheet, column)}")

    matches: dict[str, list[Match]] = defaultdict(list)  # by the knee's id
    for row in sheet.rows:
        named = knees_by_key.get(plain_id(row.cells[key]), [])
        fitting = [knee for knee in named if _agrees(row, knee)]
        if not fitting:
            remarks.append(f"{path}, line {row.line}: fits no exam")
        for knee in fitting:
            matches[knee.id].append(Match(row, is_sole=len(fitting) == 1))
    for knee in knees:
        _label(knee, matches[knee.id], label_columns)
    return label_columns, remarks


def _label(knee: Knee, matches: list[Match], columns: list[str]) -> None:
    """Copy the labels of the rows that fit a knee, or note why that would be a guess."""
    lines = ", ".join(str(match.row.line) for match in matches)
    # As text, so that two missing labels are equal.
    answers = {str([parse_number(match.row.cells[column]) for column in columns]) for match in matches}
    if not matches:
        knee.notes.append("labels: no row of the sheet fits")
    elif len(answers) > 1:
        knee.notes.append(f"labels: left empty, as lines {lines} of the sheet fit and disagree")
    elif not any(match.is_sole for match in matches):
        knee.notes.append(f"labels: left empty, as line {lines} fits several exams; add a side or a date to it")
    else:
        cells = matches[0].row.cells
        knee.labels = {column: cells[column] for column in columns}
        side = parse_side(cells.get("side", ""))
        if side and knee.side is None:
            knee.side = side
            knee.notes[knee.notes.index(UNKNOWN_SIDE)] = "side: taken from the sheet, as the headers give none"


def _best_key(sheet: Sheet, knees: Sequence[Knee]) -> tuple[str, dict[str, list[Knee]]]:
    """Return the column that names the most exams, and the knees by their value for it."""
    pairings = [*TAGS.items(), *(("id", tag) for tag in TAGS.values())]
    best = None
    most_named = 0
    for column, tag in pairings:
        if column not in sheet.columns:
            continue
        knees_by_key = _knees_by(tag, knees)
        named = sum(plain_id(cell) in knees_by_key for cell in sheet.cells(column))
        if named > most_named:
            best = column, knees_by_key
            most_named = named
    if best is None:
        raise UserError(f"{sheet.path}: no row names a PatientID, AccessionNumber or StudyInstanceUID of the export")
    return best


def _knees_by(tag: str, knees: Sequence[Knee]) -> dict[str, list[Knee]]:
    found = defaultdict(list)
    for knee in knees:
        value = getattr(knee.study, tag)
        if value:
            found[plain_id(value)].append(knee)
    return found


def _agrees(row: Row, knee: Knee) -> bool:
    """Tell whether a row's side, patient and date are this knee's, wherever both have one."""
    side = row.cells.get("side")
    if side and knee.side and parse_side(side) != knee.side:
        return False
    patient = row.cells.get("patient")
    if patient and knee.study.patient and plain_id(patient) != plain_id(knee.study.patient):
        return False
    date = row.cells.get("date")
    if date and knee.study.date:
        return knee.study.date in _readings(date)
    return True


def _readings(date: str) -> set[str]:
    """Write a date as DICOM does. 01/02/2024 has two readings, so it may fit two exams, and then labels neither."""
    starts_with_year = date[:4].isdigit()
    readings = set()
    for day_first in {False, not starts_with_year}:
        with suppress(ValueError, OverflowError):
            readings.add(parse_date(date, dayfirst=day_first).strftime("%Y%m%d"))
    return readings


def _why_not_copied(sheet: Sheet, column: str) -> str:
    if is_covariate(column):
        return "it is a covariate"
    for row in sheet.rows:
        if not is_missing(row.cells[column]) and not grades_in([row.cells[column]]):
            return f"line {row.line} holds no label or grade"
    return "it is empty"

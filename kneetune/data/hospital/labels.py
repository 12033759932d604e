"""Join the user's label sheet to a draft. Its messages give line numbers, never a patient's details."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from dateutil.parser import parse as parse_date

from kneetune.data.hospital.knees import UNKNOWN_SIDE, Knee
from kneetune.data.hospital.label_sheet import NARROWING, TAGS, LabelSheet
from kneetune.data.sheets import Row, Sheet
from kneetune.data.values import parse_number, parse_side, plain_id
from kneetune.errors import UserError


@dataclass(frozen=True)
class Match:
    """A row that fits a knee."""

    row: Row
    is_sole: bool  # whether it fits no other knee


def join_labels(labels: LabelSheet, knees: Sequence[Knee]) -> list[str]:
    """Give each knee the labels of the one row that fits it and no other knee, exactly as the sheet has them.

    Returns remarks on the rows and columns that were not used.
    """
    sheet, path = labels.sheet, labels.sheet.path
    key, knees_by_key = _best_key(sheet, knees)
    joined_by = [key, *(column for column in NARROWING if column in sheet.columns)]
    remarks = [f"{path}: rows were joined to exams by their {' and '.join(joined_by)} alone"]
    remarks += [f"{path}: '{column}' was not copied: {reason}" for column, reason in labels.not_copied.items()]

    matches: dict[str, list[Match]] = defaultdict(list)  # by the knee's id
    for row in sheet.rows:
        named = knees_by_key.get(plain_id(row.cells[key]), [])
        fitting = [knee for knee in named if _agrees(row, knee)]
        if not fitting:
            remarks.append(f"{path}, line {row.line}: fits no exam")
        for knee in fitting:
            matches[knee.id].append(Match(row, is_sole=len(fitting) == 1))
    for knee in knees:
        _label(knee, matches[knee.id], labels.copied)
    return remarks


def _label(knee: Knee, matches: list[Match], columns: list[str]) -> None:
    """Copy the labels of the rows that fit a knee, or note why that would be a guess."""
    lines = ", ".join(str(match.row.line) for match in matches)
    answers = {tuple(_meaning(match.row.cells[column]) for column in columns) for match in matches}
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


def _meaning(cell: str) -> str:
    """Return a text that two cells share if they give the same label, such as `yes` and `1.0`."""
    try:
        return str(parse_number(cell))
    except ValueError:
        return plain_id(cell)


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

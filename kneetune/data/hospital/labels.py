"""Join the user's label sheet to a draft. Its messages give line numbers, never a patient's details."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from dateutil.parser import parse as parse_date

from kneetune.data.exams import parse_side
from kneetune.data.hospital.draft import UNKNOWN_SIDE, Knee
from kneetune.data.sheets import Record, is_graded, parse_number, plain_id, read_records
from kneetune.errors import UserError, raise_if_any

TAGS = {"study": "uid", "accession": "accession", "patient": "patient"}  # by column, the most exact first


def join_labels(sheet: Path, knees: Sequence[Knee]) -> tuple[list[str], list[str]]:
    """Give each knee the labels of the one row that fits it and no other knee.

    Returns the label columns, and remarks on the rows and columns that were not used.
    """
    if not sheet.is_file():
        raise UserError(f"labels: {sheet} does not exist")
    records, problems = read_records(sheet, keys=[*TAGS, "id"])
    raise_if_any(problems)
    others = [name for name in records[0][1] if name not in (*TAGS, "id", "side", "date")]
    columns = [name for name in others if is_graded(name, records)]
    if not columns:
        raise UserError(f"{sheet}: has no column of labels (0/1, no/yes) or grades (0-9)")
    remarks = [f"{sheet}: '{name}' was not copied: {_why_not(name, records)}" for name in others if name not in columns]

    key, by_key = _index(sheet, records, knees)
    joined = [key, *(name for name in ("side", "date") if name in records[0][1])]
    remarks.insert(0, f"{sheet}: rows were joined to exams by their {' and '.join(joined)} alone")
    rows: dict[str, list[tuple[Record, bool]]] = defaultdict(list)
    for line, cells in records:
        fits = [knee for knee in by_key.get(plain_id(cells[key]), []) if _agrees(cells, knee)]
        if not fits:
            remarks.append(f"{sheet}, line {line}: fits no exam")
        for knee in fits:
            rows[knee.id].append(((line, cells), len(fits) == 1))
    for knee in knees:
        found = rows[knee.id]
        lines = ", ".join(str(line) for (line, _), _ in found)
        answers = {tuple(str(parse_number(cells[name])) for name in columns) for (_, cells), _ in found}
        if not found:
            knee.notes.append("labels: no row of the sheet fits")
        elif len(answers) > 1:
            knee.notes.append(f"labels: left empty, as lines {lines} of the sheet fit and disagree")
        elif not any(alone for _, alone in found):
            knee.notes.append(f"labels: left empty, as line {lines} fits several exams; add a side or a date to it")
        else:
            (_, cells), _ = found[0]
            knee.labels = {name: cells[name] for name in columns}
            if knee.side is None and (side := parse_side(cells.get("side", ""))):
                knee.side = side
                knee.notes[knee.notes.index(UNKNOWN_SIDE)] = "side: taken from the sheet, as the headers give none"
    return columns, remarks


def _index(sheet: Path, records: list[Record], knees: Sequence[Knee]) -> tuple[str, dict[str, list[Knee]]]:
    """The column that names the most exams, and the knees by that name. `id` may hold any of the tags."""
    best: tuple[int, str, dict[str, list[Knee]]] = 0, "", {}
    for column, tag in [*TAGS.items(), *(("id", tag) for tag in TAGS.values())]:
        if column in records[0][1]:
            by_key = defaultdict(list)
            for knee in knees:
                if value := getattr(knee.study, tag):
                    by_key[plain_id(value)].append(knee)
            if (matches := sum(plain_id(cells[column]) in by_key for _, cells in records)) > best[0]:
                best = matches, column, by_key
    if not best[0]:
        raise UserError(f"{sheet}: no row names a PatientID, AccessionNumber or StudyInstanceUID of the export")
    return best[1:]


def _agrees(cells: dict[str, str], knee: Knee) -> bool:
    """Whether a row's patient, side and date, where it has them, are this knee's."""
    side, patient, date = (cells.get(column, "") for column in ("side", "patient", "date"))
    return not (
        (side and knee.side and parse_side(side) != knee.side)
        or (patient and knee.study.patient and plain_id(patient) != plain_id(knee.study.patient))
        or (date and knee.study.date and knee.study.date not in _readings(date))
    )


def _readings(date: str) -> set[str]:
    """A date as DICOM writes it. 01/02/2024 has two readings, so it may fit two exams, and then labels neither."""
    readings = set()
    for day_first in (False, True):
        with suppress(ValueError, OverflowError):
            readings.add(f"{parse_date(date, dayfirst=day_first and not date[:4].isdigit()):%Y%m%d}")
    return readings


def _why_not(column: str, records: list[Record]) -> str:
    line = next((line for line, cells in records if cells[column] and not is_graded(column, [(line, cells)])), None)
    return f"line {line} holds no label or grade" if line else "it is empty"

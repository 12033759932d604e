"""Find an export's label sheet, and choose the columns to copy from it. No name, date or report may be among them."""

import shlex
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from kneetune.data.class_names import MAX_NAME
from kneetune.data.columns import is_covariate
from kneetune.data.hospital.layout import label_sheets
from kneetune.data.labels import NoLabels, read_labels
from kneetune.data.readers.manifest import RESERVED
from kneetune.data.readers.patient_column import may_name_patients
from kneetune.data.sheets import Sheet, read_sheet
from kneetune.data.values import MAX_GRADE, Cell, is_missing, parse_number
from kneetune.errors import UserError, raise_if_any

# The field of `Study` that each column is compared with, the most exact first. An `id` column may hold any of them.
TAGS = {"study": "uid", "accession": "accession", "patient": "patient"}
NARROWING = ("side", "date")  # the columns that tell one patient's exams apart
LEAST_ROWS_A_CLASS = 4  # on average; a word that fewer rows share may describe one patient


@dataclass(frozen=True)
class LabelSheet:
    """A sheet of labels, with its columns sorted."""

    sheet: Sheet
    copied: list[str]
    not_copied: dict[str, str]  # with the reason

    @property
    def varies(self) -> bool:
        """Whether any labels differ between its rows. Those of a form to be filled in do not."""
        return any(len(set(self.sheet.cells(column)) - {""}) > 1 for column in self.copied)


def read_label_sheet(path: Path, asked_for: Collection[str]) -> LabelSheet:
    """Read the sheet that the user named. The columns `asked_for` are copied whatever they hold."""
    if not path.is_file():
        raise UserError(f"labels: {path} does not exist")
    found = _sorted_sheet(path, asked_for)
    if not found.copied:
        reasons = "".join(f". In '{column}', {reason}" for column, reason in found.not_copied.items())
        raise UserError(f"{path}: has no column of labels, probabilities, grades or classes{reasons}")
    return found


def find_label_sheet(root: Path, asked_for: Collection[str]) -> LabelSheet | None:
    """Return the one sheet at the top of an export that holds labels, if there is any."""
    sheets = [_sorted_sheet(path, asked_for) for path in label_sheets(root)]
    with_labels = [found for found in sheets if found.varies]
    if len(with_labels) > 1:
        keys = " or ".join(shlex.quote(f"labels={found.sheet.path}") for found in with_labels)
        raise UserError(f"data: {root} holds several sheets of labels; add {keys}")
    return with_labels[0] if with_labels else None


def _sorted_sheet(path: Path, asked_for: Collection[str]) -> LabelSheet:
    sheet = read_sheet(path, keys=[*TAGS, "id"])
    raise_if_any(sheet.problems)
    others = [column for column in sheet.columns if column not in (*TAGS, "id", *NARROWING)]
    reasons = {column: _why_not_copied(sheet, column, asked_for) for column in others}
    copied = [column for column, reason in reasons.items() if reason is None]
    return LabelSheet(sheet, copied, {column: reason for column, reason in reasons.items() if reason})


def _why_not_copied(sheet: Sheet, column: str, asked_for: Collection[str]) -> str | None:
    """Return None for a column to copy. A reason gives a line's number, and never what it holds."""
    if column in RESERVED:
        return "its heading has another meaning in a manifest"
    if column in asked_for:
        return None
    if is_covariate(column):
        return "it is a covariate"
    cells = [Cell(f"line {row.line}", row.cells[column]) for row in sheet.rows if not is_missing(row.cells[column])]
    if not cells:
        return "it is empty"
    odd_cells = [cell for cell in cells if not _is_label_or_grade(cell.text)]
    if odd_cells and may_name_patients(column):
        return "it may name patients"
    if not odd_cells or _holds_classes(column, cells):
        return None
    if any(len(cell.text) > MAX_NAME for cell in odd_cells):
        return "it holds free text"
    key = shlex.quote(f"tasks=[{column}]")
    return f"{odd_cells[0].place} holds no label or grade, and the column no clear classes; {key} copies it as it is"


def _is_label_or_grade(text: str) -> bool:
    try:
        value = parse_number(text)
    except ValueError:
        return False
    return 0 <= value <= 1 or value in range(MAX_GRADE + 1)


def _holds_classes(column: str, cells: list[Cell]) -> bool:
    try:
        classes = read_labels(column, cells).target.classes
    except NoLabels:
        return False
    return 0 < len(classes) * LEAST_ROWS_A_CLASS <= len(cells)

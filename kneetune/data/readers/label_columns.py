"""Sort a manifest's other columns into labels, grades and covariates, and notice where that is in doubt."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from kneetune.data.columns import is_circumstance, is_covariate, is_knee_grade
from kneetune.data.sheets import Sheet
from kneetune.data.values import grades_in, not_a_label, parse_label

FINDINGS = {"normal", "abnormal", "intact", "torn", "tear", "ruptured", "present", "absent", "healthy"}
USUAL_THRESHOLD = 2  # Kellgren-Lawrence grades of 2 and above are osteoarthritis
SLIP_SHARE = 0.1  # a column of labels with fewer stray numbers than this has slips, and no grades


@dataclass
class LabelColumns:
    """What each column that holds no id, patient, split or image is good for."""

    tasks: list[str] = field(default_factory=list)  # they hold 0s and 1s, or `positive_from` makes them so
    covariates: list[str] = field(default_factory=list)  # the tasks that are trained only if they are named
    grades: list[str] = field(default_factory=list)  # the graded columns that are known to be labels
    not_tasks: dict[str, str] = field(default_factory=dict)  # with the reason
    doubts: list[str] = field(default_factory=list)  # the reasons why the user must name the tasks

    @property
    def stratify_by(self) -> list[str]:
        return sorted({*self.tasks, *self.grades} - set(self.covariates))


def sort_columns(sheet: Sheet, columns: Sequence[str], positive_from: Mapping[str, float]) -> LabelColumns:
    """Sort the columns so that no covariate silently becomes a task, and no label is silently passed over."""
    found = LabelColumns()
    for column in sorted(columns):
        is_asked_for = column in positive_from
        if (is_asked_for or is_knee_grade(column)) and grades_in(sheet.cells(column)):
            found.grades.append(column)
        reason = _why_no_task(sheet, column, positive_from.get(column))
        if reason:
            found.not_tasks[column] = reason
            continue
        found.tasks.append(column)
        if is_covariate(column) and not is_asked_for:
            found.covariates.append(column)

    has_labels = len(found.tasks) > len(found.covariates)
    for column, reason in found.not_tasks.items():
        if not is_covariate(column) and (not has_labels or _resembles_labels(sheet.cells(column))):
            found.doubts.append(f"in '{column}', {reason}")
    for column in found.covariates:
        # Nobody predicts the scanner. But `sex` may be meant as a task, and `exclude` as an order.
        if not (has_labels and is_circumstance(column)):
            found.doubts.append(f"'{column}' holds 0s and 1s, but looks like no finding")
    return found


def _resembles_labels(cells: Sequence[str]) -> bool:
    """Tell a column of grades, of findings in words or of labels with a slip from one of free text."""
    return any(grades_in([cell]) or cell.lower() in FINDINGS for cell in set(cells))


def _why_no_task(sheet: Sheet, column: str, positive_from: float | None) -> str | None:
    labels = set()
    bad_cells = []
    for row in sheet.rows:
        try:
            labels.add(parse_label(row.cells[column], positive_from))
        except ValueError:
            bad_cells.append((row.line, row.cells[column]))
    if not bad_cells:
        return "every cell is empty" if labels == {None} else None
    if positive_from is not None:
        line, text = bad_cells[0]
        return f"line {line} has '{text}', which is no grade"

    grades = sorted(grades_in(sheet.cells(column)))
    if len(grades) > 1 and len(bad_cells) > SLIP_SHARE * len(sheet.rows) and not is_covariate(column):
        threshold = USUAL_THRESHOLD if grades[0] < USUAL_THRESHOLD else int(grades[1])
        key = shlex.quote(f"positive_from.{column}={threshold}")
        return f"it holds numbers up to {grades[-1]:g}; if those are grades, {key} makes {threshold} and above positive"
    return not_a_label(bad_cells)

"""Sort a manifest's other columns into findings, covariates and the rest, and notice where that is in doubt."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from kneetune.data.columns import is_circumstance, is_covariate, is_knee_grade, is_measure
from kneetune.data.labels import Labels, NoLabels, kinds_key, read_labels
from kneetune.data.sheets import Sheet
from kneetune.data.targets import LabelKindName
from kneetune.data.values import Cell, grades_in

FINDINGS = {"normal", "abnormal", "intact", "torn", "tear", "ruptured", "present", "absent", "healthy"}
PROBABILITY = r"0?[.,]\d+"


@dataclass
class LabelColumns:
    """What each column that holds no id, patient, split or image is good for."""

    labels: dict[str, Labels] = field(default_factory=dict)  # of each column that can be a task
    covariates: list[str] = field(default_factory=list)  # as in `Exams`
    optional: list[str] = field(default_factory=list)  # as in `Exams`
    grades: list[str] = field(default_factory=list)  # the graded columns that are known to be labels
    not_tasks: dict[str, str] = field(default_factory=dict)  # with the reason
    doubts: list[str] = field(default_factory=list)  # the reasons why the user must name the tasks

    @property
    def stratify_by(self) -> list[str]:
        """The columns that stratify the splits whatever the tasks are."""
        plain = [column for column, labels in self.labels.items() if labels.is_plain]
        return sorted({*plain, *self.grades} - set(self.covariates))


def sort_columns(
    sheet: Sheet, columns: Sequence[str], positive_from: Mapping[str, float], kinds: Mapping[str, LabelKindName]
) -> LabelColumns:
    """Sort the columns so that no covariate silently becomes a task, and no label is silently passed over."""
    found = LabelColumns()
    asked_for = {*positive_from, *kinds}
    for column in sorted(columns):
        if (column in positive_from or is_knee_grade(column)) and grades_in(sheet.cells(column)):
            found.grades.append(column)
        if column == "side" and column not in asked_for and not grades_in(sheet.cells(column)):
            found.not_tasks[column] = "it says which knees are mirrored"
            continue
        cells = [Cell(f"line {row.line}", row.cells[column]) for row in sheet.rows]
        try:
            found.labels[column] = read_labels(column, cells, kinds.get(column), positive_from.get(column))
        except NoLabels as reason:
            found.not_tasks[column] = str(reason)
            continue
        if is_covariate(column) and column not in asked_for:
            found.covariates.append(column)

    candidates = {column: labels for column, labels in found.labels.items() if column not in found.covariates}
    findings = _clear_findings(sheet, candidates, asked_for)
    found.optional = [column for column in candidates if column not in findings]
    found.doubts = _doubts(sheet, found, findings)
    return found


def _clear_findings(sheet: Sheet, candidates: Mapping[str, Labels], asked_for: set[str]) -> set[str]:
    """Return the columns that are clearly labels, among those that can be read as such and are no covariates."""
    plain = {column for column, labels in candidates.items() if labels.is_plain}
    graded = {column for column, labels in candidates.items() if labels.target.kind == "graded"}
    findings = plain | (asked_for & candidates.keys()) | set(filter(is_knee_grade, graded))

    unmeasured = [column for column in candidates if not is_measure(column)]
    soft = {column for column in unmeasured if candidates[column].is_soft}
    # Beside labels of 0 and 1, fractions that never reach either are as likely to be measurements.
    if not plain or any(_resembles_labels(sheet.cells(column)) for column in soft):
        findings |= soft
    if not findings and len(unmeasured) == 1:
        return set(unmeasured)
    return findings


def _doubts(sheet: Sheet, found: LabelColumns, findings: set[str]) -> list[str]:
    """Return a sentence for each column that is not trained by default, but may have been meant to be."""
    has_soft_findings = any(found.labels[column].is_soft for column in findings)

    def may_be_meant(column: str) -> bool:
        cells = sheet.cells(column)
        if not findings or _resembles_labels(cells):
            return True
        return has_soft_findings and not is_measure(column) and any(re.fullmatch(PROBABILITY, cell) for cell in cells)

    doubts = []
    for column, reason in found.not_tasks.items():
        if not is_covariate(column) and may_be_meant(column):
            doubts.append(f"in '{column}', {reason}")
    for column in filter(may_be_meant, found.optional):
        kind = found.labels[column].target.kind
        held = {"binary": "probabilities", "graded": "grades", "classes": "classes"}[kind]
        doubts.append(f"'{column}' may hold {held} to learn, or may not ({kinds_key(column, kind)} says that it does)")
    for column in found.covariates:
        # Nobody predicts the scanner. But `sex` may be meant as a task, and `exclude` as an order.
        if found.labels[column].is_plain and not (findings and is_circumstance(column)):
            doubts.append(f"'{column}' holds 0s and 1s, but looks like no finding")
    return doubts


def _resembles_labels(cells: Sequence[str]) -> bool:
    """Tell a column of grades, of findings in words or of labels with a slip from one of free text."""
    return any(grades_in([cell]) or cell.lower() in FINDINGS for cell in set(cells))

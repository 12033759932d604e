"""Read one column of labels: tell whether it holds yes and no, probabilities, grades or classes, and read it so.

A kind that is told from the cells must be beyond doubt, since a slip would otherwise change what is trained. A kind
that the user states is taken at their word, however few or rare its values are, but for a code on a knee scale.
"""

import math
import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from kneetune.data.class_names import class_name, doubt_about_classes, is_usable_name, sorted_classes
from kneetune.data.columns import is_kellgren_lawrence, is_knee_grade
from kneetune.data.targets import LabelKindName, Target
from kneetune.data.values import MAX_GRADE, NO, YES, Cell, grades_in, is_missing, parse_number, quote_cells

MAX_STATED_GRADE = 20  # with `kinds.<column>=graded`
MAX_STATED_CLASSES = 100  # with `kinds.<column>=classes`
# The cells that set a column apart from one of two values are slips, unless they reach this number and this share.
LEAST_CELLS, LEAST_SHARE = 3, 0.01
WIDEST_STEP = 2  # between two grades that occur; a number beyond that is a code, such as 9 for "not read"
HIGHEST_KNEE_GRADE = 6  # on any of the knee's scales
KELLGREN_LAWRENCE_STEPS = 4  # from 0 to 4, or from 1 to 5 where a sheet counts so
NOT_READ = (8, 9, 88, 99, 999)  # the usual codes for it

LEAVE_EMPTY = "a cell is left empty where the label is unknown"
YES_OR_NO = "a label is 0 or 1 (or no/yes, false/true), or empty where it is unknown"


class NoLabels(ValueError):
    """A column cannot be read as labels. The message says why, and what would help."""


@dataclass(frozen=True)
class Labels:
    """The labels of one column."""

    target: Target
    values: list[float]  # one for each cell, as `Exam.labels` has them; NaN where the label is missing

    @property
    def is_soft(self) -> bool:
        return any(0 < value < 1 for value in self.values)

    @property
    def is_plain(self) -> bool:
        """Whether every label is a yes or a no."""
        return self.target.kind == "binary" and not self.is_soft


def read_labels(
    column: str, cells: Sequence[Cell], kind: LabelKindName | None = None, positive_from: float | None = None
) -> Labels:
    """Read a column as labels of the `kind` that is stated, or else that its cells show. Raises `NoLabels`."""
    filled = [cell for cell in cells if not is_missing(cell.text)]
    if not filled:
        raise NoLabels("every cell is empty")
    if is_knee_grade(column) and kind != "classes":
        _refuse_codes(filled)
    if is_kellgren_lawrence(column) and kind is None:
        _refuse_sixth_grade(filled)
    if positive_from is not None:
        if kind not in (None, "binary"):
            raise NoLabels(f"positive_from makes it binary, and kinds makes it {kind}; give only one of the two")
        return _cut_from_grades(cells, positive_from)
    kind = kind or _kind_of(column, filled)
    if kind == "classes":
        return _classes(cells)
    if kind == "graded":
        return _grades(cells)
    values = _numbers(cells, lambda value: 0 <= value <= 1, "a binary label is 0, 1 or a probability between them")
    return Labels(Target(), values)


def kinds_key(column: str, kind: LabelKindName) -> str:
    """Write the key that states a column's kind, as it is typed in a shell."""
    return shlex.quote(f"kinds.{column}={kind}")


def _refuse_codes(filled: Sequence[Cell]) -> None:
    """Raise `NoLabels` if a knee scale's column has a code for "not read", which would pass for the worst grade."""
    numbered = [(cell, parse_number(cell.text)) for cell in filled if _is_number(cell.text)]
    codes = [cell for cell, value in numbered if value in NOT_READ]
    grades = [value for _, value in numbered if value not in NOT_READ]
    if codes and grades and max(grades) <= HIGHEST_KNEE_GRADE:
        reason = f"no other cell is above {max(grades):g}, so that looks like a code"
        raise NoLabels(f"{quote_cells(codes)}; {reason}, but {LEAVE_EMPTY}")


def _refuse_sixth_grade(filled: Sequence[Cell]) -> None:
    """Raise `NoLabels` if a column of Kellgren-Lawrence grades goes past the end of that scale."""
    grades = grades_in(cell.text for cell in filled)
    if not grades:  # it holds something else, which the rules for any column will name
        return
    highest = min(*grades, 1) + KELLGREN_LAWRENCE_STEPS
    beyond = [cell for cell in filled if parse_number(cell.text) > highest]
    if beyond:
        raise NoLabels(
            f"{quote_cells(beyond)}, but the Kellgren-Lawrence scale ends at {highest:g}. Correct each such cell, "
            "or empty it if the grade is unknown. If the column holds another scale, rename it"
        )


def _numbers(cells: Sequence[Cell], is_allowed: Callable[[float], bool], rule: str) -> list[float]:
    """Read every cell as a number, or NaN if it is missing. `rule` tells the user which numbers are allowed."""
    values, bad_cells = [], []
    for cell in cells:
        try:
            value = parse_number(cell.text)
        except ValueError:
            bad_cells.append(cell)
            continue
        if not math.isnan(value) and not is_allowed(value):
            bad_cells.append(cell)
        values.append(value)
    if bad_cells:
        raise NoLabels(f"{quote_cells(bad_cells)}; {rule}, and {LEAVE_EMPTY}")
    return values


def _distinct_grades(values: Sequence[float]) -> tuple[int, ...]:
    return tuple(sorted({int(value) for value in values if not math.isnan(value)}))


def _grades(cells: Sequence[Cell]) -> Labels:
    rule = f"a grade is a whole number from 0 to {MAX_STATED_GRADE}"
    values = _numbers(cells, lambda value: value in range(MAX_STATED_GRADE + 1), rule)
    return Labels(Target(kind="graded", grades=_distinct_grades(values)), values)


def _cut_from_grades(cells: Sequence[Cell], positive_from: float) -> Labels:
    # Sheets code "not read" by a negative number, which must not pass for a healthy knee.
    numbers = _numbers(cells, lambda value: value >= 0, "a grade is a number of 0 or more")
    values = [number if math.isnan(number) else float(number >= positive_from) for number in numbers]
    if len(grades_in(cell.text for cell in cells)) > 2:
        return Labels(Target(grades=_distinct_grades(numbers), positive_from=float(positive_from)), values)
    return Labels(Target(), values)


def _classes(cells: Sequence[Cell]) -> Labels:
    names = [None if is_missing(cell.text) else class_name(cell.text) for cell in cells]
    bad_cells = [cell for cell, name in zip(cells, names, strict=True) if name is not None and not is_usable_name(name)]
    if bad_cells:
        raise NoLabels(f"{quote_cells(bad_cells)}; a class is a short name, and {LEAVE_EMPTY}")
    classes = sorted_classes({name for name in names if name is not None})
    if len(classes) > MAX_STATED_CLASSES:
        raise NoLabels(f"it holds {len(classes)} classes; the limit is {MAX_STATED_CLASSES}")
    values = [math.nan if name is None else float(classes.index(name)) for name in names]
    return Labels(Target(kind="classes", classes=classes), values)


def _kind_of(column: str, filled: Sequence[Cell]) -> LabelKindName:
    """Tell a column's kind from its cells that are not empty, or raise `NoLabels` if there is any doubt."""
    words = [cell for cell in filled if not _is_number(cell.text)]
    if not words:
        return _kind_of_numbers(column, filled)
    as_classes = f"{kinds_key(column, 'classes')} takes each value as a class"
    numerals = [cell for cell in filled if _is_number(cell.text) and cell.text.lower() not in YES | NO]
    if len(words) < len(filled) and _are_slips(words, filled):
        raise NoLabels(f"{quote_cells(words)}, which is neither a number nor a yes or no; {LEAVE_EMPTY}")
    if numerals:
        fewer = min(words, numerals, key=len)
        raise NoLabels(f"it mixes numbers and words: {quote_cells(fewer)}; {LEAVE_EMPTY}, and {as_classes}")
    doubt = doubt_about_classes(filled)
    if doubt:
        raise NoLabels(f"{doubt}; if it is right as it is, {as_classes}")
    return "classes"


def _kind_of_numbers(column: str, filled: Sequence[Cell]) -> LabelKindName:
    values = _numbers(filled, lambda value: value >= 0, "no label is negative")
    numbered = [(cell, value) for cell, value in zip(filled, values, strict=True) if not math.isnan(value)]
    not_binary = [cell for cell, value in numbered if value not in (0, 1)]
    if not not_binary:
        return "binary"
    above_one = [cell for cell, value in numbered if value > 1]
    # A few stray probabilities change little. A few stray grades would change the kind of the task.
    if len(not_binary) < LEAST_CELLS or (above_one and _are_slips(not_binary, filled)):
        kind: LabelKindName = "graded" if above_one else "binary"
        meaning = "grades" if above_one else "probabilities"
        raise NoLabels(f"{quote_cells(not_binary)}; {YES_OR_NO}. If it holds {meaning}, give {kinds_key(column, kind)}")
    if not above_one:
        return "binary"
    fractions = [cell for cell, value in numbered if not value.is_integer()]
    if len(fractions) > len(above_one) and _are_slips(above_one, filled):
        raise NoLabels(f"{quote_cells(above_one)}; a probability lies between 0 and 1")
    _require_clear_grades(column, numbered)
    return "graded"


def _require_clear_grades(column: str, numbered: Sequence[tuple[Cell, float]]) -> None:
    """Raise `NoLabels` unless these numbers are grades, and neither a measurement, a code nor a yes and a no."""
    filled = [cell for cell, _ in numbered]
    counts = Counter(value for _, value in numbered)
    grades = sorted(counts)
    as_grades = f"If they are grades from 0 to {MAX_STATED_GRADE}, give {kinds_key(column, 'graded')}"

    no_grades = [cell for cell, value in numbered if value not in range(MAX_GRADE + 1)]
    if len(no_grades) > len(filled) / 2:
        cut = shlex.quote(f"positive_from.{column}=N")
        measured = f"it holds numbers from {grades[0]:g} to {grades[-1]:g}, which look like measurements"
        raise NoLabels(f"{measured}; {cut} makes N and above positive. {as_grades}")
    if no_grades:
        rule = f"a grade is a whole number from 0 to {MAX_GRADE}, and {LEAVE_EMPTY}"
        raise NoLabels(f"{quote_cells(no_grades)}; {rule}. {as_grades}")
    if len(grades) == 1:
        raise NoLabels(f"every cell has {grades[0]:g}")
    if len(grades) == 2:
        cut = shlex.quote(f"positive_from.{column}={grades[1]:g}")
        choices = f"{cut} makes {grades[1]:g} positive, and {kinds_key(column, 'classes')} makes them two classes"
        raise NoLabels(f"it holds only {grades[0]:g} and {grades[1]:g}, so it is unclear which is positive; {choices}")

    for lower, higher in pairwise(grades):
        if higher - lower > WIDEST_STEP:
            codes = [cell for cell, value in numbered if value >= higher]
            reason = f"no cell lies between {lower:g} and {higher:g}, so that looks like a code"
            raise NoLabels(f"{quote_cells(codes)}; {reason}, but {LEAVE_EMPTY}. {as_grades}")
    usual = sorted(value for value, _ in counts.most_common(2))
    others = [cell for cell, value in numbered if value not in usual]
    if _are_slips(others, filled):
        raise NoLabels(f"{quote_cells(others)}, and all other cells {usual[0]:g} or {usual[1]:g}. {as_grades}")


def _are_slips(odd: Sequence[Cell], filled: Sequence[Cell]) -> bool:
    """Tell whether the odd cells of a column are too few to be meant."""
    return len(odd) < max(LEAST_CELLS, LEAST_SHARE * len(filled))


def _is_number(text: str) -> bool:
    try:
        parse_number(text)
    except ValueError:
        return False
    return True

"""These functions say what the text in a sheet's cell means: an id, a split, a side, a label or a grade."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from kneetune.data.exams import Side, Split

MISSING = {"", "na", "n/a", "#n/a", "nan", "null"}
YES = {"yes", "y", "true", "positive", "pos"}
NO = {"no", "n", "false", "negative", "neg"}
MAX_GRADE = 9
SPLITS: dict[str, Split] = {
    "train": "train", "training": "train",
    "tuning": "tuning", "val": "tuning", "valid": "tuning", "validation": "tuning",
    "test": "test", "testing": "test",
}  # fmt: skip
SIDES: dict[str, Side] = {"l": "left", "lt": "left", "left": "left", "r": "right", "rt": "right", "right": "right"}
CELLS_SHOWN = 5
LONGEST_QUOTE = 40  # characters


class Cell(NamedTuple):
    """A cell's text, and where it stands."""

    place: str  # for messages, such as "line 7"
    text: str


def is_missing(text: str) -> bool:
    return text.lower() in MISSING


def is_mangled(text: str) -> bool:
    """Tell whether a spreadsheet has put an error, or a rounded number such as `1.23E+11`, in place of an id."""
    return re.fullmatch(r"#[a-z/0]+[!?]|\d([.,]\d+)?e\+\d+", text.lower()) is not None


def plain_id(text: str) -> str:
    """Return an id as a spreadsheet would leave it, so that `0012`, `12` and `12.0` are the same."""
    text = unicodedata.normalize("NFKC", text)  # full-width digits, and accents typed in two ways
    number = text.removesuffix(".0")
    if number.isdigit():
        return number.lstrip("0") or "0"
    return " ".join(text.lower().split())


def parse_split(text: str) -> Split | None:
    return SPLITS.get(text.lower())


def parse_side(text: str) -> Side | None:
    return SIDES.get(text.strip().lower())


def parse_number(text: str) -> float:
    """Read a number, a yes as 1, a no as 0, or a missing value as NaN. Anything else is a ValueError."""
    word = text.lower()
    if word in MISSING:
        return math.nan
    if word in YES or word in NO:
        return float(word in YES)
    return float(word.replace(",", "."))


def grades_in(cells: Iterable[str]) -> set[float]:
    """Return the labels or small whole grades that these cells hold; none if any cell holds something else."""
    try:
        values = {parse_number(cell) for cell in cells}
    except ValueError:
        return set()
    given = {value for value in values if not math.isnan(value)}
    return given if given <= set(range(MAX_GRADE + 1)) else set()


def quote_cells(cells: Sequence[Cell]) -> str:
    """Say where a few of these cells are and what they hold. Long text is cut, and control characters are escaped."""
    quoted = []
    for place, text in cells[:CELLS_SHOWN]:
        shown = text if len(text) <= LONGEST_QUOTE else f"{text[:LONGEST_QUOTE]}..."
        quoted.append(f"{place} has {shown!r}")
    found = ", ".join(quoted)
    return f"{found} (and {len(cells) - CELLS_SHOWN} more)" if len(cells) > CELLS_SHOWN else found

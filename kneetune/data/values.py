"""These functions say what the text in a sheet's cell means: an id, a split, a side, a label or a grade."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence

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


def parse_label(text: str, positive_from: float | None = None) -> float | None:
    """Return 1.0, 0.0, or None for a missing label. Anything else is a ValueError."""
    value = parse_number(text)
    if math.isnan(value):
        return None
    if value < 0:  # sheets code "not read" so, which must not pass for a healthy knee
        raise ValueError(text)
    if positive_from is not None:
        return float(value >= positive_from)
    if value not in (0, 1):
        raise ValueError(text)
    return float(value == 1)


def grades_in(cells: Iterable[str]) -> set[float]:
    """Return the labels or small whole grades that these cells hold; none if any cell holds something else."""
    try:
        values = {parse_number(cell) for cell in cells}
    except ValueError:
        return set()
    given = {value for value in values if not math.isnan(value)}
    return given if given <= set(range(MAX_GRADE + 1)) else set()


def not_a_label(cells: Sequence[tuple[int, str]]) -> str:
    """Explain that these cells, given as (line, text), hold no labels."""
    found = ", ".join(f"line {line} has '{text}'" for line, text in cells[:CELLS_SHOWN])
    if len(cells) > CELLS_SHOWN:
        found += f" (and {len(cells) - CELLS_SHOWN} more)"
    return f"{found}; a label is 0 or 1 (or no/yes, false/true), or empty where it is unknown"

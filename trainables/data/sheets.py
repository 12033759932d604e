"""Label sheets and manifests, as people and spreadsheets save them."""

import csv
import io
from collections import Counter
from pathlib import Path

from trainables.errors import UserError

MAX_BYTES = 2**27
SEPARATORS = ",;\t|"
MISSING = {"", "na", "n/a", "#n/a", "nan", "null"}
WORDS = {"yes": 1.0, "y": 1.0, "true": 1.0, "no": 0.0, "n": 0.0, "false": 0.0}

Row = tuple[int, list[str]]  # the line number, and the cells


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    if path.stat().st_size > limit:
        raise UserError(f"{path}: is larger than the limit of {limit // 2**20} MB")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path}: is not UTF-8 text; save it as UTF-8 ({error.reason})") from error


def read_rows(path: Path) -> list[Row]:
    """The rows that hold anything but a comment, with spaces trimmed."""
    text = read_text(path)
    sample = [line for line in text[:100_000].splitlines() if line.strip()]
    separator = max(SEPARATORS, key=lambda separator: _fit(sample, separator))
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=separator != "\t")
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise UserError(f"{path}, line {reader.line_num}: {error}") from error
    return [(line, cells) for line, cells in rows if any(cells) and not _is_comment(cells)]


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith("#") and not any(cells[1:])


def _fit(lines: list[str], separator: str) -> tuple[int, int]:
    """How many lines this separator cuts into the same number of cells, and that number."""
    widths = Counter(len(next(csv.reader([line], delimiter=separator))) for line in lines)
    return max(((count, width) for width, count in widths.items() if width > 1), default=(0, 0))


def parse_label(text: str) -> float | None:
    """1.0, 0.0, or None for a missing label. Anything else is a ValueError."""
    word = text.lower()
    if word in MISSING:
        return None
    value = WORDS[word] if word in WORDS else float(word.replace(",", "."))
    if value not in (0, 1):
        raise ValueError(text)
    return abs(value)


def not_a_label(line: int, text: str) -> str:
    return f"line {line} has '{text}', and a label is 0 or 1 (or no/yes, false/true, empty)"

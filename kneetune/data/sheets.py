"""Label sheets and manifests, as people and spreadsheets save them."""

import csv
import io
import math
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from kneetune.data.exams import Split, parse_side
from kneetune.errors import UserError, raise_if_any
from kneetune.files import check_bytes, read_text

MAX_BYTES = 2**27
SHEETS = (".csv", ".tsv", ".xlsx")
SEPARATORS = ",;\t|"
MISSING = {"", "na", "n/a", "#n/a", "nan", "null"}
WORDS = {"yes": 1.0, "y": 1.0, "true": 1.0, "no": 0.0, "n": 0.0, "false": 0.0}
MAX_GRADE = 9
SPLITS: dict[str, Split] = {
    "train": "train", "training": "train",
    "tuning": "tuning", "val": "tuning", "valid": "tuning", "validation": "tuning",
    "test": "test", "testing": "test",
}  # fmt: skip
# Overlooking a patient, split, side or date column would leak or mislabel in silence, so their usual names all
# count. These patterns are matched against a header's letters and digits.
ALIASES = {
    "id": r"(exam)?id",
    "patient": r"(patient|subject|participant|person)(s|id|no|number|code)?|(pat|pt|subj|p)id|mrn",
    "split": r"splits?|subset|partition",
    "side": r"(knee)?(side|laterality)",
    "note": r"(note|comment|remark)s?",
    "accession": r"accession(number|no)?",
    "study": r"study(instance)?uid",
    "date": r"(study|exam|scan|mri?|imaging)?date|dateof(study|exam|scan|mri?|imaging)",
}
BY_CONTENT: dict[str, Callable[[str], object]] = {"split": SPLITS.get, "side": parse_side}  # under any other name
# Often coded as small numbers, and rarely what a knee model should predict.
COVARIATES = {
    "age", "sex", "gender", "male", "female", "bmi", "height", "weight", "side", "left", "right", "site", "fold",
    "accession", "study", "date",
}  # fmt: skip

Row = tuple[int, list[str]]  # the line number, and the cells
Record = tuple[int, dict[str, str]]  # the line number, and the cells by column


def read_rows(path: Path) -> list[Row]:
    """The rows that hold anything but a comment, with spaces trimmed."""
    rows = _workbook_rows(path) if path.suffix.lower() == ".xlsx" else _text_rows(path)
    trimmed = ((line, [cell.strip("\0").strip() for cell in cells]) for line, cells in rows)
    return [(line, cells) for line, cells in trimmed if any(cells) and not _is_comment(cells)]


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith("#") and not any(cells[1:])


def _text_rows(path: Path) -> list[Row]:
    text = read_text(path, MAX_BYTES)
    sample = [line for line in text[:100_000].splitlines() if line.strip()]
    separator = max(SEPARATORS, key=lambda separator: _fit(sample, separator))
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=separator != "\t")
    try:
        return [(reader.line_num, cells) for cells in reader]
    except csv.Error as error:
        raise UserError(f"{path}, line {reader.line_num}: {error}") from error


def _fit(lines: list[str], separator: str) -> tuple[int, int]:
    """How many lines this separator cuts into the same number of cells, and that number."""
    widths = Counter(len(next(csv.reader([line], delimiter=separator))) for line in lines)
    return max(((count, width) for width, count in widths.items() if width > 1), default=(0, 0))


def _workbook_rows(path: Path) -> list[Row]:
    import openpyxl  # slow to import

    try:
        with zipfile.ZipFile(path) as archive:
            check_bytes(path, sum(member.file_size for member in archive.infolist()), MAX_BYTES)
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
        sheets = {}
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # a sheet may claim to be far larger than it is
            rows = [["" if cell is None else str(cell) for cell in cells] for cells in sheet.values]
            if sheet.sheet_state == "visible" and any(sum(map(bool, cells)) > 1 for cells in rows):
                sheets[sheet.title] = list(enumerate(rows, start=1))
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError) as error:
        raise UserError(f"{path}: is not an Excel workbook ({error})") from error
    if len(sheets) > 1:
        raise UserError(f"{path}: has tables on several sheets ({', '.join(sheets)}); keep one, or hide the others")
    return next(iter(sheets.values()), [])


def read_records(path: Path, keys: Sequence[str]) -> tuple[list[Record], list[str]]:
    """The rows under the first one that names one of `keys`, and the problems of those that do not fit it."""
    rows = read_rows(path)
    for start, (_, cells) in enumerate(rows[:50]):
        header = [_column_name(cell) for cell in cells]
        if set(keys) & set(header) and sum(map(bool, header)) > 1:
            rows = rows[start + 1 :]
            break
    else:
        names = " or ".join(f"'{key}'" for key in keys)
        raise UserError(f"{path}: has no header row with a column {names} and at least one other")
    for name, parse in BY_CONTENT.items():
        for column in range(len(header) if name not in header else 0):
            values = [cells[column].lower() for _, cells in rows if cells[column:] and cells[column]]
            if header[column] not in ALIASES and 2 * sum(bool(parse(value)) for value in values) > len(values):
                header[column] = name
    twice = [name for name, count in Counter(header).items() if count > 1 and name not in ("", "note")]
    raise_if_any([f"{path}: has two columns for '{name}'; rename or remove one" for name in twice])
    problems = [
        f"{path}, line {line}: has {len(cells)} cells, but the header has {len(header)}"
        for line, cells in rows
        if any(cells[len(header) :])
    ]
    records = [
        (line, {name: cell for name, cell in zip(header, cells + [""] * len(header), strict=False) if name})
        for line, cells in rows
        if not any(cells[len(header) :])
    ]
    if not records:
        raise_if_any(problems or [f"{path}: has a header but no exams"])
    return records, problems


def _column_name(cell: str) -> str:
    letters = "".join(filter(str.isalnum, cell.lower()))
    return next((name for name, pattern in ALIASES.items() if re.fullmatch(pattern, letters)), cell.lower())


def plain_id(id: str) -> str:
    """An id as a spreadsheet would leave it: `0012`, `12` and `12.0` are the same."""
    number = id.removesuffix(".0")
    return number.lstrip("0") or "0" if number.isdigit() else id.lower()


def parse_number(text: str) -> float:
    """NaN for a missing value. Anything else that is no number, yes or no is a ValueError."""
    word = text.lower()
    if word in MISSING:
        return math.nan
    return WORDS[word] if word in WORDS else float(word.replace(",", "."))


def parse_label(text: str, positive_from: float | None = None) -> float | None:
    """1.0, 0.0, or None for a missing label. Anything else is a ValueError."""
    value = parse_number(text)
    if math.isnan(value):
        return None
    # Sheets code "not read" as a negative number, which must not pass for a healthy knee.
    if value < 0 or (positive_from is None and value not in (0, 1)):
        raise ValueError(text)
    return float(value >= (1 if positive_from is None else positive_from))


def is_graded(column: str, records: Sequence[Record]) -> bool:
    """Whether a column holds labels or small whole grades, and is no known covariate."""
    try:
        values = [parse_number(cells[column]) for _, cells in records]
    except ValueError:
        return False
    given = {value for value in values if not math.isnan(value)}
    return column not in COVARIATES and bool(given) and given <= set(range(MAX_GRADE + 1))


def not_a_label(cells: Sequence[tuple[int, str]]) -> str:
    """Of some (line, text) pairs."""
    found = ", ".join(f"line {line} has '{text}'" for line, text in cells[:5])
    more = f" (and {len(cells) - 5} more)" * (len(cells) > 5)
    return f"{found}{more}; a label is 0 or 1 (or no/yes, false/true), or empty where it is unknown"

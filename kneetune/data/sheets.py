"""Label sheets and manifests are read here, as people and spreadsheets save them."""

import csv
import io
import zipfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kneetune.data.columns import name_columns, standard_name
from kneetune.errors import UserError, raise_if_any
from kneetune.files import check_bytes, read_text

MAX_BYTES = 2**27
SHEETS = (".csv", ".tsv", ".xlsx")
SEPARATORS = ",;\t|"
SAMPLE = 100_000  # characters that the separator is told from
MAX_TITLE_LINES = 50  # above the header

Line = tuple[int, list[str]]  # its number, and its cells


@dataclass(frozen=True)
class Row:
    """A line under a sheet's header."""

    line: int
    cells: dict[str, str]  # by column


@dataclass(frozen=True)
class Sheet:
    """A table with a header. Its columns have their standard names, or else their own in lower case."""

    path: Path
    columns: list[str]
    rows: list[Row]
    problems: list[str]  # of the lines that do not fit the header, and are not among the rows

    def cells(self, column: str) -> list[str]:
        return [row.cells[column] for row in self.rows]


def read_sheet(path: Path, keys: Sequence[str]) -> Sheet:
    """Read the table whose header is the first line that names one of the columns `keys`."""
    lines = read_lines(path)
    start = _find_header(path, lines, keys)
    _, headings = lines[start]
    body = lines[start + 1 :]
    width = len(headings)

    padded = [(number, cells + [""] * (width - len(cells))) for number, cells in body]
    names = name_columns(headings, [cells for _, cells in padded])
    _refuse_repeated_columns(path, headings, names)

    rows, problems = [], []
    for number, cells in padded:
        if any(cells[width:]):
            problems.append(f"{path}, line {number}: has {len(cells)} cells, but the header has {width}")
        else:
            rows.append(Row(number, {name: cell for name, cell in zip(names, cells, strict=False) if name}))
    if not rows:
        raise_if_any(problems or [f"{path}: has a header but no exams"])
    return Sheet(path, list(rows[0].cells), rows, problems)


def _find_header(path: Path, lines: list[Line], keys: Sequence[str]) -> int:
    for index, (_, cells) in enumerate(lines[:MAX_TITLE_LINES]):
        names = [standard_name(cell) for cell in cells if cell]
        if len(names) > 1 and set(keys) & set(names):
            return index
    wanted = " or ".join(f"'{key}'" for key in keys)
    raise UserError(f"{path}: has no header row with a column {wanted} and at least one other")


def _refuse_repeated_columns(path: Path, headings: list[str], names: list[str]) -> None:
    problems = []
    for name, count in Counter(names).items():
        if count > 1 and name not in ("", "note"):
            both = " and ".join(f"'{heading}'" for heading, own in zip(headings, names, strict=True) if own == name)
            problems.append(f"{path}: has two columns for '{name}', {both}; rename or remove one")
    raise_if_any(problems)


def read_lines(path: Path) -> list[Line]:
    """Return the lines that hold anything but a comment, with the spaces round their cells trimmed."""
    untrimmed = _workbook_lines(path) if path.suffix.lower() == ".xlsx" else _text_lines(path)
    lines = []
    for number, raw_cells in untrimmed:
        cells = [cell.strip("\0").strip() for cell in raw_cells]
        if any(cells) and not _is_comment(cells):
            lines.append((number, cells))
    return lines


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith("#") and not any(cells[1:])


def _text_lines(path: Path) -> list[Line]:
    text = read_text(path, MAX_BYTES)
    sample = [line for line in text[:SAMPLE].splitlines() if line.strip()]
    separator = max(SEPARATORS, key=lambda separator: _regularity(sample, separator))
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=separator != "\t")
    try:
        return [(reader.line_num, cells) for cells in reader]
    except csv.Error as error:
        raise UserError(f"{path}, line {reader.line_num}: {error}") from error


def _regularity(lines: list[str], separator: str) -> tuple[int, int]:
    """Return how many lines belong to rows that this separator cuts into the same number of cells, and that number."""
    widths: Counter[int] = Counter()
    reader = csv.reader(lines, delimiter=separator)
    for cells in reader:  # a quoted cell, such as a report, may run over many lines
        widths[len(cells)] += reader.line_num - widths.total()
    return max(((count, width) for width, count in widths.items() if width > 1), default=(0, 0))


def _workbook_lines(path: Path) -> list[Line]:
    """Return the lines of the one visible worksheet that holds a table."""
    import openpyxl  # slow to import

    tables = {}
    try:
        with zipfile.ZipFile(path) as archive:
            check_bytes(path, sum(member.file_size for member in archive.infolist()), MAX_BYTES)
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
        for worksheet in book.worksheets:
            worksheet.reset_dimensions()  # a worksheet may claim to be far larger than it is
            grid = [["" if cell is None else str(cell) for cell in cells] for cells in worksheet.values]
            holds_table = any(len(cells) - cells.count("") > 1 for cells in grid)
            if holds_table and worksheet.sheet_state == "visible":
                tables[worksheet.title] = list(enumerate(grid, start=1))
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError) as error:
        raise UserError(f"{path}: is not an Excel workbook ({error})") from error
    if len(tables) > 1:
        raise UserError(f"{path}: has tables on several sheets ({', '.join(tables)}); keep one, or hide the others")
    return next(iter(tables.values()), [])

"""Recognise a DICOM export that comes with its sheets, such as `train.csv`, `train_series.csv` and `train_series/`."""

from pathlib import Path

from kneetune.data.columns import letters_of, standard_name
from kneetune.data.formats.dicom_headers import read_frames
from kneetune.data.hospital.series_sheet import SERIES_FACTS, SERIES_KEY
from kneetune.data.sheets import MAX_TITLE_LINES, SHEETS, read_lines
from kneetune.errors import UserError

STUDY_KEYS = {"study", "accession", "patient"}  # the standard names of the columns that labels are joined by


def is_export_with_sheets(folder: Path) -> bool:
    """Tell whether a folder holds DICOM files and sheets about their studies, and no manifest."""
    headers = []
    for sheet in sheets_in(folder):
        headers.append(_header(sheet))
        if "id" in headers[-1]:
            return False
    return any(headers) and any(map(_is_dicom, folder.rglob("[!.]*")))


def is_label_sheet(path: Path) -> bool:
    """Tell whether a sheet's rows are studies or patients, and not series or the exams of a manifest."""
    header = _header(path)
    return len(header) > 1 and not {"id", SERIES_KEY} & header


def label_sheets(root: Path) -> list[Path]:
    """Return the sheets at the top of an export that may hold its labels."""
    return [sheet for sheet in sheets_in(root) if is_label_sheet(sheet)]


def series_sheets(root: Path) -> list[Path]:
    """Return the sheets that describe an export's series: those at its top, and one beside it that has its name."""
    beside = [sheet for sheet in sheets_in(root.parent) if sheet.stem == root.name]
    headers = {sheet: set(map(letters_of, _header(sheet))) for sheet in [*sheets_in(root), *beside]}
    return [sheet for sheet, header in headers.items() if SERIES_KEY in header and header & set(SERIES_FACTS)]


def sheets_in(folder: Path) -> list[Path]:
    """Return the sheets at the top of a folder."""
    visible = folder.glob("[!.~]*")  # Excel's lock files start with a tilde
    return sorted(file for file in visible if file.suffix.lower() in SHEETS and file.is_file())


def _header(sheet: Path) -> set[str]:
    """Return the names in the first line that names exams, studies or series; none if the sheet has no such line."""
    try:
        lines = read_lines(sheet)
    except UserError:  # whoever needs this sheet will report that
        return set()
    for _, cells in lines[:MAX_TITLE_LINES]:
        names = {standard_name(cell) for cell in cells if cell}
        if names & {"id", SERIES_KEY, *STUDY_KEYS}:
            return names
    return set()


def _is_dicom(path: Path) -> bool:
    try:
        return path.is_file() and bool(read_frames(path))
    except (ValueError, OSError):
        return False

"""A sheet of series says which are sensitive to fluid and which have their fat suppressed, where headers may not."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from kneetune.data.columns import letters_of
from kneetune.data.formats.contrast import Contrast
from kneetune.data.formats.dicom_series import Series
from kneetune.data.sheets import Row, read_sheet
from kneetune.data.values import is_missing, parse_number
from kneetune.errors import UserError, raise_if_any

SERIES_KEY = "seriesinstanceuid"
SERIES_FACTS = ("fluidsensitive", "fatsuppression")  # the letters of their headings


def with_contrasts_from(path: Path, all_series: Sequence[Series]) -> list[Series]:
    """Return the series, with their contrasts corrected by the sheet at `path` wherever it lists them."""
    sheet = read_sheet(path, keys=[SERIES_KEY])
    raise_if_any(sheet.problems)
    columns = {letters_of(column): column for column in sheet.columns}
    stated = {
        row.cells[SERIES_KEY]: [_answer(path, row, columns.get(fact)) for fact in SERIES_FACTS] for row in sheet.rows
    }
    corrected = []
    for series in all_series:
        fluid_sensitive, fat_suppressed = stated.get(series.acquisition.uid, (None, None))
        corrected.append(replace(series, contrast=_corrected(series.contrast, fluid_sensitive, fat_suppressed)))
    return corrected


def _answer(path: Path, row: Row, column: str | None) -> bool | None:
    """Return a cell's yes or no; None if it is empty, or the sheet has no such column."""
    if column is None or is_missing(row.cells[column]):
        return None
    try:
        return {0.0: False, 1.0: True}[parse_number(row.cells[column])]
    except (ValueError, KeyError):
        raise UserError(f"{path}, line {row.line}: '{column}' should be 0, 1 or empty") from None


def _corrected(contrast: Contrast, fluid_sensitive: bool | None, fat_suppressed: bool | None) -> Contrast:
    """Lay a sheet's answers over a header's contrast. Sheets differ on whether PD is sensitive, so `pd` stays."""
    weighting = contrast.weighting
    if fluid_sensitive and weighting in ("", "t1"):
        weighting = "fluid"
    elif fluid_sensitive is False and not weighting:
        weighting = "nonfluid"
    if fat_suppressed is None or weighting == "stir":
        fat_suppressed = contrast.fat_suppressed
    return Contrast(weighting, fat_suppressed)

"""Make a draft of a DICOM export: its exams, its columns of series, and each exam's series for each column."""

import os
from dataclasses import dataclass
from pathlib import Path

from kneetune.data.formats.dicom_series import Series
from kneetune.data.formats.folder import Folder
from kneetune.data.hospital.choice import Chooser, Tally
from kneetune.data.hospital.knees import Knee, sort_into_knees
from kneetune.data.hospital.layout import series_sheets
from kneetune.data.hospital.series_columns import SeriesColumn, Wishes, series_columns
from kneetune.data.hospital.series_sheet import with_contrasts_from
from kneetune.errors import UserError


@dataclass(frozen=True)
class Draft:
    """A draft is what was made of an export, before it is written as a manifest."""

    knees: list[Knee]
    columns: list[SeriesColumn]
    tallies: dict[str, Tally]  # by the name of the column
    series: list[Series]  # all that the export holds
    series_sheets: list[Path]  # that were read for the series' contrasts
    unreadable: list[str]


def make_draft(root: Path, wishes: Wishes) -> Draft:
    """Draft the export at `root`."""
    try:
        all_series, unreadable = Folder(root, "Reading headers").dicom
    except ValueError as error:
        raise UserError(f"data: {root} {error}") from error
    if not all_series:
        raise UserError(f"data: {root} holds no DICOM images, and no layout that kneetune knows; see docs/data.md")
    sheets = series_sheets(root)
    for sheet in sheets:
        all_series = with_contrasts_from(sheet, all_series)

    knees = sort_into_knees([series for series in all_series if series.plane and not series.localizer])
    if not knees:
        raise UserError(
            f"data: {root} holds only localizers and images that lie in no one plane, such as radiographs. "
            "List those in a manifest; see docs/data.md"
        )
    columns = series_columns(knees, wishes)
    chooser = Chooser(knees, columns)
    for knee in knees:
        chooser.fill(knee)
    return Draft(knees, columns, chooser.tallies, all_series, sheets, [f"{root}/{problem}" for problem in unreadable])


def location(series: Series, start: Path) -> str:
    """Return the path that names a series in a manifest that lies in the folder `start`."""
    folder = Path(os.path.commonpath([frame.file.parent for frame in series.frames]))
    relative = Path(os.path.relpath(folder.resolve(), start.resolve()))
    return f"{relative.as_posix()}/#{series.key}"

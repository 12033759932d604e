"""Choose each knee's series for each column of a draft, and note every choice that the user may want to review."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum

from kneetune.data.formats.dicom_series import Series
from kneetune.data.hospital.knees import Knee
from kneetune.data.hospital.series_columns import SeriesColumn

Protocol = tuple[str | None, str, float | None]  # the plane, the description and the echo


class Fit(IntEnum):
    """How near a series' contrast is to a column's, the nearest first."""

    SAME = 0
    MAY_BE_THE_SAME = 1
    SAME_FAMILY = 2
    UNKNOWN = 3
    OTHER = 4


@dataclass
class Tally:
    """How many exams are irregular in one column. Each counter is by what those exams have instead."""

    stand_ins: Counter[str] = field(default_factory=Counter)  # the cell holds an unusual series
    passed_over: Counter[str] = field(default_factory=Counter)  # the cell is empty, but the plane has a spare series


class Chooser:
    """Fills the columns of an export's knees. A series fills at most one column."""

    def __init__(self, knees: Sequence[Knee], columns: Sequence[SeriesColumn]) -> None:
        self.columns = columns
        self.tallies = {column.name: Tally() for column in columns}
        self.popularity: Counter[Protocol] = Counter()  # the number of knees that have each
        for knee in knees:
            self.popularity.update(dict.fromkeys(map(_protocol, knee.series), 1))
        self.usual: dict[str | None, Protocol] = {}  # by plane
        for protocol, _ in self.popularity.most_common():
            self.usual.setdefault(protocol[0], protocol)

    def fill(self, knee: Knee) -> None:
        """Set a knee's `chosen`, and add to its notes."""
        spare = self._usable(knee)
        offers = [(column, series) for column in self.columns for series in spare if _accepts(column, series)]
        for column, series in sorted(offers, key=lambda offer: self._rank(*offer)):
            if column.name not in knee.chosen and series in spare:
                knee.chosen[column.name] = series
                spare.remove(series)

        spare_by_plane = defaultdict(list)
        for series in spare:
            spare_by_plane[series.plane].append(series)
        for column in self.columns:
            notes = self._review(column, knee.chosen.get(column.name), spare_by_plane[column.plane])
            knee.notes += [f"{column.name}: {note}" for note in notes]

    def _usable(self, knee: Knee) -> list[Series]:
        """Return the series of the columns' planes whose slices are all there, and note what ails the others."""
        planes = {column.plane for column in self.columns}
        usable = []
        for series in knee.series:
            if series.plane in planes:
                try:
                    series.ordered()
                    usable.append(series)
                except ValueError as error:
                    knee.notes.append(f"{series.plane}: {error}")
        return usable

    def _rank(self, column: SeriesColumn, series: Series) -> tuple[Fit, bool, bool, int, str, float, int, str]:
        """Sort by contrast; then an original first, the commonest protocol, the first echo and the last repeat."""
        about = series.acquisition
        exams_with_it = self.popularity[_protocol(series)]
        by_protocol = about.derived, -exams_with_it, about.description, about.echo or 0, -about.number, series.key
        return _fit(column, series), column.takes_any_contrast, *by_protocol

    def _review(self, column: SeriesColumn, chosen: Series | None, spare: list[Series]) -> list[str]:
        """Count what is irregular about one cell, and return its notes. `spare` are its plane's unused series."""
        tally = self.tallies[column.name]
        if chosen is None:
            if not spare:
                return ["no usable series"]
            tally.passed_over[" or ".join(sorted({contrast_words(series) for series in spare}))] += 1
            return [f"left empty, as none of these fits: {', '.join(map(str, spare))}"]

        notes = []
        rivals = [series for series in spare if _accepts(column, series)]
        if rivals:
            notes.append(f"chose {chosen} over {', '.join(map(str, rivals))}")
        usual = self.usual[column.plane]
        has_nothing_to_go_by = not (column.contrast.name or column.text or rivals)
        if _fit(column, chosen) > Fit.MAY_BE_THE_SAME:
            tally.stand_ins[contrast_words(chosen)] += 1
            notes.append(f"took {chosen}, which is {contrast_words(chosen)}, in place of {column.contrast.name}")
        elif has_nothing_to_go_by and self.popularity[_protocol(chosen)] < self.popularity[usual]:
            tally.stand_ins["described otherwise"] += 1
            notes.append(f"took {chosen}, where most exams have '{usual[1]}'")
        return notes


def contrast_words(series: Series) -> str:
    """Return the words that complete "this series is ..."."""
    return series.contrast.name or "of unknown contrast"


def _protocol(series: Series) -> Protocol:
    """Return what the series of different exams share if they were acquired alike."""
    return series.plane, series.acquisition.description, series.acquisition.echo


def _accepts(column: SeriesColumn, series: Series) -> bool:
    if series.plane != column.plane or column.text.lower() not in series.acquisition.description.lower():
        return False
    return column.takes_any_contrast or _fit(column, series) <= Fit.SAME_FAMILY


def _fit(column: SeriesColumn, series: Series) -> Fit:
    wanted = column.contrast
    if not wanted.name or series.contrast == wanted:
        return Fit.SAME
    # An export records the contrast that the headers give, which a sheet of series may have corrected.
    is_as_trained = column.takes_any_contrast and series.frames[0].contrast == wanted
    if is_as_trained or series.contrast.may_be(wanted):
        return Fit.MAY_BE_THE_SAME
    if series.contrast.family == wanted.family:
        return Fit.SAME_FAMILY
    return Fit.OTHER if series.contrast.name else Fit.UNKNOWN

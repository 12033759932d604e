"""Sort an export's series into exams: one for each knee of each study."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from kneetune.data.exams import Side
from kneetune.data.formats.dicom_headers import Study
from kneetune.data.formats.dicom_series import Series
from kneetune.data.pseudonyms import pseudonym
from kneetune.files import digest

UNKNOWN_SIDE = "side: unknown, so it is read as a left knee"


@dataclass
class Knee:
    """One knee in one study makes a row of the draft."""

    id: str
    study: Study
    side: Side | None
    series: list[Series]
    chosen: dict[str, Series] = field(default_factory=dict)  # by the name of the column
    labels: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def patient(self) -> str:
        return pseudonym(self.study.patient or self.study.uid)


def sort_into_knees(all_series: Sequence[Series]) -> list[Knee]:
    """Return the knees that these series show, in order of id."""
    by_study: dict[tuple[str, str], list[Series]] = defaultdict(list)
    for series in all_series:
        study = series.acquisition.study
        by_study[study.uid, study.patient].append(series)
    knees = [knee for own in by_study.values() for knee in _knees_of_study(own)]
    return sorted(knees, key=lambda knee: knee.id)


def _knees_of_study(own: list[Series]) -> list[Knee]:
    """Return a study's one or two knees. A series that names no side can be placed only where there is one."""
    study = own[0].acquisition.study
    sides = {series.acquisition.side for series in own}
    named_sides = sides - {None}
    notes = []
    series_by_side: dict[Side | None, list[Series]]
    if not named_sides:
        series_by_side = {None: own}
        notes.append(UNKNOWN_SIDE)
    elif len(named_sides) == 1:
        series_by_side = {named_sides.pop(): own}
    else:
        series_by_side = {side: [one for one in own if one.acquisition.side == side] for side in named_sides}
        if None in sides:
            notes.append("side: series that name no side were left out")
    if not study.patient:
        notes.append("patient: no PatientID, so the study counts as a patient of its own")
    return [
        Knee(_exam_id(series[0], side, is_one_of_two=len(series_by_side) > 1), study, side, series, notes=list(notes))
        for side, series in series_by_side.items()
    ]


def _exam_id(series: Series, side: Side | None, is_one_of_two: bool) -> str:
    """Name an exam by a hash of its study's UID; or by the UID, where the paths in the draft show that anyway."""
    uid = series.acquisition.study.uid
    side_letter = side[0].upper() if side else ""
    if uid not in series.frames[0].file.parent.parts:
        return f"e{digest(uid)[:10]}{side_letter}"
    return f"{uid}{side_letter}" if is_one_of_two else uid

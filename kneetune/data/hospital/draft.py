"""Sort an export's series into exams, and choose one series for each plane."""

import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kneetune.data.exams import PLANES, Side
from kneetune.data.formats.dicom_headers import Study
from kneetune.data.formats.dicom_series import Series
from kneetune.data.formats.folder import Folder
from kneetune.data.pseudonyms import pseudonym
from kneetune.errors import UserError
from kneetune.files import digest

UNKNOWN_SIDE = "side: unknown, so it is read as a left knee"
Protocol = tuple[str, str, float | None]  # the plane, the description and the echo


@dataclass
class Knee:
    """One knee in one study makes a row of the draft."""

    study: Study
    side: Side | None
    series: list[Series]
    chosen: dict[str, Series] = field(default_factory=dict)  # by plane
    labels: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def id(self) -> str:
        side_letter = self.side[0].upper() if self.side else ""
        return f"e{digest(self.study.uid)[:10]}{side_letter}"

    @property
    def patient(self) -> str:
        return pseudonym(self.study.patient or self.study.uid)


@dataclass(frozen=True)
class Draft:
    """A draft is what was made of an export, before it is written as a manifest."""

    knees: list[Knee]
    planes: list[str]
    series: list[Series]  # all that the export holds
    unreadable: list[str]


def location(series: Series, start: Path) -> str:
    """Return the path that names a series in a manifest that lies in the folder `start`."""
    folder = Path(os.path.commonpath([frame.file.parent for frame in series.frames]))
    relative = Path(os.path.relpath(folder.resolve(), start.resolve()))
    return f"{relative.as_posix()}/#{series.key}"


def protocol_of(series: Series) -> Protocol:
    """Return what the series of different exams share if they were acquired alike."""
    return series.plane or "no single plane", series.acquisition.description, series.acquisition.echo


def make_draft(root: Path, planes: Sequence[str] | None, preferred: Mapping[str, str]) -> Draft:
    """Draft the export at `root`. `preferred` gives, by plane, text that the chosen series' description contains."""
    try:
        all_series, unreadable = Folder(root).dicom
    except ValueError as error:
        raise UserError(f"data: {root} {error}") from error
    knees = _knees([series for series in all_series if series.plane and not series.localizer])

    popularity: Counter[Protocol] = Counter()  # the number of knees that have each
    for knee in knees:
        popularity.update({protocol_of(series) for series in knee.series})
    notes: dict[tuple[int, str], list[str]] = {}  # by the knee's row, and the plane
    for row, knee in enumerate(knees):
        for plane in PLANES:
            notes[row, plane] = _choose(knee, plane, preferred.get(plane, ""), popularity)

    common = [plane for plane in PLANES if sum(plane in knee.chosen for knee in knees) > len(knees) / 2]
    planes = list(planes or common or PLANES)
    for (row, plane), own in notes.items():
        if plane in planes:
            knees[row].notes += [f"{plane}: {note}" for note in own]
    return Draft(knees, planes, all_series, [f"{root}/{problem}" for problem in unreadable])


def _knees(all_series: Sequence[Series]) -> list[Knee]:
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
    if not named_sides:
        knees = [Knee(study, None, own)]
        notes.append(UNKNOWN_SIDE)
    elif len(named_sides) == 1:
        knees = [Knee(study, named_sides.pop(), own)]
    else:
        knees = [Knee(study, side, [one for one in own if one.acquisition.side == side]) for side in named_sides]
        if None in sides:
            notes.append("side: series that name no side were left out")
    if not study.patient:
        notes.append("patient: no PatientID, so the study counts as a patient of its own")
    for knee in knees:
        knee.notes += notes
    return knees


def _choose(knee: Knee, plane: str, text: str, popularity: Counter[Protocol]) -> list[str]:
    """Choose a knee's series for one plane, among those whose description holds `text`. Returns notes on the choice."""
    notes = []
    usable = []
    for series in knee.series:
        if series.plane == plane and text.lower() in series.acquisition.description.lower():
            try:
                series.ordered()
                usable.append(series)
            except ValueError as error:
                notes.append(str(error))
    if not usable:
        return [*notes, "no usable series"]

    best, *others = sorted(usable, key=lambda series: _rank(series, popularity))
    knee.chosen[plane] = best
    usual = next(protocol for protocol, _ in popularity.most_common() if protocol[0] == plane)
    if others:
        notes.append(f"chose {best} over {', '.join(map(str, others))}")
    elif not text and popularity[protocol_of(best)] < popularity[usual]:
        _, usual_description, _ = usual
        notes.append(f"took {best}, where most exams have '{usual_description}'")
    return notes


def _rank(series: Series, popularity: Counter[Protocol]) -> tuple[bool, int, str, float, int, str]:
    """Sort an original before a derived series; then the commonest protocol, the first echo and the last repeat."""
    about = series.acquisition
    exams_with_it = popularity[protocol_of(series)]
    return about.derived, -exams_with_it, about.description, about.echo or 0, -about.number, series.key

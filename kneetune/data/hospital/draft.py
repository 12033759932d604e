"""Sort an export's series into exams, and choose one series for each plane."""

import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kneetune.data.exams import PLANES, Side
from kneetune.data.formats.dicom import Series, Study
from kneetune.data.formats.folder import Folder
from kneetune.data.pseudonyms import pseudonym
from kneetune.errors import UserError
from kneetune.files import digest

UNKNOWN_SIDE = "side: unknown, so it is read as a left knee"
Protocol = tuple[str, str, float | None]  # the plane, the description and the echo


@dataclass
class Knee:
    """One knee in one study: a row of the draft."""

    study: Study
    side: Side | None
    series: list[Series]
    chosen: dict[str, Series] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def id(self) -> str:
        return f"e{digest(self.study.uid)[:10]}{self.side[0].upper() if self.side else ''}"

    @property
    def patient(self) -> str:
        return pseudonym(self.study.patient or self.study.uid)


@dataclass(frozen=True)
class Draft:
    knees: list[Knee]
    planes: list[str]
    series: list[Series]  # all that the export holds
    unreadable: list[str]


def location(series: Series, start: Path) -> str:
    """A series' path in a manifest that lies in `start`."""
    folder = Path(os.path.commonpath([frame.file.parent for frame in series.frames]))
    return f"{Path(os.path.relpath(folder.resolve(), start.resolve())).as_posix()}/#{series.key}"


def protocol_of(series: Series) -> Protocol:
    return series.plane or "no single plane", series.acquisition.description, series.acquisition.echo


def make_draft(root: Path, planes: Sequence[str] | None, preferred: Mapping[str, str]) -> Draft:
    """`preferred` gives, by plane, text that the chosen series' description must contain."""
    try:
        series, unreadable = Folder(root).dicom
    except ValueError as error:
        raise UserError(f"data: {root} {error}") from error
    knees = _knees([item for item in series if item.plane and not item.localizer])
    popularity = Counter(protocol for knee in knees for protocol in {protocol_of(item) for item in knee.series})
    for knee in knees:
        for plane in PLANES:
            _choose(knee, plane, preferred.get(plane, ""), popularity)
    common = [plane for plane in PLANES if 2 * sum(plane in knee.chosen for knee in knees) > len(knees)]
    planes = list(planes or common or PLANES)
    for knee in knees:
        knee.notes = [note for note in knee.notes if note.partition(":")[0] not in set(PLANES) - set(planes)]
    return Draft(knees, planes, series, [f"{root}/{problem}" for problem in unreadable])


def _knees(series: Sequence[Series]) -> list[Knee]:
    studies: dict[tuple[str, str], list[Series]] = defaultdict(list)
    for item in series:
        studies[item.acquisition.study.uid, item.acquisition.study.patient].append(item)
    knees = []
    for members in studies.values():
        sides = {item.acquisition.side for item in members} - {None}
        for side in sides or {None}:
            # A series that names no side can be placed only where the study has one knee.
            own = [item for item in members if item.acquisition.side == side or len(sides) < 2]
            knee = Knee(members[0].acquisition.study, side, own)
            if side is None:
                knee.notes.append(UNKNOWN_SIDE)
            if len(sides) > 1 and any(item.acquisition.side is None for item in members):
                knee.notes.append("side: series that name no side were left out")
            if not knee.study.patient:
                knee.notes.append("patient: no PatientID, so the study counts as a patient of its own")
            knees.append(knee)
    return sorted(knees, key=lambda knee: knee.id)


def _choose(knee: Knee, plane: str, text: str, popularity: Counter[Protocol]) -> None:
    """An original before a derived series; then the commonest protocol, the first echo, and the last repeat."""
    options = []
    for item in knee.series:
        if item.plane == plane and text.lower() in item.acquisition.description.lower():
            try:
                item.ordered()
                options.append(item)
            except ValueError as error:
                knee.notes.append(f"{plane}: {error}")

    def rank(item: Series) -> tuple[object, ...]:
        about = item.acquisition
        return (
            about.derived,
            -popularity[protocol_of(item)],
            about.description,
            about.echo or 0,
            -about.number,
            item.key,
        )

    if not options:
        knee.notes.append(f"{plane}: no usable series")
        return
    knee.chosen[plane], *others = sorted(options, key=rank)
    usual = max((protocol for protocol in popularity if protocol[0] == plane), key=popularity.__getitem__)
    if others:
        knee.notes.append(f"{plane}: chose {knee.chosen[plane]} over {', '.join(map(str, others))}")
    elif not text and popularity[protocol_of(options[0])] < popularity[usual]:
        knee.notes.append(f"{plane}: took {options[0]}, where most exams have '{usual[1]}'")

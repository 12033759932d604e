"""Decide which columns of series a draft has. Only the headers of the series are consulted, and never a label."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from kneetune.data.exams import PLANES
from kneetune.data.formats.contrast import Contrast
from kneetune.data.hospital.knees import Knee
from kneetune.errors import UserError


@dataclass(frozen=True)
class SeriesColumn:
    """A column of the draft, such as `axial` or `sagittal_pd_fs`. A search takes it for a plane of that name."""

    name: str
    contrast: Contrast = field(default_factory=Contrast)  # what it should hold, if that is known
    text: str = ""  # what a series' description must contain

    @property
    def plane(self) -> str:
        return self.name.partition("_")[0]

    @property
    def takes_any_contrast(self) -> bool:
        """Whether a series of another contrast is better than none. It is not where the name promises a contrast."""
        return self.name == self.plane or bool(self.text)


@dataclass(frozen=True)
class Wishes:
    """What the user, or a trained model, asks of the columns. Each mapping is by the name of the column."""

    names: Sequence[str] = ()  # if there are none: those that most exams can fill
    texts: Mapping[str, str] = field(default_factory=dict)
    contrasts: Mapping[str, str] = field(default_factory=dict)  # the names of those that a model was trained on


def series_columns(knees: Sequence[Knee], wishes: Wishes) -> list[SeriesColumn]:
    """Return the columns that were asked for, or else those that most of these knees can fill."""
    for name in wishes.texts:
        if SeriesColumn(name).plane not in PLANES:
            raise UserError(f"series.{name}: should start with axial, coronal or sagittal, as in series.sagittal_t1")
        has_other_name = any(SeriesColumn(other).plane == SeriesColumn(name).plane for other in wishes.names)
        if has_other_name and name not in wishes.names:
            raise UserError(f"series.{name}: is none of the planes to draft, which are {', '.join(wishes.names)}")
    names = wishes.names or _usual_names(knees, wishes.texts)
    return [_column(name, knees, wishes) for name in dict.fromkeys(names)]


def _usual_names(knees: Sequence[Knee], texts: Mapping[str, str]) -> list[str]:
    having = {plane: sum(map(bool, _contrasts(knees, plane))) for plane in PLANES}  # the number of knees
    common = [plane for plane in PLANES if _is_most(having[plane], knees)]
    names = []
    for plane in PLANES:
        given = [name for name in texts if SeriesColumn(name).plane == plane]
        usual = _usual_contrasts(knees, plane)
        if given:
            names += sorted(given)
        elif len(usual) > 1:
            names += sorted(f"{plane}_{contrast.name}" for contrast in usual)
        elif plane in common or (having[plane] and not common):
            names.append(plane)
    return names


def _column(name: str, knees: Sequence[Knee], wishes: Wishes) -> SeriesColumn:
    if name in wishes.texts:
        return SeriesColumn(name, text=wishes.texts[name])
    if name in PLANES:
        trained_on = Contrast.named(wishes.contrasts[name]) if name in wishes.contrasts else None
        return SeriesColumn(name, trained_on or _main_contrast(knees, name))

    plane, _, contrast_name = name.partition("_")
    if plane not in PLANES:
        raise UserError(
            f"the plane '{name}' is not named like axial or sagittal_t1, so no series of a DICOM export can be chosen "
            "for it. Give a manifest with that column"
        )
    contrast = Contrast.named(contrast_name)
    if contrast is None:
        raise UserError(
            f"the plane '{name}' names no contrast such as t1 or pd_fs. Add series.{name}=TEXT, with text that the "
            "descriptions of its series contain"
        )
    return SeriesColumn(name, contrast)


def _usual_contrasts(knees: Sequence[Knee], plane: str) -> list[Contrast]:
    """Return the known contrasts that most knees have in a plane, the commonest first.

    Those of a family are counted together: if some knees have `pd_fs` and the others `t2_fs`, the commoner stands for
    both. A family has a second usual contrast only if most knees have two of it.
    """
    owned = _contrasts(knees, plane)
    usual: list[Contrast] = []
    for contrast in _commonest_first(owned):
        taken = sum(other.family == contrast.family for other in usual)
        with_another = sum(sum(other.family == contrast.family for other in own) > taken for own in owned)
        if contrast.name and _is_most(with_another, knees):
            usual.append(contrast)
    return usual


def _main_contrast(knees: Sequence[Knee], plane: str) -> Contrast:
    """Return the contrast for a plane that has one column."""
    candidates = _usual_contrasts(knees, plane) or _commonest_first(_contrasts(knees, plane))
    return candidates[0] if candidates else Contrast()


def _contrasts(knees: Sequence[Knee], plane: str) -> list[set[Contrast]]:
    """Return the contrasts that each knee has in a plane."""
    return [{series.contrast for series in knee.series if series.plane == plane} for knee in knees]


def _commonest_first(owned: Sequence[set[Contrast]]) -> list[Contrast]:
    """Among equally common contrasts, one with suppressed fat comes first, as it shows most findings best."""
    counts = Counter(contrast for own in owned for contrast in own)
    return sorted(counts, key=lambda contrast: (-counts[contrast], not contrast.fat_suppressed, contrast))


def _is_most(count: int, knees: Sequence[Knee]) -> bool:
    return count > len(knees) / 2

"""The *survey* is one pass over the images. It finds every unreadable one, and notes the facts of the others."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from kneetune.cache import store, verified
from kneetune.data.exams import Exam, Exams, Source, Stack
from kneetune.data.formats.contrast import UNKNOWN
from kneetune.data.marks import mark_of
from kneetune.data.parallel import in_order
from kneetune.data.pseudonyms import key_digest, pseudonym
from kneetune.errors import DamagedFile, UserError, raise_if_any
from kneetune.files import digest
from kneetune.strict import Strict

VERSION = 6  # raise it when a reader's output, or what is noted of it, changes


@dataclass(frozen=True)
class Facts:
    """What the survey keeps of one stack."""

    digest: str  # of the voxels exactly as they are stored
    shape: Sequence[int]
    spacing: Sequence[float] | None
    orientation: str | None
    blank: bool
    patient: str | None = None  # the pseudonym of a DICOM PatientID
    side: str | None = None
    contrast: str | None = None
    values: Sequence[int] | None = None  # the labels that a mask holds
    stamp: str | None = None  # of its source, when it was read
    mark: str = ""  # recognises the whole image however it is stored; empty for a blank image, and for a mask
    # Unlike `patient`, this hash of the PatientID is the same on every machine. It must never leave the cache.
    patient_digest: str | None = field(default=None, repr=False)


UNREADABLE = Facts("", (0, 0, 0), None, None, blank=True)
MISSING = Facts("missing", (0, 0, 0), None, None, blank=False)  # the exam lacks this plane, which is no problem
Survey = dict[str, list[Facts]]  # by plane, in the order of the exams


def survey(exams: Exams, planes: Sequence[str]) -> Survey:
    """Survey the planes that a trained model needs, and raise a `UserError` if any image is unreadable.

    A plane that an exam lacks is `MISSING`. So is a plane whose column is empty, but the column must be there.
    """
    for plane in planes:
        if plane not in exams.planes and plane not in exams.empty_planes:
            raise UserError(
                f"{exams.path}: has no plane '{plane}', which the model needs; it has {exams.planes}. "
                f"If no exam has that series, give a manifest with an empty column '{plane}'"
            )
    found, problems = inspect_images(exams, planes)
    raise_if_any(problems)
    return found


def inspect_images(exams: Exams, planes: Sequence[str]) -> tuple[Survey, list[str]]:
    """Return the survey of these planes, and the problems. An image that has one is `UNREADABLE` in the survey."""
    found: Survey = {}
    problems = [f"{exams.path}: the exam '{exam.id}' has no images" for exam in exams.rows if not exam.images]
    for plane in planes:
        outcomes = _inspect_plane(exams, plane)
        found[plane] = [outcome if isinstance(outcome, Facts) else UNREADABLE for outcome in outcomes]
        problems += [outcome for outcome in outcomes if isinstance(outcome, str)]
    return found, list(dict.fromkeys(problems))  # the three planes of a volume share their problem


def having_planes(found: Survey) -> dict[str, np.ndarray]:
    """Tell, for each plane of a survey, which exams have it."""
    return {plane: np.array([facts is not MISSING for facts in stacks]) for plane, stacks in found.items()}


def stamp_of(source: Source) -> str | None:
    """Return a text that changes whenever the source's stack may have; None if that cannot be told."""
    if source.stamp is None:
        return None
    try:
        return digest(source.stamp())
    except (OSError, ValueError):  # loading it will say what is wrong
        return None


def _inspect_plane(exams: Exams, plane: str) -> list[Facts | str]:
    """Return each exam's facts or problem. A memo in the cache spares reading the files that have not changed."""
    memo = f"surveys/{digest(VERSION, str(exams.path), exams.derived, plane)}.json"
    known = _recall(memo)
    stamps = [stamp_of(exam.images[plane]) if plane in exam.images else None for exam in exams.rows]
    new_rows = [row for row, stamp in enumerate(stamps) if stamp not in known]

    def inspect(row: int) -> Facts | str:
        return _inspect(exams.rows[row], plane, stamps[row])

    fresh = dict(zip(new_rows, in_order(inspect, new_rows, f"Checking {plane}"), strict=True))
    outcomes = [fresh[row] if row in fresh else known[stamp] for row, stamp in enumerate(stamps)]
    if any(stamps[row] for row in new_rows):
        _remember(memo, [outcome for outcome in outcomes if isinstance(outcome, Facts) and outcome.stamp])
    return outcomes


def _recall(memo: str) -> dict[str | None, Facts]:
    """Return the facts of an earlier survey by their stamps; none if its memo is damaged, or its pseudonyms stale."""
    try:
        noted = json.loads(verified(memo).read_bytes())
    except DamagedFile:
        return {}
    if noted["key"] != key_digest():
        return {}
    return {fields["stamp"]: Facts(**fields) for fields in noted["facts"]}


def _remember(memo: str, stacks: Sequence[Facts]) -> None:
    text = json.dumps({"key": key_digest(), "facts": [vars(facts) for facts in stacks]})
    store(memo, lambda path: path.write_text(text))


def _inspect(exam: Exam, plane: str, stamp: str | None) -> Facts | str:
    """Return a stack's facts, or what is wrong with it."""
    if plane not in exam.images:
        return MISSING
    source = exam.images[plane]
    try:
        return _facts(source.load(), stamp)
    except (OSError, ValueError) as error:
        return f"{source.name}: {error}"


def _facts(stack: Stack, stamp: str | None) -> Facts:
    voxels = np.ascontiguousarray(stack.voxels)
    if voxels.dtype.kind == "f" and not np.isfinite(voxels).all():
        raise ValueError("holds NaN or infinite values")
    content = hashlib.sha256(f"{voxels.dtype.str}{voxels.shape}".encode())
    content.update(voxels.data)

    is_mask = stack.values is not None
    whole = voxels if stack.uncropped is None else stack.uncropped
    mark = "" if is_mask else mark_of(whole)
    varies = bool(mark) and stack.uncropped is None  # then there is no need to look again
    return Facts(
        digest=content.hexdigest(),
        shape=voxels.shape,
        spacing=stack.spacing,
        orientation=stack.orientation,
        blank=not varies and bool(voxels.min() == voxels.max()),
        patient=pseudonym(stack.patient_id) if stack.patient_id else None,
        side=stack.side,
        contrast=stack.contrast,
        values=stack.values,
        stamp=stamp,
        mark=mark,
        patient_digest=digest(stack.patient_id.lower()) if stack.patient_id else None,
    )


def content_digest(stacks: Sequence[Facts]) -> str:
    """Identify one plane's images by their voxels and spacing."""
    return digest([(facts.digest, facts.spacing) for facts in stacks])


def fingerprint(exams: Exams, tasks: Sequence[str], found: Survey) -> str:
    """Identify a data set by its ids, labels and images, so that it can be moved without becoming another."""
    images = {plane: content_digest(stacks) for plane, stacks in found.items()}
    return digest(exams.ids, exams.labels(sorted(tasks)).tolist(), images)


def require_spacing(exams: Exams, found: Survey, planes: Sequence[str]) -> None:
    """Raise a `UserError` that names each image of these planes whose format gives no millimetres."""
    problems = []
    for plane in planes:
        for exam, facts in zip(exams.rows, found[plane], strict=True):
            if facts is not MISSING and facts.spacing is None:
                problems.append(f"{exam.images[plane].name}: gives no pixel spacing, which trial.crop_mm needs")
    raise_if_any(problems)


class Geometry(Strict):
    """The range of stacks that a model was trained on. Pairs are [least, most]; null: the format has none."""

    slices: list[int]
    size: list[int]  # pixels along the longer side
    pixel_mm: list[float] | None
    slice_mm: list[float] | None
    orientations: list[str] | None
    needs_side: bool = False  # every knee's side was known, and right ones were mirrored
    contrasts: list[str] | None = None  # of DICOM series, the commonest first

    @classmethod
    def of(cls, stacks: Sequence[Facts]) -> "Geometry":
        """Return the range that these stacks span. At least one must not be `MISSING`."""
        stacks = [facts for facts in stacks if facts is not MISSING]

        def span(values: list) -> list:
            return [round(min(values), 4), round(max(values), 4)]

        spacings = [facts.spacing for facts in stacks if facts.spacing]
        sides = {facts.side for facts in stacks}
        contrasts = Counter(facts.contrast for facts in stacks if facts.contrast)
        return cls(
            slices=span([facts.shape[0] for facts in stacks]),
            size=span([max(facts.shape[1:]) for facts in stacks]),
            pixel_mm=span([max(spacing[1:]) for spacing in spacings]) if spacings else None,
            slice_mm=span([spacing[0] for spacing in spacings]) if spacings else None,
            orientations=sorted({facts.orientation for facts in stacks if facts.orientation}) or None,
            needs_side="right" in sides and None not in sides,
            contrasts=[contrast for contrast, _ in contrasts.most_common()] or None,
        )

    def differences(self, facts: Facts, tolerance: float = 0.1) -> list[str]:
        """Say in which ways a stack falls outside this range."""
        if facts is MISSING:
            return []
        found = ["every voxel has the same value"] if facts.blank else []
        own = Geometry.of([facts])
        for name in ("slices", "size", "pixel_mm", "slice_mm"):
            if not getattr(self, name) or not getattr(own, name):
                continue
            least, most = getattr(self, name)
            value = getattr(own, name)[0]
            if not least * (1 - tolerance) <= value <= most * (1 + tolerance):
                found.append(f"{name} is {value:g}, trained on {least:g} to {most:g}")
        if self.orientations and facts.orientation not in (None, *self.orientations):
            found.append(f"orientation is {facts.orientation}, trained on {', '.join(self.orientations)}")
        if self.contrasts and UNKNOWN not in self.contrasts and facts.contrast not in (None, UNKNOWN, *self.contrasts):
            found.append(f"contrast is {facts.contrast}, trained on {', '.join(self.contrasts)}")
        return found

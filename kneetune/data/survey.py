"""One pass over the images: find every unreadable one, and note each one's content and geometry."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from kneetune.cache import store, verified
from kneetune.data.exams import Exam, Exams, Source
from kneetune.data.marks import mark_of
from kneetune.data.parallel import in_order
from kneetune.data.pseudonyms import key_digest, pseudonym
from kneetune.errors import DamagedFile, UserError, raise_if_any
from kneetune.files import digest
from kneetune.strict import Strict

VERSION = 4  # raise it when a reader's output changes


@dataclass(frozen=True)
class Facts:
    """What the survey keeps of one stack."""

    digest: str
    shape: Sequence[int]
    spacing: Sequence[float] | None
    orientation: str | None
    blank: bool
    patient: str | None = None
    side: str | None = None
    values: Sequence[int] | None = None  # of a mask
    stamp: str | None = None
    mark: str = ""  # recognises the whole image however it is stored; empty for a blank image, and for a mask
    # Unlike `patient`, this hash of the PatientID is the same on every machine. It must never leave the cache.
    patient_digest: str | None = field(default=None, repr=False)


UNREADABLE = Facts("", (0, 0, 0), None, None, blank=True)
Survey = dict[str, list[Facts]]  # by plane, in the order of the exams


def survey(exams: Exams, planes: Sequence[str]) -> Survey:
    """`inspect_images` for a trained model: an error if a plane is missing or any image has a problem."""
    if missing := [plane for plane in planes if plane not in exams.planes]:
        raise UserError(f"{exams.path}: has no plane '{missing[0]}', which the model needs; it has {exams.planes}")
    found, problems = inspect_images(exams, planes)
    raise_if_any(problems)
    return found


def inspect_images(exams: Exams, planes: Sequence[str]) -> tuple[Survey, list[str]]:
    results = {plane: _inspect_plane(exams, plane) for plane in planes}
    problems = (item for items in results.values() for item in items if isinstance(item, str))
    found = {plane: [UNREADABLE if isinstance(i, str) else i for i in items] for plane, items in results.items()}
    return found, list(dict.fromkeys(problems))


def stamp_of(source: Source) -> str | None:
    with suppress(OSError, ValueError):  # loading it will say what is wrong
        return digest(source.stamp()) if source.stamp else None
    return None


def _inspect_plane(exams: Exams, plane: str) -> list[Facts | str]:
    """Files that have not changed since the last survey are not read again."""
    memo = f"surveys/{digest(VERSION, str(exams.path), exams.derived, plane)}.json"
    known = _recall(memo)
    stamps = [stamp_of(exam.images[plane]) if plane in exam.images else None for exam in exams.rows]
    new = [row for row, stamp in enumerate(stamps) if stamp not in known]
    inspected = in_order(lambda row: _inspect(exams.rows[row], plane, stamps[row]), new, f"Checking {plane}")
    fresh = dict(zip(new, inspected, strict=True))
    results = [fresh.get(row) or known[stamp] for row, stamp in enumerate(stamps)]
    if any(stamps[row] for row in new):
        _remember(memo, [item for item in results if isinstance(item, Facts) and item.stamp])
    return results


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
    """A stack's facts, or what is wrong with it."""
    if plane not in exam.images:
        return f"the exam '{exam.id}' has no {plane} images"
    source = exam.images[plane]
    try:
        stack = source.load()
    except (OSError, ValueError) as error:
        return f"{source.name}: {error}"
    voxels = np.ascontiguousarray(stack.voxels)
    low, high = voxels.min(), voxels.max()
    if not np.isfinite([low, high]).all():
        return f"{source.name}: holds NaN or infinite values"
    content = hashlib.sha256(f"{voxels.dtype.str}{voxels.shape}".encode())
    content.update(voxels.data)
    blank = bool(low == high)
    if stack.uncropped is not None:
        mark = mark_of(stack.uncropped) if stack.uncropped.min() < stack.uncropped.max() else ""
    else:
        mark = "" if blank or stack.values is not None else mark_of(voxels)
    return Facts(
        digest=content.hexdigest(),
        shape=voxels.shape,
        spacing=stack.spacing,
        orientation=stack.orientation,
        blank=blank,
        patient=pseudonym(stack.patient_id) if stack.patient_id else None,
        side=stack.side,
        values=stack.values,
        stamp=stamp,
        mark=mark,
        patient_digest=digest(stack.patient_id.lower()) if stack.patient_id else None,
    )


def content_digest(stacks: Sequence[Facts]) -> str:
    return digest([(facts.digest, facts.spacing) for facts in stacks])


class Geometry(Strict):
    """The range of stacks that a model was trained on. Pairs are [least, most]; null: the format has none."""

    slices: list[int]
    size: list[int]  # pixels along the longer side
    pixel_mm: list[float] | None
    slice_mm: list[float] | None
    orientations: list[str] | None
    needs_side: bool = False  # every knee's side was known, and right ones were mirrored

    @classmethod
    def of(cls, stacks: Sequence[Facts]) -> "Geometry":
        def span(values: list) -> list:
            return [round(min(values), 4), round(max(values), 4)]

        spacings = [facts.spacing for facts in stacks if facts.spacing]
        return cls(
            slices=span([facts.shape[0] for facts in stacks]),
            size=span([max(facts.shape[1:]) for facts in stacks]),
            pixel_mm=span([max(spacing[1:]) for spacing in spacings]) if spacings else None,
            slice_mm=span([spacing[0] for spacing in spacings]) if spacings else None,
            orientations=sorted({facts.orientation for facts in stacks if facts.orientation}) or None,
            needs_side={facts.side for facts in stacks} - {"left"} == {"right"},
        )

    def differences(self, facts: Facts, tolerance: float = 0.1) -> list[str]:
        """How a stack falls outside this range."""
        new = Geometry.of([facts])
        found = ["every voxel has the same value"] if facts.blank else []
        for name in ("slices", "size", "pixel_mm", "slice_mm"):
            known, value = getattr(self, name), getattr(new, name)
            if known and value and not known[0] * (1 - tolerance) <= value[0] <= known[1] * (1 + tolerance):
                found.append(f"{name} is {value[0]:g}, trained on {known[0]:g} to {known[1]:g}")
        if self.orientations and facts.orientation not in (None, *self.orientations):
            found.append(f"orientation is {facts.orientation}, trained on {', '.join(self.orientations)}")
        return found


def require_spacing(exams: Exams, found: Survey, planes: Sequence[str]) -> None:
    raise_if_any(
        [
            f"{exam.images[plane].name}: gives no pixel spacing, which trial.crop_mm needs"
            for plane in planes
            for exam, facts in zip(exams.rows, found[plane], strict=True)
            if facts.spacing is None
        ]
    )


def fingerprint(exams: Exams, tasks: Sequence[str], found: Survey) -> str:
    """Of the content, so that data can be moved without becoming another data set."""
    images = {plane: content_digest(stacks) for plane, stacks in found.items()}
    return digest(exams.ids, exams.labels(sorted(tasks)).tolist(), images)

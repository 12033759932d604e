"""One pass over the images: find every unreadable one, and note each one's content and geometry."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from PIL import Image

from trainables.data.exams import Exam, Exams
from trainables.data.parallel import in_order
from trainables.errors import raise_if_any
from trainables.settings import Strict


@dataclass(frozen=True)
class Facts:
    """What the survey keeps of one stack."""

    digest: str
    shape: tuple[int, ...]
    spacing: tuple[float, ...] | None
    orientation: str | None
    blank: bool


Survey = dict[str, list[Facts]]  # by plane, in the order of the exams


def survey(exams: Exams, planes: Sequence[str]) -> Survey:
    exams.require(planes=planes)
    found = {plane: list(in_order(partial(_inspect, plane=plane), exams.rows)) for plane in planes}
    problems = (item for items in found.values() for item in items if isinstance(item, str))
    raise_if_any(list(dict.fromkeys(problems)))
    return {plane: [item for item in items if isinstance(item, Facts)] for plane, items in found.items()}


def _inspect(exam: Exam, plane: str) -> Facts | str:
    """A stack's facts, or what is wrong with it."""
    if plane not in exam.images:
        return f"the exam '{exam.id}' has no {plane} images"
    source = exam.images[plane]
    try:
        stack = source.load()
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        return f"{source.name}: {error}"
    voxels = np.ascontiguousarray(stack.voxels)
    low, high = voxels.min(), voxels.max()
    if not np.isfinite([low, high]).all():
        return f"{source.name}: holds NaN or infinite values"
    content = hashlib.sha256(f"{voxels.dtype.str}{voxels.shape}{stack.spacing}".encode())
    content.update(voxels.data)
    return Facts(content.hexdigest(), voxels.shape, stack.spacing, stack.orientation, bool(low == high))


class Geometry(Strict):
    """The range of stacks that a model was trained on. Pairs are [least, most]; null: the format has none."""

    slices: list[int]
    size: list[int]  # pixels along the longer side
    pixel_mm: list[float] | None
    slice_mm: list[float] | None
    orientations: list[str] | None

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

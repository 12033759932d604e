"""The exams and masks of a segmentation, as planning needs them."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from kneetune.data.examine import examine
from kneetune.data.exams import Exams
from kneetune.data.framing import Framing
from kneetune.data.mask_reader import Masks
from kneetune.data.phantom_volumes import demo_volumes
from kneetune.data.splits import TEST, SplitRule
from kneetune.data.survey import UNREADABLE, Facts, Survey, inspect_images
from kneetune.errors import UserError, raise_if_any
from kneetune.files import digest
from kneetune.kinds.segmentation import MASK_TASK, Segmentation
from kneetune.kinds.segmentation.model import with_masks
from kneetune.search.config.schema import Config
from kneetune.search.planning.cohort import Cohort, Stacks
from kneetune.trainables.cell import Cell
from kneetune.trainables.settings import Settings
from kneetune.trainables.tasks.segmentation.targets import MAX_LABELS, store_masks

SMALLEST_SIZE = 16
LARGEST_SIZE = 512  # pixels a side, unless trial.image_size asks for more


@dataclass(frozen=True, kw_only=True)
class MaskCohort(Cohort):
    masks: Exams  # the same exams, with their masks in place of their images
    mask_survey: Survey
    labels: dict[str, int]  # values by name, background aside

    @staticmethod
    def demo_data() -> Path:
        return demo_volumes()

    @classmethod
    def examined(cls, config: Config, exams: Exams, cells: list[Cell] | None, rule: SplitRule) -> Self:
        """Leave out the exams that have no mask, and unless planes are named, the planes that no mask lies on."""
        if config.roi.labels:
            raise UserError("roi.labels: does not apply to segmentation")
        if config.tasks not in (None, [MASK_TASK]):
            raise UserError("tasks: does not apply to segmentation")
        masked = [exam for exam in exams.rows if exam.mask]
        if not masked:
            raise UserError(f"{exams.path}: has no masks to train a segmenter on; a manifest takes a 'mask' column")
        exams = replace(exams, rows=masked)
        named = [cell.plane for cell in cells] if cells else config.planes
        planes = sorted(named or exams.planes)

        found = examine(exams, [], planes, rule)
        raise_if_any([*exams.lacking_images(planes), *found.problems])
        splits = found.splits
        assert splits is not None
        needs_test = rule.wants_test and not splits.kept_from_test
        if not (splits.fold >= 0).any() or (needs_test and TEST not in splits.fold):
            raise UserError(f"{exams.path}: {len(exams)} masks are too few to cut a tuning and a test split from")

        masks = Masks(exams, planes, config.mask_axes, config.mask_values).as_exams()
        mask_survey = _survey_masks(masks, planes, all_needed=bool(named))
        return cls(
            exams=exams,
            cells=[Cell(tasks=(MASK_TASK,), planes=(plane,), family=Segmentation.name) for plane in mask_survey],
            tasks=[],
            survey={plane: found.survey[plane] for plane in mask_survey},
            splits=splits,
            rule=rule,
            masks=masks,
            mask_survey=mask_survey,
            labels=_labels(masks, next(iter(mask_survey.values())), config.mask_values, splits.fold),
        )

    def outputs(self, cell: Cell) -> int:
        return len(self.labels) + 1  # and the background

    def has_target(self, cell: Cell) -> np.ndarray:
        return np.ones(len(self.exams), dtype=bool)

    def fill_in(self, settings: Settings, stacks: Stacks) -> Settings:
        """Choose a square that holds the widest exam at the usual pixel size, so that most are not resampled."""
        size, field_mm = stacks.usual_size, None
        if stacks.spans:
            pixel_mm, widest_mm = stacks.spans
            size = max(8 * math.ceil(widest_mm / pixel_mm / 8 - 1e-6), SMALLEST_SIZE)
            field_mm = round(size * pixel_mm, 4)
        size = settings.image_size or min(max(size, SMALLEST_SIZE), LARGEST_SIZE)
        return settings.model_copy(update={"image_size": size, "field_mm": settings.field_mm or field_mm})

    def exams_scored(self, tuning: int, test: int) -> int:
        """Count both splits for the network alone, and again for the fusion of the planes.

        The tuning exams are needed for their distances, which most epochs go without.
        """
        return (tuning + test) * (2 if len(self.cells) > 1 else 1)

    def target_lines(self) -> list[tuple[str, str]]:
        return [("Labels", ", ".join(self.labels))]

    def store_masks(self, cell: Cell, framing: Framing) -> str:
        return store_masks(self.masks, self.mask_survey[cell.plane], cell.plane, framing, self.labels)

    def recorded(self) -> dict[str, Any]:
        planes_by_source = defaultdict(list)
        for plane in self.survey:
            planes_by_source[digest([exam.images[plane].name for exam in self.exams.rows])].append(plane)
        volumes = [planes for planes in planes_by_source.values() if len(planes) > 1]
        return {"labels": self.labels, "volumes": volumes}

    @property
    def whole_survey(self) -> Survey:
        return with_masks(self.survey, self.mask_survey)


def _survey_masks(masks: Exams, planes: Sequence[str], all_needed: bool) -> Survey:
    """Check the masks on each plane. Unless `all_needed`, a plane that no mask lies on is passed over."""
    surveys, problems = {}, {}
    for plane in planes:
        found, problems[plane] = inspect_images(masks, [plane])
        surveys[plane] = found[plane]
    fitting = [plane for plane in planes if any(facts is not UNREADABLE for facts in surveys[plane])]
    if fitting and not all_needed:
        planes = fitting
    raise_if_any(list(dict.fromkeys(problem for plane in planes for problem in problems[plane])))
    return {plane: surveys[plane] for plane in planes}


def _labels(masks: Exams, found: Sequence[Facts], declared: Sequence[int] | None, fold: np.ndarray) -> dict[str, int]:
    """Return the values, by name, of the declared labels, or else of those that masks outside the test split hold."""
    names = masks.mask_names or {}
    held = [set(facts.values or ()) - {0} for facts in found]  # by exam
    values = set(declared or names) - {0}
    if not values:
        values = {value for row in np.flatnonzero(fold != TEST) for value in held[row]}
    if len(values) > MAX_LABELS:
        raise UserError(f"{masks.path}: its masks hold {len(values)} labels; the limit is {MAX_LABELS}")
    raise_if_any(
        [
            f"{exam.mask}: holds the labels {sorted(own - values)}, which no mask outside the test split has"
            for exam, own in zip(masks.rows, held, strict=True)
            if own - values
        ]
    )
    for split, rows in (("tuning", fold >= 0), ("test", fold == TEST)):
        if rows.any() and not any(held[row] for row in np.flatnonzero(rows)):
            raise UserError(f"{masks.path}: every mask of the {split} split is empty")

    by_name = {names.get(value, str(value)): value for value in sorted(values)}
    if len(by_name) < len(values):  # two labels share a name, so all go by their values
        return {str(value): value for value in sorted(values)}
    return by_name

"""The exams of binary tasks, as planning needs them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from kneetune.data.examine import examine
from kneetune.data.exams import Exams
from kneetune.data.mask_reader import Masks
from kneetune.data.phantoms import demo_folder
from kneetune.data.splits import SplitRule
from kneetune.errors import UserError, raise_if_any
from kneetune.kinds.classification import Classification
from kneetune.kinds.segmentation.model import SegmentationModel
from kneetune.kinds.segmentation.region import crop_to_region
from kneetune.search.config.schema import Config
from kneetune.search.planning.cohort import Cohort, Stacks, parts
from kneetune.trainables.cell import Cell
from kneetune.trainables.settings import Settings

SMALLEST_SIZE = 16
LARGEST_SIZE = 256  # pixels a side, unless trial.image_size asks for more


@dataclass(frozen=True, kw_only=True)
class LabelCohort(Cohort):
    @staticmethod
    def demo_data() -> Path:
        return demo_folder()

    @classmethod
    def examined(cls, config: Config, exams: Exams, cells: list[Cell] | None, rule: SplitRule) -> Self:
        cells = cells or _every_cell(config, exams)
        tasks = sorted({task for cell in cells for task in cell.tasks})
        planes = sorted({plane for cell in cells for plane in cell.planes})
        segmenter = SegmentationModel(config.roi.segmenter) if config.roi.segmenter else None
        if config.roi.labels:
            masks = Masks(exams, planes, config.mask_axes, config.mask_values)
            exams = crop_to_region(exams, planes, config.roi, segmenter, masks)
        elif segmenter or config.roi.size:
            raise UserError("roi.labels: is required with the other roi keys, as in roi.labels=[2,4]")
        found = examine(exams, tasks, planes, rule)
        raise_if_any(found.problems)
        assert found.splits is not None
        return cls(
            exams=exams,
            cells=cells,
            tasks=tasks,
            survey=found.survey,
            splits=found.splits,
            rule=rule,
            segmenter=segmenter,
        )

    def outputs(self, cell: Cell) -> int:
        return len(cell.tasks)

    def has_target(self, cell: Cell) -> np.ndarray:
        return ~np.isnan(self.exams.labels(cell.tasks)).all(axis=1)

    def fill_in(self, settings: Settings, stacks: Stacks) -> Settings:
        size = min(max(round(stacks.usual_size * settings.centre_crop), SMALLEST_SIZE), LARGEST_SIZE)
        return settings.model_copy(update={"image_size": settings.image_size or size})

    def target_lines(self) -> list[tuple[str, str]]:
        lines = []
        for task, labels in zip(self.tasks, self.exams.labels(self.tasks).T, strict=True):
            text = f"{task}: {(labels == 1).sum()} positive, {(labels == 0).sum()} negative"
            if np.isnan(labels).any():
                text += f", {np.isnan(labels).sum()} without a label"
            lines.append(("Task", text))
        return lines


def _every_cell(config: Config, exams: Exams) -> list[Cell]:
    tasks = exams.chosen_tasks(config.tasks)
    if not tasks:
        problem = f"{exams.path}: has no labels to train a classifier on"
        if any(exam.mask for exam in exams.rows):
            problem += "; space=segmentation trains on its masks"
        raise_if_any([*exams.problems, problem])
    return [
        Cell(tasks=parts(task, exams.tasks), planes=parts(plane, exams.planes), family=Classification.name)
        for task in sorted(tasks)
        for plane in sorted(config.planes or exams.planes)
    ]

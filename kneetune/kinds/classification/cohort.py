"""The exams of a classifier, as planning needs them."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from kneetune.data.examine import examine
from kneetune.data.exams import Exams
from kneetune.data.gaps import informative_gaps
from kneetune.data.mask_reader import Masks
from kneetune.data.phantoms import demo_folder
from kneetune.data.soft import is_soft
from kneetune.data.splits import TEST, TRAIN, SplitRule
from kneetune.data.targets import Target
from kneetune.errors import OnlyMasks, UserError, raise_if_any
from kneetune.files import digest
from kneetune.kinds.classification import Classification
from kneetune.kinds.classification.model import PLANES_COLUMN
from kneetune.kinds.segmentation.model import SegmentationModel
from kneetune.kinds.segmentation.region import crop_to_region
from kneetune.search.config.schema import Config
from kneetune.search.planning.cohort import Cohort, Stacks, parts
from kneetune.trainables.cell import Cell
from kneetune.trainables.settings import Settings
from kneetune.trainables.tasks.classification.coding import coding_of
from kneetune.trainables.tasks.classification.heads import Heads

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
        cohort = cls(
            exams=exams,
            cells=cells,
            tasks=tasks,
            survey=found.survey,
            splits=found.splits,
            rule=rule,
            segmenter=segmenter,
        )
        cohort._refuse_unusable_tasks(config)
        return cohort

    @cached_property
    def targets(self) -> dict[str, Target]:
        """Those of the tasks that are not plainly binary. A grade that only test exams have gets no output."""
        found = {}
        for task in self.tasks:
            target = self.exams.target(task)
            if target != Target():
                seen = self._stored(task)[self.splits.fold != TEST]
                found[task] = target.model_copy(update={"grades": tuple(g for g in target.grades if g in seen)})
        return found

    def outputs(self, cell: Cell) -> int:
        return Heads(cell.tasks, self.targets).width

    def trial_labels(self, cell: Cell) -> np.ndarray:
        labels = np.stack([self._stored(task) for task in cell.tasks], axis=1)
        return np.where(self.exams.having_any(cell.planes)[:, None], labels, np.nan)

    def has_target(self, cell: Cell) -> np.ndarray:
        return ~np.isnan(self.trial_labels(cell)).all(axis=1)

    def identity(self, whole_grade: bool) -> dict[str, str]:
        found = {}
        for task, target in self.targets.items():
            if whole_grade or target.positive_from is None:
                found[f"labels.{task}"] = digest(target.model_dump(), self._stored(task).tolist())[:10]
        return found

    def notes(self) -> list[str]:
        notes = informative_gaps(self.exams, self.tasks, list(self.survey), self.splits.fold != TEST)
        if is_soft(self.exams.labels(self.tasks)[self.splits.fold != TRAIN]).any():
            notes.append(
                "Some of the scored labels are soft. Each counts as positive above 0.5 and as negative below it, so "
                "those scores show agreement with the labels' source."
            )
        return notes

    def recorded(self) -> dict[str, Any]:
        return {"targets": self.targets}

    def fill_in(self, settings: Settings, stacks: Stacks) -> Settings:
        size = min(max(round(stacks.usual_size * settings.centre_crop), SMALLEST_SIZE), LARGEST_SIZE)
        return settings.model_copy(update={"image_size": settings.image_size or size})

    def target_lines(self) -> list[tuple[str, str]]:
        lines = []
        for task, labels in zip(self.tasks, self.exams.labels(self.tasks).T, strict=True):
            text = f"{task}: {coding_of(self.exams.target(task)).counted(labels[~np.isnan(labels)])}"
            if np.isnan(labels).any():
                text += f", {np.isnan(labels).sum()} without a label"
            lines.append(("Task", text))
        having = {plane: self.exams.having(plane) for plane in self.survey}
        if not np.all(list(having.values())):
            lines.append(("Planes", ", ".join(f"{plane} in {has.sum()} exams" for plane, has in having.items())))
        unscored = (~self.exams.having_any(list(self.survey))).sum()
        if unscored:
            lines.append(("", f"Exams that have none of these planes are neither trained on nor scored: {unscored}."))
        return lines + [("", note) for note in self.exams.notes]

    def _stored(self, task: str) -> np.ndarray:
        """Return each exam's label, or its grade where the task is cut from one."""
        if self.exams.target(task).positive_from is None:
            return self.exams.labels([task])[:, 0]
        return np.array([exam.grades.get(task, np.nan) for exam in self.exams.rows], dtype=np.float32)

    def _refuse_unusable_tasks(self, config: Config) -> None:
        """Refuse an objective that a task lacks, and names that would clash among a prediction's columns."""
        columns = [PLANES_COLUMN]
        for task in self.tasks:
            kind = self.kind(task)
            if config.objective and config.objective not in kind.objectives:
                problem = f"'{config.objective}' cannot score the {kind.name} task '{task}'"
                raise UserError(f"objective: {problem}; choose from {', '.join(kind.objectives)}")
            coding = coding_of(self.exams.target(task))
            for column in coding.columns(task, np.zeros((0, coding.width)), threshold=np.zeros(coding.width)):
                if column in columns:
                    raise UserError(
                        f"{self.exams.path}: a prediction would have two columns '{column}'; rename '{task}'"
                    )
                columns.append(column)


def _every_cell(config: Config, exams: Exams) -> list[Cell]:
    tasks = exams.chosen_tasks(config.tasks)
    if not tasks:
        problem = f"{exams.path}: has no labels to train a classifier on"
        if any(exam.mask for exam in exams.rows) and not exams.problems:
            raise OnlyMasks(f"{problem}; space=joint and space=segmentation train on its masks")
        raise_if_any([*exams.problems, problem])
    groups = [parts(task, exams.tasks) for task in sorted(tasks)]
    if config.multitask and max(map(len, groups)) == 1:  # groups that are typed as a+b stay as they are
        groups = [tuple(sorted(tasks))]
    return [
        Cell(tasks=group, planes=parts(plane, exams.planes), family=Classification.name)
        for group in groups
        for plane in sorted(config.planes or exams.planes)
    ]

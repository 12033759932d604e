"""Every reader produces `Exams`: one table of exams, whose images are loaded on demand."""

import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np

from kneetune.data.targets import Target
from kneetune.errors import UserError, raise_if_any, suggest

Split = Literal["train", "tuning", "test"]
Side = Literal["left", "right"]
PLANES = ("axial", "coronal", "sagittal")  # also the axes of a volume, in order
MAX_EXAMS = 200_000
DEMO_MARKER = "KNEETUNE-DEMO.txt"


@dataclass(frozen=True)
class Grid:
    """A grid says how a stack's axes lie in its file's array, and where that array lies in the scanner."""

    axes: tuple[int, ...] = (0, 1, 2)  # the stored axis of each of the stack's
    flips: tuple[int, ...] = ()  # the stack's axes that run against the stored ones
    geometry: tuple[tuple[float, ...], ...] | None = None  # origin, spacing and direction, as SimpleITK has them

    def to_stored(self, voxels: np.ndarray) -> np.ndarray:
        """Turn a stack's voxels back to the axes of its file. Any further axes stay last."""
        return np.moveaxis(np.flip(voxels, self.flips), (0, 1, 2), self.axes)

    def to_stack(self, stored: np.ndarray) -> np.ndarray:
        """Turn an array with the axes of the file to those of the stack."""
        return np.flip(stored.transpose(self.axes), self.flips)


@dataclass(frozen=True)
class Stack:
    """A stack is the slices of one plane of one exam, with their stored values."""

    voxels: np.ndarray  # (slices, rows, columns)
    spacing: tuple[float, ...] | None = None  # millimetres along those axes, where the format says
    orientation: str | None = None  # the plane that the slices lie in, where the format says
    side: Side | None = None  # a right knee has been mirrored
    corners: np.ndarray | None = None  # where four corner voxels lie in the scanner, to match a mask by
    patient_id: str | None = field(default=None, repr=False)  # from a DICOM header; never written or shown
    grid: Grid = field(default_factory=Grid)
    values: list[int] | None = None  # for a mask: the labels that it holds
    uncropped: np.ndarray | None = None  # the whole image, where `voxels` is a region of it
    contrast: str | None = None  # of a DICOM series, such as pd_fs

    @property
    def pixel_size(self) -> np.ndarray:
        """The distance between rows and between columns. Pixels are square where the format does not say."""
        return np.array(self.spacing[1:] if self.spacing else (1, 1))


@dataclass(frozen=True)
class Source:
    """A source knows how to load a stack."""

    name: str  # for messages
    load: Callable[[], Stack]
    stamp: Callable[[], object] | None = None  # a quick JSON value that changes whenever the stack may have


@dataclass(frozen=True)
class Exam:
    """An exam is one knee at one time: a row of the table."""

    id: str
    images: dict[str, Source]  # by plane; a plane that the exam lacks is absent
    labels: dict[str, float] = field(default_factory=dict)  # by task, as its `Target` says; missing ones are absent
    patient: str | None = None
    split: Split | None = None  # as the data declares it
    grades: dict[str, float] = field(default_factory=dict)  # by column, before `positive_from` makes them labels
    mask: Path | None = None


@dataclass(frozen=True)
class Exams:
    """A data set holds its exams in order of id, whatever the order of its files or rows."""

    path: Path
    rows: list[Exam]
    planes: list[str]
    tasks: list[str]  # every column that can be read as labels
    not_tasks: dict[str, str] = field(default_factory=dict)  # the columns that are no usable label, with the reason
    unclear: str | None = None  # why the user must name the tasks, if so
    problems: list[str] = field(default_factory=list)  # found in the table itself
    mask_names: dict[int, str] | None = None  # by value, where the layout declares them
    derived: str = ""  # what stands in place of the stored images, such as their masks
    covariates: list[str] = field(default_factory=list)  # the tasks that are no findings, and are never suggested
    stratify_by: list[str] | None = None  # the columns that always stratify, where those are not just `tasks`
    patient_column: str | None = None  # the manifest's column that names the patients
    targets: dict[str, Target] = field(default_factory=dict)  # by task; a plain binary one needs no entry
    optional: list[str] = field(default_factory=list)  # the tasks that may be findings, and are trained only if named
    empty_planes: list[str] = field(default_factory=list)  # a manifest's empty columns: planes that every exam lacks
    notes: list[str] = field(default_factory=list)  # what the user should know of how the data was read

    def __post_init__(self) -> None:
        if not self.rows:
            raise_if_any(self.problems or [f"{self.path}: holds no exams"])
        if len(self.rows) > MAX_EXAMS:
            raise UserError(f"{self.path}: holds {len(self.rows):,} exams; the limit is {MAX_EXAMS:,}")
        for exam_id, count in Counter(self.ids).items():
            problem = f"{self.path}: the exam id '{exam_id}' appears more than once"
            if count > 1 and problem not in self.problems:
                self.problems.append(problem)
        self.rows.sort(key=lambda exam: exam.id)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def ids(self) -> list[str]:
        return [exam.id for exam in self.rows]

    @property
    def demo(self) -> bool:
        """Whether these are the generated phantoms, however they were named on the command line."""
        return (self.path / DEMO_MARKER).exists()

    def labels(self, tasks: Sequence[str]) -> np.ndarray:
        """Return (exams, tasks), with NaN where a label is missing."""
        values = [[exam.labels.get(task, np.nan) for task in tasks] for exam in self.rows]
        return np.array(values, dtype=np.float32)

    def target(self, task: str) -> Target:
        return self.targets.get(task, Target())

    def having(self, plane: str) -> np.ndarray:
        """Return whether each exam has this plane."""
        return np.array([plane in exam.images for exam in self.rows])

    def having_any(self, planes: Sequence[str]) -> np.ndarray:
        """Return whether each exam has at least one of these planes."""
        return np.array([any(plane in exam.images for plane in planes) for exam in self.rows])

    def is_soft(self, task: str) -> bool:
        """Tell whether any of a task's labels is a probability between 0 and 1."""
        return any(0 < exam.labels.get(task, 0) < 1 for exam in self.rows)

    def is_plain(self, task: str) -> bool:
        """Tell whether every label of a task is a yes or a no."""
        return self.target(task).kind == "binary" and not self.is_soft(task)

    def strata(self, tasks: Sequence[str] = ()) -> np.ndarray:
        """Return (exams, columns) of what splits are stratified by: labels, and grades as they were given.

        Classes, soft labels and grades of no known scale count only once one of them is among the chosen `tasks`.
        """
        columns = self.tasks if self.stratify_by is None else self.stratify_by
        further = [task for task in tasks if task not in columns and not self.is_plain(task)]
        if further:
            columns = sorted({*columns, *self.findings, *further})
        known = [exam.labels | exam.grades for exam in self.rows]
        return np.array([[values.get(column, np.nan) for column in columns] for values in known], dtype=np.float32)

    @property
    def findings(self) -> list[str]:
        """The tasks that are trained by default."""
        return [task for task in self.suggested if task not in self.optional]

    @property
    def suggested(self) -> list[str]:
        """The tasks that a message may suggest: all but the covariates."""
        return [task for task in self.tasks if task not in self.covariates]

    def chosen_tasks(self, given: Sequence[str] | None) -> Sequence[str]:
        """Return the tasks that were asked for, or else all findings, if it is clear which those are."""
        if given is None and self.unclear:
            if not self.suggested:
                raise UserError(f"{self.path}: no column is a usable label: {self.unclear}")
            example = shlex.quote(f"tasks=[{','.join(self.findings or self.suggested[:1])}]")
            raise UserError(f"{self.path}: {self.unclear}. Mend that, or name the labels to use, as in {example}")
        return given or self.findings

    def labelled(self, tasks: Sequence[str]) -> "Exams":
        """Return the exams that have a label for at least one of these tasks."""
        return replace(self, rows=[exam for exam in self.rows if exam.labels.keys() & set(tasks)])

    def require(self, tasks: Sequence[str] = (), planes: Sequence[str] = ()) -> None:
        """Raise a `UserError` that names each of these tasks and planes that the data lacks."""
        problems = [self._why_lacking(task) for task in tasks if task not in self.tasks]
        for plane in planes:
            if plane in self.empty_planes and plane not in self.planes:
                problems.append(f"has no plane '{plane}': every cell of its column is empty")
            elif plane not in self.planes:
                problems.append(f"has no plane '{plane}'. {suggest(plane, self.planes)}")
        raise_if_any([f"{self.path}: {problem}" for problem in problems])

    def lacking_images(self, planes: Sequence[str]) -> list[str]:
        """Return a problem for each of these planes that an exam lacks, for work that needs them all."""
        return [
            f"{self.path}: the exam '{exam.id}' has no {plane} images"
            for plane in planes
            for exam in self.rows
            if plane not in exam.images
        ]

    def _why_lacking(self, task: str) -> str:
        if task in self.not_tasks:
            return f"'{task}' cannot be a task: {self.not_tasks[task]}"
        if self.suggested:
            return f"has no labels for the task '{task}'. {suggest(task, self.suggested)}"
        return f"has no labels for the task '{task}', or any other"

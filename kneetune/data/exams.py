"""The one table of exams that every reader produces."""

import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np

from kneetune.errors import UserError, raise_if_any, suggest

Split = Literal["train", "tuning", "test"]
Side = Literal["left", "right"]
PLANES = ("axial", "coronal", "sagittal")  # also the axes of a volume, in order
MAX_EXAMS = 200_000
DEMO_MARKER = "KNEETUNE-DEMO.txt"


def parse_side(text: str) -> Side | None:
    word = text.strip().lower()
    return "left" if word in ("l", "lt", "left") else "right" if word in ("r", "rt", "right") else None


@dataclass(frozen=True)
class Grid:
    """How a stack's axes lie in the array that its file stores, and where that array lies in the scanner."""

    axes: tuple[int, ...] = (0, 1, 2)  # the stored axis of each
    flips: tuple[int, ...] = ()  # those that run backwards
    geometry: tuple[tuple[float, ...], ...] | None = None  # origin, spacing and direction, as SimpleITK has them

    def to_stored(self, voxels: np.ndarray) -> np.ndarray:
        """Any further axes stay last."""
        return np.moveaxis(np.flip(voxels, self.flips), (0, 1, 2), self.axes)

    def to_stack(self, stored: np.ndarray) -> np.ndarray:
        return np.flip(stored.transpose(self.axes), self.flips)


@dataclass(frozen=True)
class Stack:
    """One plane of one exam, as stored."""

    voxels: np.ndarray  # (slices, rows, columns)
    spacing: tuple[float, ...] | None = None  # millimetres along those axes, where the format says
    orientation: str | None = None  # the plane that the slices lie in, where the format says
    side: Side | None = None  # a right knee has been mirrored
    corners: np.ndarray | None = None  # where four corner voxels lie in the scanner, to match a mask by
    patient_id: str | None = field(default=None, repr=False)  # from a DICOM header; never written or shown
    grid: Grid = field(default_factory=Grid)
    values: list[int] | None = None  # for a mask: the labels that it holds
    uncropped: np.ndarray | None = None  # the whole image, where `voxels` is a region of it

    @property
    def pixel_size(self) -> np.ndarray:
        """Between rows and between columns; square where the format does not say."""
        return np.array(self.spacing[1:] if self.spacing else (1, 1))


@dataclass(frozen=True)
class Source:
    """Where a stack comes from: a name for messages, and how to load it."""

    name: str
    load: Callable[[], Stack]
    stamp: Callable[[], object] | None = None  # a quick JSON value that changes whenever the stack may have


@dataclass(frozen=True)
class Exam:
    id: str
    images: dict[str, Source]  # by plane
    labels: dict[str, float] = field(default_factory=dict)  # 0 or 1 by task; missing labels are absent
    patient: str | None = None
    split: Split | None = None  # as the data declares it
    grades: dict[str, float] = field(default_factory=dict)  # by column, before `positive_from` makes them labels
    mask: Path | None = None


@dataclass(frozen=True)
class Exams:
    """A data set, in order of id whatever the order of its files or rows."""

    path: Path
    rows: list[Exam]
    planes: list[str]
    tasks: list[str]  # every column of 0s and 1s
    # Columns that are no usable label, with the reason; and why, if so, `tasks=` is needed.
    not_tasks: dict[str, str] = field(default_factory=dict)
    unclear: str | None = None
    problems: list[str] = field(default_factory=list)  # found in the table itself
    mask_names: dict[int, str] | None = None  # by value, where the layout declares them
    derived: str = ""  # what stands in place of the stored images, such as their masks
    stratify_by: list[str] | None = None  # the columns of labels and grades, where those are not just `tasks`

    def __post_init__(self) -> None:
        if not self.rows:
            raise_if_any(self.problems or [f"{self.path}: holds no exams"])
        if len(self.rows) > MAX_EXAMS:
            raise UserError(f"{self.path}: holds {len(self.rows):,} exams; the limit is {MAX_EXAMS:,}")
        repeated = [id for id, count in Counter(self.ids).items() if count > 1]
        self.problems.extend(f"{self.path}: the exam id '{id}' appears more than once" for id in repeated)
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
        """(exams, tasks), NaN where a label is missing."""
        values = [[exam.labels.get(task, np.nan) for task in tasks] for exam in self.rows]
        return np.array(values, dtype=np.float32)

    def strata(self) -> np.ndarray:
        """(exams, columns). It depends neither on the chosen tasks nor on how grades are made binary."""
        columns = self.tasks if self.stratify_by is None else self.stratify_by
        known = [exam.labels | exam.grades for exam in self.rows]
        return np.array([[values.get(column, np.nan) for column in columns] for values in known], dtype=np.float32)

    def chosen_tasks(self, given: Sequence[str] | None) -> Sequence[str]:
        """The tasks that were asked for, or else all, if it is clear which those are."""
        if given is None and self.unclear and not self.tasks:
            raise UserError(f"{self.path}: no column is a usable label: {self.unclear}")
        if given is None and self.unclear:
            example = shlex.quote(f"tasks=[{self.tasks[0]}]")
            raise UserError(f"{self.path}: {self.unclear}. Mend that, or name the labels to use, as in {example}")
        return given or self.tasks

    def labelled(self, tasks: Sequence[str]) -> "Exams":
        """The exams that have a label for at least one of these tasks."""
        return replace(self, rows=[exam for exam in self.rows if exam.labels.keys() & set(tasks)])

    def require(self, tasks: Sequence[str] = (), planes: Sequence[str] = ()) -> None:
        problems = [
            f"{self.path}: '{task}' cannot be a task: {self.not_tasks[task]}"
            if task in self.not_tasks
            else f"{self.path}: has no labels for the task '{task}'. {suggest(task, self.tasks)}"
            if self.tasks
            else f"{self.path}: has no labels for the task '{task}', or any other"
            for task in tasks
            if task not in self.tasks
        ]
        problems += [
            f"{self.path}: has no plane '{plane}'. {suggest(plane, self.planes)}"
            for plane in planes
            if plane not in self.planes
        ]
        raise_if_any(problems)

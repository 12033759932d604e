"""An export that is ready to predict. Each kind of task fills in how."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import ClassVar

import numpy as np
from safetensors import SafetensorError

from kneetune.data.exams import Exam, Exams
from kneetune.data.formats.arrays import array_source
from kneetune.data.survey import Survey, survey
from kneetune.errors import UserError, listing
from kneetune.export.format import MemberFile
from kneetune.export.read import Export
from kneetune.kinds.scores import Scores
from kneetune.outputs import OutputFolder


class UnfamiliarExams(UserWarning):
    """Some exams differ from those that the model was trained on."""


@dataclass(frozen=True)
class Destination:
    """The files that `predict` writes."""

    folder: Path
    names: list[str]
    unfamiliar: str  # the name of the list of exams that are unlike the training exams


class ExportedModel(Export, ABC):
    """What `predict` and `evaluate` ask of a model of any kind."""

    evaluation_table: ClassVar[str]  # the name of the file in which `evaluate` has a row for each exam

    @abstractmethod
    def examine(self, exams: Exams) -> tuple[Exams, Survey]:
        """Check that it can predict for these exams. Return them as its networks see them, with their survey."""

    @abstractmethod
    def destination(self, out: Path, exams: Exams) -> Destination:
        """Return the files that `out=` stands for."""

    @abstractmethod
    def write_predictions(self, exams: Exams, outputs: OutputFolder, destination: Destination) -> str:
        """Predict for examined exams, and return a sentence that says what was written."""

    @abstractmethod
    def read_labelled(self, data: str, positive_from: Mapping[str, float]) -> Exams:
        """Read the exams at `data` that have something to score against."""

    @abstractmethod
    def evaluate(self, exams: Exams, groups: np.ndarray, outputs: OutputFolder) -> dict[str, Scores]:
        """Score each task on examined exams, and write `evaluation_table`. `groups` numbers their patients."""

    @abstractmethod
    def fingerprint(self, exams: Exams, found: Survey) -> str:
        """Return the fingerprint that a run on these very exams would have."""

    def load_member[Loaded](self, member: MemberFile, loader: Callable[[Path], Loaded]) -> Loaded:
        """Call `loader` with a member's verified weights file."""
        file = self.verified(member.weights)
        try:
            return loader(file)
        except (RuntimeError, ValueError, SafetensorError) as error:
            raise UserError(f"{file}: does not fit the network that its YAML describes") from error

    def survey(self, exams: Exams) -> Survey:
        """Check the exams' images and sides. Without its side, a right knee would be read as a left one."""
        found = survey(exams, self.planes)
        mirrored = [plane for plane, known in self.trained_on.items() if known.orientations]
        if not all(self.trained_on[plane].needs_side for plane in mirrored):  # it has learnt from knees of unknown side
            mirrored = []
        sideless = [
            exam.id
            for row, exam in enumerate(exams.rows)
            if any(found[plane][row].orientation and not found[plane][row].side for plane in mirrored)
        ]
        if sideless:
            raise UserError(
                f"{exams.path}: this model mirrors right knees, and these exams do not say which knee they are. "
                f"Give a manifest with a 'side' column of left and right.{listing(sideless)}"
            )
        return found

    def unfamiliar(self, exams: Exams, found: Survey) -> list[str]:
        """Return a line for each way in which an exam differs from the training exams."""
        return [
            f"{exam_id}, {plane}: {difference}"
            for row, exam_id in enumerate(exams.ids)
            for plane, geometry in self.trained_on.items()
            for difference in geometry.differences(found[plane][row])
        ]

    def examine_and_warn(self, exams: Exams) -> Exams:
        """Examine exams for a call from Python, which hears of unfamiliar ones by a warning."""
        exams, found = self.examine(exams)
        unfamiliar = self.unfamiliar(exams, found)
        if unfamiliar:
            warnings.warn(f"unlike the training exams:{listing(unfamiliar)}", UnfamiliarExams, stacklevel=3)
        return exams

    def one_exam(self, planes: Mapping[str, np.ndarray | None]) -> Exams:
        """Make a data set of the one exam that `predict_exam` is given."""
        if not isinstance(planes, Mapping):
            raise UserError(f"predict_exam takes a dict of arrays by plane, with the keys {self.planes}")
        own_names = {plane.lower(): plane for plane in self.planes}
        names = [own_names.get(str(plane).lower(), plane) for plane in planes]
        if len(set(names)) < len(names):
            raise UserError(f"predict_exam was given a plane twice, among {list(planes)}")
        planes = dict(zip(names, planes.values(), strict=True))
        given = {plane: stack for plane, stack in planes.items() if stack is not None}
        if not given:
            raise UserError(f"predict_exam needs an array for at least one of {self.planes}")
        if any(isinstance(stack, str | Path) for stack in given.values()):
            raise UserError("predict_exam takes arrays, not paths; `predict` reads the files that a manifest lists")
        images = {plane: array_source(plane, partial(np.asarray, stack), None) for plane, stack in given.items()}
        lacking = [plane for plane in planes if plane not in given]
        return Exams(Path("the exam"), [Exam("exam", images)], list(images), [], empty_planes=lacking)


def open_model(path: str | Path) -> ExportedModel:
    """Open an export as the model of its kind."""
    return Export(path).family.model(path)

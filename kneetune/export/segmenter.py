"""Predict masks with an exported segmenter. It needs no Ray."""

from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from kneetune.data.exams import Exam, Exams, Stack
from kneetune.data.preprocess import prepare
from kneetune.data.readers import read_exams
from kneetune.data.survey import Survey
from kneetune.errors import UserError, raise_if_any
from kneetune.export.read import Export, one_exam, warn_of
from kneetune.files import digest
from kneetune.trainables.tasks.segmentation.inference import Segmenter, fuse, label_values


class SegmentationModel(Export):
    """One U-Net, or several planes' of one volume with their probabilities averaged."""

    def __init__(self, path: str | Path) -> None:
        super().__init__(path)
        if not (self.first.trial.segments and self.first.labels):
            raise UserError(f"{self.path}: is not a segmenter's export")
        self.labels: dict[str, int] = self.first.labels  # values by name
        self.digest = digest(
            sorted((n.weights.sha256, n.trial.model_dump(exclude_defaults=True)) for n in self.networks.values())
        )

    def predict(self, data: str | Path) -> Iterator[tuple[str, np.ndarray]]:
        """Each exam's id and mask, one at a time. A mask has the axes that its image is stored in."""
        exams = read_exams(data, labels=False)
        warn_of(self.unfamiliar(exams, self.examine(exams)))
        return ((exam.id, self.segment(exam)[0]) for exam in exams.rows)

    def predict_exam(self, planes: Mapping[str, np.ndarray]) -> np.ndarray:
        """The mask of one plane's (slices, rows, columns), given as `{plane: array}`."""
        exams = one_exam(planes, self.planes)
        warn_of(self.unfamiliar(exams, self.examine(exams)))
        return self.segment(exams.rows[0])[0]

    def examine(self, exams: Exams) -> Survey:
        found = self.survey(exams)
        raise_if_any(
            [
                f"{exams.path}: the exam '{exam.id}' has its planes in separate images, and this model fuses those of "
                f"one volume. Give a 'volume' column, or predict with one plane's {next(iter(self.networks))}"
                for exam in exams.rows
                if len({exam.images[plane].name for plane in self.planes}) > 1
            ]
        )
        return found

    def segment(self, exam: Exam) -> tuple[np.ndarray, Stack]:
        """Label values in the image's stored axes, and a stack of that image, whose `grid` says where they lie."""
        stacks = {plane: exam.images[plane].load() for plane in self.planes}
        planes = ((segmenter, stacks[plane]) for plane, segmenter in self._segmenters.items())
        classes = fuse(segmenter(prepare(stack, segmenter.settings), stack) for segmenter, stack in planes)
        return label_values(classes, list(self.labels.values())), stacks[self.planes[0]]

    @cached_property
    def _segmenters(self) -> dict[str, Segmenter]:
        networks = sorted(self.networks.values(), key=lambda network: network.cell.plane)
        return {n.cell.plane: self.load(n, partial(Segmenter, n.trial, len(self.labels))) for n in networks}

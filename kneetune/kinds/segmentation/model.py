"""Predict masks with an exported segmenter. It needs no Ray."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from urllib.parse import quote

import numpy as np

from kneetune.data.exams import Exam, Exams, Stack
from kneetune.data.formats import scans
from kneetune.data.mask_reader import Masks
from kneetune.data.preprocess import prepare
from kneetune.data.readers import read_exams
from kneetune.data.survey import Survey, fingerprint, survey
from kneetune.errors import UserError, raise_if_any
from kneetune.export.model import Destination, ExportedModel
from kneetune.kinds.scores import Scores
from kneetune.kinds.segmentation import MASK_TASK, Segmentation
from kneetune.kinds.segmentation.bootstrap import MaskBootstrap
from kneetune.outputs import OutputFolder, csv_text, yaml_text
from kneetune.search.selection.uncertainty import resample
from kneetune.trainables.tasks.segmentation.inference import Segmenter, fuse, label_values
from kneetune.trainables.tasks.segmentation.metrics import compare, output_names
from kneetune.trainables.tasks.segmentation.targets import to_classes

LEGEND = "masks.yaml"  # says what the values in a folder of masks mean


class SegmentationModel(ExportedModel):
    """One exported U-Net, or several of one volume with their probabilities averaged.

    model = kneetune.load("runs/unet/export")
    for exam_id, mask in model.predict("new_exams.csv"):
        femur = mask == model.labels["femur"]
    """

    evaluation_table = "exams.csv"

    def __init__(self, path: str | Path) -> None:
        super().__init__(path)
        if not (isinstance(self.family, Segmentation) and self.first.labels):
            raise UserError(f"{self.path}: is not a segmenter's export")
        self.labels: dict[str, int] = self.first.labels  # values by name

    def predict(self, data: str | Path) -> Iterator[tuple[str, np.ndarray]]:
        """Yield each exam's id and mask, one at a time. A mask has the axes that its image is stored in."""
        exams = self.examine_and_warn(read_exams(data, labels=False))
        return ((exam.id, self.segment(exam)[0]) for exam in exams.rows)

    def predict_exam(self, planes: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return the mask of one plane's (slices, rows, columns), which is given as `{plane: array}`."""
        (exam,) = self.examine_and_warn(self.one_exam(planes)).rows
        return self.segment(exam)[0]

    def segment(self, exam: Exam) -> tuple[np.ndarray, Stack]:
        """Return label values in the image's stored axes, and a stack of that image, whose `grid` places them."""
        stacks = {plane: exam.images[plane].load() for plane in self.planes}
        probabilities = (
            segmenter(prepare(stacks[plane], segmenter.settings), stacks[plane])
            for plane, segmenter in self._segmenters
        )
        return label_values(fuse(probabilities), list(self.labels.values())), stacks[self.planes[0]]

    def examine(self, exams: Exams) -> tuple[Exams, Survey]:
        found = self.survey(exams)
        raise_if_any(exams.lacking_images(self.planes))
        apart = [exam.id for exam in exams.rows if len({exam.images[plane].name for plane in self.planes}) > 1]
        raise_if_any(
            [
                f"{exams.path}: the exam '{exam_id}' has its planes in separate images, and this model fuses those of "
                f"one volume. Give a 'volume' column, or predict with one plane's {next(iter(self.members))}"
                for exam_id in apart
            ]
        )
        return exams, found

    def destination(self, out: Path, exams: Exams) -> Destination:
        if out.is_file() or out.name.lower().endswith((".csv", *scans.SUFFIXES)):
            raise UserError(f"out: a segmenter writes a mask for each exam, so {out} should be a folder")
        return Destination(out, [LEGEND, *map(_mask_name, exams.rows)], "masks.unfamiliar.txt")

    def write_predictions(self, exams: Exams, outputs: OutputFolder, destination: Destination) -> str:
        for exam in exams.rows:
            mask, image = self.segment(exam)
            with outputs.writing(_mask_name(exam)) as draft:
                scans.write(draft, mask, image.grid)
        legend = {"version": 2, "demo": self.demo, "labels": self.labels, "files": list(map(_mask_name, exams.rows))}
        outputs.write(LEGEND, yaml_text(legend, "Masks predicted by kneetune."))
        return f"Wrote the masks of {len(exams)} exams to {outputs.path}"

    def read_labelled(self, data: str, positive_from: Mapping[str, float]) -> Exams:
        exams = read_exams(data)
        masked = [exam for exam in exams.rows if exam.mask]
        if not masked:
            raise UserError(f"{exams.path}: has no masks to score against; a manifest takes a 'mask' column")
        return replace(exams, rows=masked)

    def evaluate(self, exams: Exams, groups: np.ndarray, outputs: OutputFolder) -> dict[str, Scores]:
        values, plane = list(self.labels.values()), self.planes[0]
        masks = Masks(exams, [plane], self.first.procedure.mask_axes, values)
        survey(masks.as_exams(), [plane])  # every mask is checked before any exam is segmented
        figures, rows = [], []
        for exam in exams.rows:
            mask, image = self.segment(exam)
            predicted = to_classes(image.grid.to_stack(mask), values)
            truth = to_classes(masks.load(exam, plane, image), values)
            figures.append(compare(predicted, truth, len(values), image.spacing))
            rows.append([exam.id, *(None if np.isnan(value) else value for value in figures[-1].ravel())])
        outputs.write(self.evaluation_table, csv_text(["id", *output_names(list(self.labels))], rows))
        return {MASK_TASK: MaskBootstrap(list(self.labels), resample(groups)).scores(np.array(figures))}

    def fingerprint(self, exams: Exams, found: Survey) -> str:
        procedure = self.first.procedure
        masks = Masks(exams, self.planes, procedure.mask_axes, procedure.mask_values).as_exams()
        return fingerprint(exams, [], with_masks(found, survey(masks, self.planes)))

    @cached_property
    def _segmenters(self) -> list[tuple[str, Segmenter]]:
        """Each member's plane and networks, in the order in which a run fuses them."""
        members = sorted(self.members.values(), key=lambda member: member.cell.plane)
        return [
            (member.cell.plane, self.load_member(member, partial(Segmenter, member.trial, len(self.labels))))
            for member in members
        ]


def with_masks(images: Survey, masks: Survey) -> Survey:
    """Join the surveys of images and of their masks into the one that a fingerprint is taken from."""
    return images | {f"{plane} mask": stacks for plane, stacks in masks.items()}


def _mask_name(exam: Exam) -> str:
    return quote(exam.id, safe=" @+=,()") + ".nii.gz"

"""`kneetune predict` and `kneetune evaluate` with a segmenter."""

from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

import numpy as np
import yaml

from kneetune.data.exams import Exam, Exams, Stack
from kneetune.data.formats import scans
from kneetune.data.masks import Masks
from kneetune.data.survey import survey
from kneetune.errors import UserError
from kneetune.export.segmenter import SegmentationModel
from kneetune.files import replacing
from kneetune.outputs import write_csv, write_yaml
from kneetune.report.console import say
from kneetune.search.selection.masks import MaskBootstrap, MaskScores
from kneetune.search.selection.uncertainty import RESAMPLES, resample
from kneetune.trainables.tasks.segmentation.metrics import compare, output_names
from kneetune.trainables.tasks.segmentation.targets import to_classes

MARKER = "masks.yaml"


def write_masks(model: SegmentationModel, exams: Exams, out: Path) -> None:
    """`<id>.nii.gz` for each exam. Only masks that this command wrote are ever replaced."""
    if out.is_file() or out.suffix.lower() == ".csv" or out.name.lower().endswith(scans.SUFFIXES):
        raise UserError(f"out: a segmenter writes a mask for each exam, so {out} should be a folder")
    names = {exam.id: quote(exam.id, safe=" @+=,()") + ".nii.gz" for exam in exams.rows}
    ours = set(yaml.safe_load((out / MARKER).read_bytes())["files"]) if (out / MARKER).is_file() else set()
    for name in names.values():
        if (out / name).exists() and name not in ours:
            raise UserError(f"out: {out} already holds {name}, which this command did not write; choose another")
    listed = {"version": 1, "demo": model.demo, "labels": model.labels, "files": sorted(ours | set(names.values()))}
    write_yaml(out / MARKER, listed, "Masks predicted by kneetune.")
    for exam, mask, image in _segmented(model, exams):
        with replacing(out / names[exam.id]) as draft:
            scans.write(draft, mask, image.grid)
    say(f"Wrote the masks of {len(exams)} exams to {out}")


def score_masks(model: SegmentationModel, exams: Exams, groups: np.ndarray, table: Path) -> MaskScores:
    """Writes each exam's figures to `table`."""
    values, plane = list(model.labels.values()), model.planes[0]
    masks = Masks(exams, [plane], model.first.procedure.mask_axes, values)
    survey(masks.as_exams(), [plane])  # every mask is checked before any exam is segmented
    figures = []
    for exam, mask, image in _segmented(model, exams):
        predicted, truth = (
            to_classes(one, values) for one in (image.grid.to_stack(mask), masks.load(exam, plane, image))
        )
        figures.append(compare(predicted, truth, len(values), image.spacing))
    rows = ([None if np.isnan(value) else value for value in one.ravel()] for one in figures)
    header = ["id", *output_names(list(model.labels))]
    write_csv(table, header, ([id, *row] for id, row in zip(exams.ids, rows, strict=True)))
    return MaskBootstrap(list(model.labels), resample(groups, RESAMPLES)).scores(np.array(figures))


def _segmented(model: SegmentationModel, exams: Exams) -> Iterator[tuple[Exam, np.ndarray, Stack]]:
    return ((exam, *model.segment(exam)) for exam in exams.rows)

"""Exams in a report: a segmenter's masks, or a classifier's worst mistakes. Patients appear only on request."""

import base64
import io
from pathlib import Path

import numpy as np
from PIL import Image

from kneetune.data.exams import Exam
from kneetune.data.framing import Framing
from kneetune.data.masks import Masks
from kneetune.data.preprocess import prepare
from kneetune.data.readers import read_exams
from kneetune.errors import UserError
from kneetune.export.segmenter import SegmentationModel
from kneetune.report.contact_sheet import overlay
from kneetune.report.model_figures import ensemble_of
from kneetune.report.page import Picture
from kneetune.search.selection.pool import Pool
from kneetune.search.selection.schema import Summary

EXAMS, SIZE = 4, 256


def patient_images(pool: Pool, summary: Summary, export: Path, data: str) -> list[Picture]:
    exams, split = read_exams(data, labels=False), "test" if len(pool.split("test")) else "tuning"
    by_id, ids = {exam.id: exam for exam in exams.rows}, pool.split(split).index
    if missing := [id for id in ids if id not in by_id]:
        raise UserError(f"data: {exams.path} is not this run's data; it has no exam '{missing[0]}'")
    try:
        if pool.mask_labels:
            model = SegmentationModel(export)
            masks = Masks(exams, model.planes, pool.procedure.mask_axes, None)
            return [picture for id in ids[:EXAMS] for picture in _segmented(by_id[id], model, masks)]
        pictures = []
        for task, found in summary.tasks.items():
            labels, ensemble = pool.labels(split, [task])[:, 0], ensemble_of(pool, task, found)
            known, values, plane = (
                ~np.isnan(labels),
                ensemble.probabilities(split),
                ensemble.members[0].record.cell.planes[0],
            )
            for row in np.argsort(-np.abs(values - labels[known]))[:EXAMS]:
                id = ids[known][row]
                pixels = prepare(by_id[id].images[plane].load(), Framing(image_size=SIZE))
                caption = f"{id}, {plane}: {task} is {labels[known][row]:.0f}, predicted {values[row]:.2f}"
                pictures.append(_picture(caption, pixels[len(pixels) // 2]))
        return pictures
    except (KeyError, ValueError) as error:
        raise UserError(f"data: {exams.path} is not this run's data ({error}); `kneetune check` says more") from error


def _segmented(exam: Exam, model: SegmentationModel, masks: Masks) -> list[Picture]:
    stored, image = model.segment(exam)
    shown = {"predicted": image.grid.to_stack(stored)}
    if exam.mask:
        shown = {"given": masks.load(exam, model.planes[0], image), **shown}
    index = int((next(iter(shown.values())) > 0).sum(axis=(1, 2)).argmax())
    pixels = prepare(image, Framing(image_size=SIZE))[index]
    return [_picture(f"{exam.id}: {name}", overlay(pixels, mask[index], image)) for name, mask in shown.items()]


def _picture(caption: str, pixels: np.ndarray) -> Picture:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return Picture(caption, f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}")

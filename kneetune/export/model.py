"""Predict with an exported classifier. It needs no Ray."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from kneetune.data.exams import Exams
from kneetune.data.masks import Masks
from kneetune.data.readers import read_exams
from kneetune.data.survey import Survey, require_spacing
from kneetune.errors import UserError
from kneetune.export.format import REGION, Joiner
from kneetune.export.read import Export, one_exam, warn_of
from kneetune.export.region import crop_to_region
from kneetune.export.segmenter import SegmentationModel
from kneetune.search.selection.regression import Regression
from kneetune.trainables.tasks.binary.predictor import Predictor


@dataclass(frozen=True)
class Prediction:
    probabilities: pd.DataFrame  # indexed by exam id, a column per task
    unfamiliar: list[str]


def load(path: str | Path) -> "Model | SegmentationModel":
    """Open an export folder, its `ensemble.yaml`, or one network's YAML."""
    return SegmentationModel(path) if Export(path).first.trial.segments else Model(path)


class Model(Export):
    """An exported ensemble of classifiers, or one of them."""

    def __init__(self, path: str | Path) -> None:
        super().__init__(path)
        if self.first.trial.segments:
            raise UserError(f"{self.path}: is a segmenter; open it with kneetune.load")
        self.thresholds: dict[str, float] = {task: outcome.threshold or 0.0 for task, outcome in self.outcomes.items()}
        self.tasks: list[str] = list(self.outcomes)
        self.positive_from = {
            task: grade
            for network in self.networks.values()
            for task, grade in network.procedure.positive_from.items()
            if task in self.tasks
        }
        self.roi = self.first.procedure.roi
        self.segmenter = SegmentationModel(self.folder / REGION) if self.roi.segmenter else None
        if self.segmenter and self.segmenter.digest != self.roi.segmenter:
            raise UserError(f"{self.folder / REGION}: is not the segmenter that was exported; copy the export again")
        self._predictors: dict[str, Predictor] = {}

    def predict(self, data: str | Path) -> pd.DataFrame:
        """Probabilities for every exam at `data`: a row per id, a column per task."""
        prediction = self.run(*self.examine(read_exams(data, labels=False)))
        warn_of(prediction.unfamiliar)
        return prediction.probabilities

    def predict_exam(self, planes: Mapping[str, np.ndarray]) -> dict[str, float]:
        """Probabilities by task for one exam, given each plane as (slices, rows, columns)."""
        prediction = self.run(*self.examine(one_exam(planes, self.planes)))
        warn_of(prediction.unfamiliar)
        return prediction.probabilities.iloc[0].to_dict()

    def examine(self, exams: Exams) -> tuple[Exams, Survey]:
        """The exams as the networks see them, checked."""
        if self.roi.labels:
            masks = Masks(exams, self.planes, self.first.procedure.mask_axes, self.first.procedure.mask_values)
            exams = crop_to_region(exams, self.planes, self.roi, self.segmenter, masks)
        found = self.survey(exams)
        require_spacing(exams, found, [p for n in self.networks.values() if n.trial.crop_mm for p in n.cell.planes])
        return exams, found

    def run(self, exams: Exams, found: Survey) -> Prediction:
        for name, network in self.networks.items():
            if name not in self._predictors:
                self._predictors[name] = self.load(network, partial(Predictor, network.cell, network.trial))
        outputs: dict[tuple[str, str], np.ndarray] = {}  # (exams,) by network and task
        for name, network in self.networks.items():
            mean = self._predictors[name](exams.rows).mean(axis=0)
            outputs |= {(name, task): mean[:, column] for column, task in enumerate(network.cell.tasks)}
        columns = {task: values for (_, task), values in outputs.items()}
        for task, joiner in self.ensemble.tasks.items() if self.ensemble else ():
            if not isinstance(joiner, Joiner):
                raise UserError(f"{self.path}: tasks.{task} needs a scale and an intercept")
            weights = np.array([[item.weight for item in joiner.inputs]])
            inputs = np.stack([outputs[item.model, task] for item in joiner.inputs], axis=-1)
            columns[task] = Regression(weights, np.array([joiner.intercept]), joiner.scale)(inputs[:, None])[:, 0]
        table = pd.DataFrame({task: columns[task] for task in self.tasks}, index=pd.Index(exams.ids, name="id"))
        return Prediction(table, self.unfamiliar(exams, found))

"""Predict with an exported classifier. It needs no Ray."""

from collections.abc import Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kneetune.data.exams import Exams
from kneetune.data.mask_reader import Masks
from kneetune.data.readers import read_exams
from kneetune.data.survey import Survey, fingerprint, require_spacing
from kneetune.errors import DamagedFile, UserError
from kneetune.export.format import REGION, Joining
from kneetune.export.model import Destination, ExportedModel
from kneetune.export.read import REMEDY
from kneetune.kinds.classification import Classification
from kneetune.kinds.classification.bootstrap import Bootstrap, Calls
from kneetune.kinds.scores import Scores
from kneetune.kinds.segmentation.model import SegmentationModel
from kneetune.kinds.segmentation.region import crop_to_region
from kneetune.outputs import OutputFolder, csv_text
from kneetune.search.selection.regression import Regression
from kneetune.trainables.tasks.classification.predictor import Predictor

PREDICTIONS = "predictions.csv"


class Model(ExportedModel):
    """An exported ensemble of classifiers, or one member of it.

    model = kneetune.load("runs/knee/export")
    torn = model.predict("new_exams.csv")["acl"] >= model.thresholds["acl"]
    """

    evaluation_table = PREDICTIONS

    def __init__(self, path: str | Path) -> None:
        super().__init__(path)
        if not isinstance(self.family, Classification):
            raise UserError(f"{self.path}: is a {self.family.noun}; open it with kneetune.load")
        self.tasks: list[str] = list(self.outcomes)
        self.thresholds: dict[str, Any] = {task: outcome.threshold for task, outcome in self.outcomes.items()}
        self._roi = self.first.procedure.roi
        self._segmenter = SegmentationModel(self.folder / REGION) if self._roi.segmenter else None
        if self._segmenter and self._segmenter.id != self._roi.segmenter:
            raise DamagedFile(self.folder / REGION, f"it is not the segmenter that was exported, so {REMEDY}")

    def predict(self, data: str | Path) -> pd.DataFrame:
        """Return probabilities for every exam at `data`: a row for each id, and a column for each task."""
        return self._probabilities(self.examine_and_warn(read_exams(data, labels=False)))

    def predict_exam(self, planes: Mapping[str, np.ndarray]) -> dict[str, float]:
        """Return one exam's probabilities by task, given each plane as (slices, rows, columns)."""
        return self._probabilities(self.examine_and_warn(self.one_exam(planes))).iloc[0].to_dict()

    def examine(self, exams: Exams) -> tuple[Exams, Survey]:
        if self._roi.labels:
            procedure = self.first.procedure
            masks = Masks(exams, self.planes, procedure.mask_axes, procedure.mask_values)
            exams = crop_to_region(exams, self.planes, self._roi, self._segmenter, masks)
        found = self.survey(exams)
        for member in self.members.values():
            if member.trial.crop_mm:
                require_spacing(exams, found, member.cell.planes)
        return exams, found

    def destination(self, out: Path, exams: Exams) -> Destination:
        file = out if out.suffix.lower() == ".csv" else out / PREDICTIONS
        return Destination(file.parent, [file.name], f"{file.stem}.unfamiliar.txt")

    def write_predictions(self, exams: Exams, outputs: OutputFolder, destination: Destination) -> str:
        (name,) = destination.names
        outputs.write(name, _as_csv(self._probabilities(exams)))
        return f"Wrote the probabilities of {len(exams)} exams to {outputs.path / name}"

    def read_labelled(self, data: str, positive_from: Mapping[str, float]) -> Exams:
        exams = read_exams(data, positive_from=self.positive_from | dict(positive_from))
        named = [task for task in self.tasks if task in exams.tasks or task in exams.not_tasks]
        exams.require([*(named or self.tasks), *positive_from])
        return exams.labelled(named)

    def evaluate(self, exams: Exams, groups: np.ndarray, outputs: OutputFolder) -> dict[str, Scores]:
        labels = {task: exams.labels([task])[:, 0] for task in self._labelled_tasks(exams)}
        for task, column in labels.items():
            if not (0 in column and 1 in column):
                raise UserError(f"{exams.path}: '{task}' needs both positive and negative exams to be scored")
        probabilities = self._probabilities(exams)
        outputs.write(self.evaluation_table, _as_csv(probabilities))
        scores: dict[str, Scores] = {}
        for task, column in labels.items():
            known = ~np.isnan(column)
            calls = Calls(probabilities[task].to_numpy()[known], self.thresholds[task])
            scores[task] = Bootstrap.of(column[known], groups[known]).scores(calls)
        return scores

    def fingerprint(self, exams: Exams, found: Survey) -> str:
        return fingerprint(exams, self._labelled_tasks(exams), found)

    def _labelled_tasks(self, exams: Exams) -> list[str]:
        return [task for task in self.tasks if task in exams.tasks]

    @cached_property
    def _predictors(self) -> dict[str, Predictor]:
        return {
            name: self.load_member(member, partial(Predictor, member.cell, member.trial))
            for name, member in self.members.items()
        }

    def _probabilities(self, exams: Exams) -> pd.DataFrame:
        by_member = {}  # each a table with a column for each of the member's tasks
        for name, predictor in self._predictors.items():
            mean_of_replicas = predictor(exams.rows).mean(axis=0)
            by_member[name] = pd.DataFrame(mean_of_replicas, columns=list(self.members[name].cell.tasks))
        if self.ensemble:
            columns = {task: self._join(task, joining, by_member) for task, joining in self.ensemble.tasks.items()}
        else:
            columns = {task: by_member[self.path.name][task].to_numpy() for task in self.tasks}
        return pd.DataFrame(columns, index=pd.Index(exams.ids, name="id"))

    def _join(self, task: str, joining: Joining, by_member: Mapping[str, pd.DataFrame]) -> np.ndarray:
        if joining.scale is None or joining.intercept is None:
            raise UserError(f"{self.path}: tasks.{task} needs a scale and an intercept")
        weights = np.array([[item.weight for item in joining.inputs]])
        inputs = np.stack([by_member[item.model][task] for item in joining.inputs], axis=-1)
        regression = Regression(weights, np.array([joining.intercept]), joining.scale)
        return regression(inputs[:, None])[:, 0]


def _as_csv(probabilities: pd.DataFrame) -> str:
    return csv_text(["id", *probabilities.columns], probabilities.itertuples())

"""Load an export and predict with it. It needs no Ray, and runs no code from the export."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from safetensors import SafetensorError

from search.config.parse import MAX_YAML_BYTES, validate
from search.export.format import ENSEMBLE, VERSION, EnsembleFile, ModelFile, Preprocessing
from search.selection.regression import Regression
from trainables.data.exams import Exam, Exams
from trainables.data.formats.arrays import array_source
from trainables.data.readers import read_exams
from trainables.data.survey import Survey, require_spacing, survey
from trainables.errors import UserError, listing
from trainables.files import file_digest, read_text
from trainables.predictor import Predictor


class UnfamiliarExams(UserWarning):
    """Some exams differ from those that the model was trained on."""


@dataclass(frozen=True)
class Prediction:
    probabilities: pd.DataFrame  # indexed by exam id, a column per task
    unfamiliar: list[str]  # a line for each way in which an exam differs from the training exams


class Model:
    """An exported ensemble, or one network of it."""

    def __init__(self, path: str | Path) -> None:
        path = Path(path).expanduser()
        if path.is_dir():
            path = path / "export" / ENSEMBLE if (path / "export").is_dir() else path / ENSEMBLE
        self._folder = path.parent
        top = _read(path)
        self.demo = top.demo
        self._ensemble = top if isinstance(top, EnsembleFile) else None
        self.networks: dict[str, ModelFile] = {path.name: top} if isinstance(top, ModelFile) else {}
        for task, joiner in self._ensemble.tasks.items() if self._ensemble else ():
            for item in joiner.inputs:
                network = _read(self._folder / item.model)
                if not isinstance(network, ModelFile) or task not in network.cell.tasks:
                    raise UserError(f"{path}: {item.model} is not a network for '{task}'")
                self.networks[item.model] = network
        scores = top.scores if isinstance(top, ModelFile) else {t: j.scores for t, j in top.tasks.items()}
        self.thresholds: dict[str, float] = {task: outcome.threshold for task, outcome in scores.items()}
        self.tasks: list[str] = list(scores)
        self.planes: list[str] = sorted({p for network in self.networks.values() for p in network.cell.planes})
        self.positive_from = {
            task: grade
            for network in self.networks.values()
            for task, grade in network.procedure.positive_from.items()
            if task in self.tasks
        }
        self._predictors: dict[str, Predictor] = {}

    def predict(self, data: str | Path) -> pd.DataFrame:
        """Probabilities for every exam at `data`: a row per id, a column per task."""
        return self._warn(self.run(read_exams(data, labels=False)))

    def predict_exam(self, planes: Mapping[str, np.ndarray]) -> dict[str, float]:
        """Probabilities by task for one exam, given each plane as (slices, rows, columns)."""
        if not isinstance(planes, Mapping):
            raise UserError(f"predict_exam takes a dict of arrays by plane, with the keys {self.planes}")
        images = {plane: array_source(plane, partial(np.asarray, stack), None) for plane, stack in planes.items()}
        exams = Exams(Path("the exam"), [Exam("exam", images)], list(images), [])
        return self._warn(self.run(exams)).iloc[0].to_dict()

    def run(self, exams: Exams, found: Survey | None = None) -> Prediction:
        """`found` is the exams' survey, where the caller has one already."""
        found = found or survey(exams, self.planes)
        require_spacing(exams, found, [p for n in self.networks.values() if n.trial.crop_mm for p in n.cell.planes])
        for name in self.networks.keys() - self._predictors.keys():
            self._predictors[name] = self._load(self.networks[name])
        outputs: dict[tuple[str, str], np.ndarray] = {}  # (exams,) by network and task
        for name, network in self.networks.items():
            mean = self._predictors[name](exams.rows).mean(axis=0)
            outputs |= {(name, task): mean[:, column] for column, task in enumerate(network.cell.tasks)}
        columns = {task: values for (_, task), values in outputs.items()}
        for task, joiner in self._ensemble.tasks.items() if self._ensemble else ():
            weights = np.array([[item.weight for item in joiner.inputs]])
            inputs = np.stack([outputs[item.model, task] for item in joiner.inputs], axis=-1)
            columns[task] = Regression(weights, np.array([joiner.intercept]), joiner.scale)(inputs[:, None])[:, 0]
        table = pd.DataFrame({task: columns[task] for task in self.tasks}, index=pd.Index(exams.ids, name="id"))
        return Prediction(table, self._unfamiliar(exams, found))

    def _load(self, network: ModelFile) -> Predictor:
        file = self._folder / network.weights.file
        if not file.is_file() or file_digest(file) != network.weights.sha256:
            raise UserError(f"{file}: is missing, or is not the file that was exported; copy the export again")
        try:
            return Predictor(network.cell, network.trial, file)
        except (RuntimeError, ValueError, SafetensorError) as error:
            raise UserError(f"{file}: does not fit the network that its YAML describes") from error

    def _unfamiliar(self, exams: Exams, found: Survey) -> list[str]:
        known = {plane: g for network in self.networks.values() for plane, g in network.trained_on.items()}
        return [
            f"{id}, {plane}: {difference}"
            for row, id in enumerate(exams.ids)
            for plane, geometry in known.items()
            for difference in geometry.differences(found[plane][row])
        ]

    @staticmethod
    def _warn(prediction: Prediction) -> pd.DataFrame:
        if prediction.unfamiliar:
            warnings.warn(f"unlike the training exams:{listing(prediction.unfamiliar)}", UnfamiliarExams, 3)
        return prediction.probabilities


def _read(path: Path) -> ModelFile | EnsembleFile:
    if not path.is_file():
        raise UserError(f"{path}: no such file; give an export folder, or one of its YAML files")
    try:
        content: Any = yaml.safe_load(read_text(path, MAX_YAML_BYTES))
    except yaml.YAMLError as error:
        raise UserError(f"{path}: is not valid YAML: {' '.join(str(error).split())}") from error
    kind = content.get("format") if isinstance(content, dict) else None
    if kind not in ("kneetune-model", "kneetune-ensemble"):
        raise UserError(f"{path}: is not a kneetune export")
    if content.get("version") != VERSION:
        raise UserError(f"{path}: has format version {content.get('version')}; this kneetune reads {VERSION}")
    if kind == "kneetune-ensemble":
        return validate(EnsembleFile, content, where=f"{path}: ")
    network = validate(ModelFile, content, where=f"{path}: ")
    if network.preprocessing != Preprocessing():
        raise UserError(f"{path}: its preprocessing was edited, and only the exported one is supported")
    if network.trial.image_size is None or set(network.trained_on) != set(network.cell.planes):
        raise UserError(f"{path}: needs trial.image_size, and trained_on for each of its planes")
    return network

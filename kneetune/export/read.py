"""Open an export's YAML files, and check them. No code from the export is ever run."""

import warnings
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import yaml
from safetensors import SafetensorError

from kneetune.data.exams import Exam, Exams
from kneetune.data.formats.arrays import array_source
from kneetune.data.survey import Survey, survey
from kneetune.errors import UserError, listing
from kneetune.export.format import ENSEMBLE, VERSION, EnsembleFile, ModelFile, Preprocessing
from kneetune.files import file_digest, read_text
from kneetune.search.config.parse import MAX_YAML_BYTES, validate

Loaded = TypeVar("Loaded")


class UnfamiliarExams(UserWarning):
    """Some exams differ from those that the model was trained on."""


class Export:
    """An exported ensemble, or one network of it."""

    def __init__(self, path: str | Path) -> None:
        path = Path(path).expanduser()
        if path.is_dir():
            path = path / "export" / ENSEMBLE if (path / "export").is_dir() else path / ENSEMBLE
        self.path, self.folder = path, path.parent
        top = _read(path)
        self.demo = top.demo
        self.ensemble = top if isinstance(top, EnsembleFile) else None
        self.networks: dict[str, ModelFile] = {path.name: top} if isinstance(top, ModelFile) else {}
        for task, joiner in self.ensemble.tasks.items() if self.ensemble else ():
            for item in joiner.inputs:
                network = _read(self.folder / item.model)
                if not isinstance(network, ModelFile) or task not in network.cell.tasks:
                    raise UserError(f"{path}: {item.model} is not a network for '{task}'")
                self.networks[item.model] = network
        self.outcomes = top.scores if isinstance(top, ModelFile) else {t: j.scores for t, j in top.tasks.items()}
        self.planes: list[str] = sorted({p for network in self.networks.values() for p in network.cell.planes})
        self.first = next(iter(self.networks.values()))
        if len({(n.trial.network, str(n.labels), str(n.procedure.roi)) for n in self.networks.values()}) > 1:
            raise UserError(f"{path}: its networks differ in their kind, labels or region of interest")

    def load(self, network: ModelFile, loader: Callable[[Path], Loaded]) -> Loaded:
        file = self.folder / network.weights.file
        if not file.is_file() or file_digest(file) != network.weights.sha256:
            raise UserError(f"{file}: is missing, or is not the file that was exported; copy the export again")
        try:
            return loader(file)
        except (RuntimeError, ValueError, SafetensorError) as error:
            raise UserError(f"{file}: does not fit the network that its YAML describes") from error

    def survey(self, exams: Exams) -> Survey:
        """Check the exams. Without its side, a right knee would be read as a left one."""
        found = survey(exams, self.planes)
        planes = {plane for n in self.networks.values() for plane, g in n.trained_on.items() if g.needs_side}
        sideless = (row for plane in planes for row, f in enumerate(found[plane]) if f.orientation and not f.side)
        if ids := [exams.rows[row].id for row in sorted(set(sideless))]:
            raise UserError(
                f"{exams.path}: this model mirrors right knees, and these exams do not say which knee they are. "
                f"Give a manifest with a 'side' column of left and right.{listing(ids)}"
            )
        return found

    def unfamiliar(self, exams: Exams, found: Survey) -> list[str]:
        """A line for each way in which an exam differs from the training exams."""
        known = {plane: g for network in self.networks.values() for plane, g in network.trained_on.items()}
        return [
            f"{id}, {plane}: {difference}"
            for row, id in enumerate(exams.ids)
            for plane, geometry in known.items()
            for difference in geometry.differences(found[plane][row])
        ]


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


def warn_of(unfamiliar: list[str]) -> None:
    if unfamiliar:
        warnings.warn(f"unlike the training exams:{listing(unfamiliar)}", UnfamiliarExams, 3)


def one_exam(planes: Mapping[str, np.ndarray], needed: list[str]) -> Exams:
    if not isinstance(planes, Mapping):
        raise UserError(f"predict_exam takes a dict of arrays by plane, with the keys {needed}")
    images = {plane: array_source(plane, partial(np.asarray, stack), None) for plane, stack in planes.items()}
    return Exams(Path("the exam"), [Exam("exam", images)], list(images), [])

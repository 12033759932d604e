"""`config.yaml`: what a run is, and what it must stay to be resumed."""

import platform
from importlib import metadata
from pathlib import Path
from typing import Any

import yaml
from pydantic import Field

from kneetune.data.survey import Geometry
from kneetune.errors import UserError
from kneetune.kinds import Metric
from kneetune.outputs import write_yaml
from kneetune.search.config.parse import validate
from kneetune.search.config.schema import Fractions, Paper, Protocol, Region
from kneetune.strict import Strict

VERSION = 1
MARK = "A kneetune run."
LIBRARIES = ("kneetune", "ray", "optuna", "torch", "timm", "albumentations", "numpy")


class Data(Strict):
    fingerprint: str
    planes: dict[str, str]  # a digest of each plane's images
    geometry: dict[str, Geometry]  # of the exams outside the test split
    split_by: str  # "patient" or "exam"
    labels: dict[str, int] = Field({})  # for segmentation: each label's value in a mask
    volumes: list[list[str]] = Field([])  # the planes that are cut from one volume


class Procedure(Strict):
    """How every trial of a run was trained and judged."""

    objective: Metric
    protocol: Protocol
    paper: Paper
    positive_from: dict[str, float]
    split: Fractions
    folds: int
    repeats: int
    seed: int
    mask_axes: str | None = None
    mask_values: list[int] | None = None
    roi: Region = Region()  # its segmenter is named by a digest


class Description(Strict):
    version: int = VERSION
    demo: bool
    space: str
    retrained: bool = False  # from an export, whose own search is not part of this run
    varied: list[str]
    compare: bool = False
    fitted_epochs: dict[str, int] = Field({})  # by cell, where the first start fitted them to its budget
    procedure: Procedure
    data: Data
    identity: dict[str, Any]  # a start with any other value is another run
    config: dict[str, Any]  # as resolved at the latest start
    versions: dict[str, str]


def read_description(file: Path) -> Description:
    try:
        content = yaml.safe_load(file.read_bytes())
    except yaml.YAMLError as error:
        raise UserError(f"{file}: is damaged ({error})") from error
    if isinstance(content, dict) and content.get("version", VERSION) != VERSION:
        raise UserError(f"{file}: has format version {content['version']}; upgrade kneetune to read it")
    return validate(Description, content, where=f"{file}: ")


def write_description(file: Path, description: Description) -> None:
    demo = "\nDEMO: generated phantoms, which prove no accuracy." if description.demo else ""
    write_yaml(file, description.model_dump(mode="json"), f"{MARK}{demo}", public=True)


def is_marked(file: Path) -> bool:
    """Tell whether this file is the description of a run, by the mark that kneetune puts on its first line."""
    if not file.is_file():
        return False
    with file.open("rb") as opened:
        return opened.readline(100).rstrip() == f"# {MARK}".encode()


def library_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in LIBRARIES:
        try:
            versions[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            versions[name] = "not installed"
    return versions

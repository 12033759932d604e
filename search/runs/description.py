"""`config.yaml`: what a run is, and what it must stay to be resumed."""

import platform
from importlib import metadata
from typing import Any

from search.config.schema import Fractions, Paper, Protocol
from trainables.data.survey import Geometry
from trainables.settings import Metric, Strict

VERSION = 1
LIBRARIES = ("kneetune", "ray", "torch", "timm", "albumentations", "numpy")


class Data(Strict):
    fingerprint: str
    planes: dict[str, str]  # a digest of each plane's images
    geometry: dict[str, Geometry]  # of the exams outside the test split
    split_by: str  # "patient" or "exam"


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


class Description(Strict):
    version: int = VERSION
    demo: bool
    space: str
    retrained: bool = False  # from an export, whose own search is not part of this run
    varied: list[str]
    procedure: Procedure
    data: Data
    identity: dict[str, Any]  # a start with any other value is another run
    config: dict[str, Any]  # as resolved at the latest start
    versions: dict[str, str]


def library_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in LIBRARIES:
        try:
            versions[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            versions[name] = "not installed"
    return versions

"""`config.yaml`: what a run is, and what it must stay to be resumed."""

import platform
from importlib import metadata
from pathlib import Path
from typing import Any

import yaml
from pydantic import Field

from kneetune.data.survey import Geometry
from kneetune.data.targets import Target
from kneetune.errors import DamagedFile, UserError
from kneetune.kinds import Metric
from kneetune.outputs import first_line, write_yaml
from kneetune.runs.migration import upgrade_description
from kneetune.search.config.schema import Fractions, Paper, Protocol, Region
from kneetune.strict import Strict
from kneetune.trainables.settings import Settings

VERSION = 2  # of the format of run folders and exports
MARK = "A kneetune run."  # the file's first line
REMEDY = "restore it from a copy, or start the search afresh in another folder"
LIBRARIES = ("kneetune", "ray", "optuna", "torch", "timm", "albumentations", "numpy")


class Data(Strict):
    """What a run knows of its data without reading it again."""

    fingerprint: str
    planes: dict[str, str]  # a digest of each plane's images
    geometry: dict[str, Geometry]  # of the exams outside the test split
    split_by: str  # "patient" or "exam"
    targets: dict[str, Target] = Field({})  # what each task's labels are, unless they are plain binary ones
    labels: dict[str, int] = Field({})  # for segmentation: each label's value in a mask
    volumes: list[list[str]] = Field([])  # the planes that are cut from one volume
    notes: list[str] = Field([])  # on the data and its splits, for the reader of its scores

    def target(self, task: str) -> Target:
        return self.targets.get(task, Target())


class Procedure(Strict):
    """How every trial of a run was trained and judged."""

    objective: Metric | None  # null where tasks of several kinds each have their own default
    protocol: Protocol
    paper: Paper
    positive_from: dict[str, float]
    split: Fractions
    folds: int
    repeats: int
    seed: int
    mask_axes: str | None = None
    mask_values: list[int] | None = None
    roi: Region = Region()  # its segmenter is named by its id


class Description(Strict):
    version: int = VERSION
    demo: bool
    space: str
    retrained: bool = False  # from an export, whose own search is not part of this run
    varied: list[str]
    compare: bool = False
    members: int = 1  # the most trials that a cell exports
    fitted: dict[str, dict[str, Any]] = Field({})  # by cell: the settings that the first start fitted to its budget
    cramped_by: float | None = None  # that budget, in seconds, if it left the trials too small or short to be of use
    procedure: Procedure
    data: Data
    identity: dict[str, Any]  # a start with any other value is another run
    # Each setting's default at the run's first start. The run keeps these, so that a default may improve.
    defaults: dict[str, Any] = Field(default_factory=lambda: Settings().model_dump())
    pinned: dict[str, Any] = Field({})  # keys that are newer than the run, with the values that go on as it began
    config: dict[str, Any]  # as resolved at the latest start
    versions: dict[str, str]


def read_description(file: Path) -> Description:
    try:
        content = upgrade_description(yaml.safe_load(file.read_bytes()))
        if content["version"] > VERSION:
            raise UserError(f"{file}: has format version {content['version']}; upgrade kneetune to read it")
        del content["complete"]
        return Description.model_validate(content)
    except (FileNotFoundError, yaml.YAMLError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise DamagedFile(file, REMEDY) from error


def write_description(file: Path, description: Description) -> None:
    comment = MARK
    if description.demo:
        comment += "\nDEMO: generated phantoms, which prove no accuracy."
    # YAML that was cut short may still parse, so a last key shows that it is whole.
    write_yaml(file, description.model_dump(mode="json") | {"complete": True}, comment, public=True)


def is_marked(file: Path) -> bool:
    """Tell whether this file is the description of a run, by the mark that kneetune puts on its first line."""
    return first_line(file) == f"# {MARK}"


def library_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in LIBRARIES:
        try:
            versions[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            versions[name] = "not installed"
    return versions

"""The export's YAML files. `schema.json` in every export is generated from these classes."""

from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter

from kneetune.data import preprocess
from kneetune.data.survey import Geometry
from kneetune.runs.description import Procedure
from kneetune.search.selection.regression import Scale
from kneetune.search.selection.schema import AnyScores
from kneetune.strict import Strict
from kneetune.trainables.settings import Cell, Settings

VERSION = 1
ENSEMBLE = "ensemble.yaml"
REGION = "roi"  # the folder of the segmenter that finds a classifier's region of interest
FileName = Annotated[str, Field(pattern=r"^\w[\w+.-]*$")]  # in the export's own folder


class Preprocessing(Strict):
    """From a stored stack to the network's input, in this order. Only these values are supported."""

    orientation: str = "files with geometry: LPS (axial), LIP (coronal), PIL (sagittal); others as stored"
    side: str = "files with geometry: a right knee is mirrored to look like a left one"
    crop: str = "to the central trial.centre_slices slices, trial.centre_crop of each side, and trial.crop_mm"
    window: str = "each stack's percentiles, from an even sample of its voxels, to 0-255, rounded"
    percentiles: list[float] = Field(list(preprocess.PERCENTILES))
    slices: str = "if trial.slices is set, means of the overlapped slices, weighted by overlap"
    resize: str = "to trial.image_size, keeping physical proportions, centred on black; area or bilinear"
    normalise: str = "one channel of (value / 255 - mean) / deviation"
    mean: float = preprocess.MEAN
    deviation: float = preprocess.DEVIATION


class WeightsFile(Strict):
    """Tensors are named `<member>.<parameter>`. The members' probabilities are averaged."""

    file: FileName
    sha256: str
    members: int = Field(ge=1)


class Provenance(Strict):
    space: str
    trial: str
    best_epoch: int
    epochs_run: int
    threads: int | None
    device: str | None
    data_fingerprint: str
    split_by: str
    versions: dict[str, str]


class Outcome(Strict):
    """A task's operating threshold and scores. `tuning` is optimistic."""

    threshold: float | None  # a segmenter has none
    tuning: AnyScores
    corrected: AnyScores | None = None
    test: AnyScores | None


class ModelFile(Strict):
    """`<task>-<plane>.yaml`: one network."""

    format: Literal["kneetune-model"]
    version: Literal[1]
    demo: bool
    cell: Cell
    trial: Settings
    labels: dict[str, Annotated[int, Field(ge=1, le=255)]] | None = None  # a segmenter's classes after background
    procedure: Procedure
    weights: WeightsFile
    preprocessing: Preprocessing
    trained_on: dict[str, Geometry]
    provenance: Provenance
    scores: dict[str, Outcome]


class Input(Strict):
    model: FileName
    weight: float


class Joiner(Strict):
    """probability = sigmoid(intercept + sum of weight × input), each input on the given scale."""

    scale: Scale
    intercept: float
    inputs: list[Input] = Field(min_length=1)
    scores: Outcome


class Fusion(Strict):
    """mask = the most probable label under the mean of the inputs' probabilities."""

    inputs: list[Input] = Field(min_length=1)
    scores: Outcome


class EnsembleFile(Strict):
    """`ensemble.yaml`: how each task joins its networks."""

    format: Literal["kneetune-ensemble"]
    version: Literal[1]
    demo: bool
    notes: list[str]
    tasks: dict[str, Joiner | Fusion] = Field(min_length=1)


def json_schema() -> dict[str, Any]:
    schema = TypeAdapter(ModelFile | EnsembleFile).json_schema()
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "kneetune export", **schema}

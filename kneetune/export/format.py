"""The export's YAML files. `schema.json` in every export is generated from these classes."""

from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter

from kneetune.data import preprocess
from kneetune.data.survey import Geometry
from kneetune.data.targets import Target
from kneetune.kinds.scores import Scores, Threshold
from kneetune.runs.description import Procedure
from kneetune.search.selection.regression import Scale
from kneetune.search.selection.schema import Verdict
from kneetune.strict import Strict
from kneetune.trainables.cell import Cell
from kneetune.trainables.settings import Settings

ENSEMBLE = "ensemble.yaml"
SEEN = "seen.json"
REGION = "roi"  # the folder of the segmenter that finds a classifier's region of interest
FileName = Annotated[str, Field(pattern=r"^\w[\w+.-]*$")]  # in the export's own folder


class Preprocessing(Strict):
    """From a stored stack to the network's input, in this order. Only the exported values are supported."""

    orientation: str = "files with geometry: LPS (axial), LIP (coronal), PIL (sagittal); others as stored"
    side: str = "files with geometry: a right knee is mirrored to look like a left one"
    crop: str = "to the central trial.centre_slices slices, trial.centre_crop of each side, and trial.crop_mm"
    window: str = "each stack's percentiles, from an even sample of its voxels, to 0-255, rounded"
    percentiles: list[float] = Field(list(preprocess.PERCENTILES))
    slices: str = "if trial.slices is set, means of the overlapped slices, weighted by overlap"
    resize: str = "to trial.image_size, keeping physical proportions, centred on black; area or bilinear"
    normalise: str = "one channel of (value / 255 - mean) / deviation"
    mean: float
    deviation: float

    @classmethod
    def of(cls, settings: Settings) -> "Preprocessing":
        """Describe a recipe's. A network with no backbone to take its mean and deviation from has the common ones."""
        mean = preprocess.MEAN if settings.pixel_mean is None else settings.pixel_mean
        return cls(mean=mean, deviation=settings.pixel_deviation or preprocess.DEVIATION)


class CheckedFile(Strict):
    file: FileName
    sha256: str


class WeightsFile(CheckedFile):
    """Tensors are named `<replica>.<parameter>`. A replica is one fold of one repeat; their outputs are averaged."""

    replicas: int = Field(ge=1)


class Provenance(Strict):
    space: str
    trial: str
    stand_in: str | None = None  # for a refit, which trained on the tuning exams: the trial that has its tuning scores
    best_epoch: int
    epochs_run: int
    threads: int | None
    device: str | None
    data_fingerprint: str
    split_by: str
    versions: dict[str, str]


class Outcome(Strict):
    """A task's operating threshold and scores. `tuning` is optimistic."""

    threshold: Threshold
    tuning: Scores
    corrected: Scores | None = None
    test: Scores | None


class Advice(Strict):
    """The config that the search recommends for a cell. It need not be the one that trained the exported weights."""

    settings: dict[str, Any]  # the varied ones
    verdict: Verdict  # against the default config
    as_good: dict[str, list[Any]]  # each setting's values in the configs that cannot be told from it
    changes: dict[str, Any]  # laid over `trial`, these give its whole recipe


class MemberFile(Strict):
    """`<task>-<plane>.yaml`: one trial's network. Further members of its cell are `<task>-<plane>.2.yaml` and so on."""

    format: Literal["kneetune-model"]
    version: Literal[2]
    demo: bool
    id: str  # differs between any two trainings
    cell: Cell
    trial: Settings  # what trained these weights
    recommendation: Advice | None = None  # what to train next time
    targets: dict[str, Target] = Field({})  # what each task's labels are, unless they are plain binary ones
    labels: dict[str, Annotated[int, Field(ge=1, le=255)]] | None = None  # a segmenter's classes after background
    procedure: Procedure
    weights: WeightsFile
    seen: CheckedFile | None  # the marks of the images that trained or tuned it; null where they are not known
    preprocessing: Preprocessing
    trained_on: dict[str, Geometry]
    provenance: Provenance
    scores: dict[str, Outcome]
    complete: Literal[True]  # the last key, so that a file that was cut short is noticed


class Input(Strict):
    model: FileName  # a member's YAML
    weight: float


class GapFilling(Strict):
    """What is expected of a cell whose planes an exam lacks, given the others. Cells are in the order of `inputs`.

    An input's standard score is (input - centre) / spread. The missing ones are predicted by least squares, from those
    that are there and the correlations.
    """

    incomplete_exams: int  # how many of the labelled tuning exams lacked a cell's planes
    centres: list[list[float]]  # (outputs, cells)
    spreads: list[list[Annotated[float, Field(gt=0)]]]
    correlations: list[list[float]]  # (cells, cells)


class Joining(Strict):
    """How one task's members are joined.

    A classifier's logit is its intercept + the sum of weight × input, with each input on the given scale. Grades and
    classes have an intercept for each output. A sigmoid gives the probabilities, and a grade's are then sorted to fall;
    on the `log` scale, a softmax gives them.
    A segmenter has no scale or intercept: its mask is the most probable label under the mean of the inputs.
    """

    scale: Scale | None = None
    intercept: float | list[float] | None = None
    gaps: GapFilling | None = None  # without it, every exam needs all the inputs
    inputs: list[Input] = Field(min_length=1)
    scores: Outcome


class EnsembleFile(Strict):
    """`ensemble.yaml`: each task's members, and how they are joined."""

    format: Literal["kneetune-ensemble"]
    version: Literal[2]
    demo: bool
    id: str
    notes: list[str]
    tasks: dict[str, Joining] = Field(min_length=1)
    complete: Literal[True]


def json_schema() -> dict[str, Any]:
    schema = TypeAdapter(MemberFile | EnsembleFile).json_schema()
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "kneetune export", **schema}

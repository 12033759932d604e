"""The keys of a search, on the command line and in a space file."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from kneetune.data.targets import LabelKindName
from kneetune.kinds import Metric
from kneetune.strict import AnyCase, Strict
from kneetune.trainables.settings import Settings

SECONDS = {"h": 3600, "m": 60, "s": 1}
BYTES = {"m": 10**6, "g": 10**9, "t": 10**12}


def _names(value: Any) -> Any:
    """Read `acl`, `acl,meniscus` and `[ACL, meniscus]` all as lists of lower-case names."""
    names = value.split(",") if isinstance(value, str) else value
    if not isinstance(names, list):
        return value
    return list(dict.fromkeys(str(name).strip().lower() for name in names))


def _seconds(value: Any) -> float:
    text = str(value).lower().replace(" ", "")
    if not re.fullmatch(r"(\d+(\.\d+)?[hms])+", text):
        raise ValueError("should be a time with a unit, such as 90s, 30m or 1h30m")
    return sum(float(number) * SECONDS[unit] for number, unit in re.findall(r"([\d.]+)([hms])", text))


def _bytes(value: Any) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)([mgt])b?", str(value).lower().replace(" ", ""))
    if not match:
        raise ValueError("should be a size with a unit, such as 500MB or 50GB")
    return int(float(match[1]) * BYTES[match[2]])


def _rung(value: float) -> float:
    if value >= 1 and value != int(value):
        raise ValueError("should be an epoch, or a share of the epochs below 1")
    return int(value) if value >= 1 else value


def _axes(code: str) -> str:
    code = code.upper()
    axes = code.translate(str.maketrans("RAI", "LPS"))  # either letter of a pair names its axis
    if sorted(axes) != ["L", "P", "S"]:
        raise ValueError("should be three letters, one each of L/R, A/P and S/I")
    return code


MAX_SAMPLED = 2000  # trials a cell
RERUNS = 2  # of each leader, where a budget has room
Names = Annotated[list[str], BeforeValidator(_names), Field(min_length=1)]
Duration = Annotated[float, BeforeValidator(_seconds), Field(gt=0)]
Folds = Annotated[int, Field(ge=1, le=20)]
Protocol = Literal["holdout", "paper"]


class Asha(Strict):
    first_rung: Annotated[int | float, Field(gt=0), AfterValidator(_rung)] | None = Field(
        None,
        description="the first epoch at which trials are compared, or a share of the epochs; "
        "null: 0.15, or 0.35 where optimizers or schedules vary; a fine grid then has scouts",
    )
    factor: int = Field(3, ge=2, description="one trial in this many goes on from each rung")
    within: Annotated[str, AnyCase] | None = Field(
        None, description="a varied name whose values never stop one another"
    )


class Resources(Strict):
    cpus: Annotated[int, Field(ge=1)] | None = Field(None, description="CPUs a trial; null: automatic")
    gpus: Annotated[float, Field(ge=0, le=1)] | None = Field(
        None, description="share of a GPU a trial, such as 0.25; null: as its memory needs"
    )
    max_disk: Annotated[int, BeforeValidator(_bytes)] | None = Field(
        None, description="the most that checkpoints may take, such as 50GB; null: the free space"
    )


class Fractions(Strict):
    tuning: float = Field(0.2, gt=0, le=0.5, description="share of non-test exams, where none is declared")
    test: float = Field(
        0.2, ge=0, le=0.5, description="share of all exams, where none is declared; 0: none, and declared ones train"
    )


class Paper(Strict):
    ensemble_split: Annotated[Literal["train", "tuning"], AnyCase] = Field(
        "train", description="where the space's paper fits its ensemble"
    )
    test_split: bool = Field(False, description="whether it reports on exams apart from those that it chose on")


class Region(Strict):
    labels: Names | None = Field(None, description="crop each exam round these labels of its mask; null: no crop")
    size: Annotated[int, Field(ge=16)] | None = Field(
        None, description="the crop's side in stored pixels; null: the labels' extent and a margin"
    )
    segmenter: str | None = Field(None, description="an exported segmenter to find them; null: the data's masks")


Grades = Annotated[dict[str, float], Field(description="positive_from.<column>=2 makes grades of 2 and above positive")]
Kinds = Annotated[
    dict[str, Annotated[LabelKindName, AnyCase]],
    Field(description="kinds.<column> is binary, graded or classes, where its cells leave that in doubt"),
]


class DataKeys(Strict):
    """The keys that a search and a check share."""

    tasks: Names | None = Field(None, description="null: all that are clearly labels; a+b: one network for both")
    planes: Names | None = Field(None, description="null: all in the data; a+b: one network for both")
    positive_from: Grades = Field({})
    kinds: Kinds = Field({})
    split: Fractions = Fractions()
    folds: Folds | None = Field(None, description="1: one tuning split; null: 5 where that would be too small")
    mask_axes: Annotated[str, AfterValidator(_axes)] | None = Field(
        None, description="where the masks' stored x, y and z run to, such as PIL, if their headers are wrong"
    )
    mask_values: list[Annotated[int, Field(ge=0, le=255)]] | None = Field(
        None, description="the values that masks may hold; null: as the data declares"
    )


class Config(DataKeys):
    """All the keys of a search. Each field's description is its line in `--help`."""

    space: str = Field("augmentation", description="a built-in space, or the path of your own YAML")
    data: str | None = Field(None, description="a folder, a manifest or a MedMNIST file; null: the demo")
    out: str | None = Field(None, description="the run folder; null: under runs/, named after the run")
    multitask: bool = Field(False, description="one network a plane serves all the tasks, as in space=joint")
    trial: Settings = Settings()
    weights: dict[str, bool | str] = Field(
        {}, description="weights.<model> is a file of its starting weights, or false to train it from scratch"
    )
    per_plane: dict[str, dict[str, Any]] = Field({}, description="per_plane.<plane>.<setting> overrides trial.*")
    vary: dict[str, Any] = Field(
        {}, description="vary.<setting> is [a,b], {low:0,high:1,step:0.1}, or {low:1,high:9,log:true}"
    )
    trials: Annotated[int, Field(ge=1, le=MAX_SAMPLED)] | None = Field(
        None, description="sample this many a cell; null: the grid, or else 30, or all that the budget allows"
    )
    base: str | None = Field(
        None, description="an earlier run: each cell starts from its recommendation, on its splits"
    )
    base_overrides: dict[str, Any] = Field({}, exclude=True)  # the settings that were typed beside `base`
    typed_defaults: list[str] = Field([], exclude=True)  # the varied settings whose default was typed
    typed_keys: list[str] = Field([], exclude=True)  # all the keys that were typed
    arguments: list[str] = Field([], exclude=True)  # the command line
    roi: Region = Region()
    objective: Annotated[Metric | None, AnyCase] = Field(
        None, description="the metric that ranks trials; null: auc, or qwk for grades, or dice for a U-Net"
    )
    compare: bool = Field(False, description="keep every trial's weights, and score each config in a table")
    scheduler: Annotated[Literal["asha", "none"], AnyCase] = Field(
        "asha", description="asha, or none to finish every trial"
    )
    asha: Asha = Asha()
    resources: Resources = Resources()
    budget: Duration | None = Field(None, description="wall time for the whole command, such as 30m")
    fit_budget: bool = Field(True, description="lower the epochs, slices, image size, network and folds to the budget")
    portfolio: dict[str, dict[str, Any] | None] | None = Field(
        None, description="portfolio.<name>.<setting>: recipes that a sampled search tries first, the strongest first"
    )
    members: int = Field(
        1, ge=1, le=16, description="the most classifiers that a cell averages, counting folds and repeats"
    )
    refits: int = Field(0, ge=0, le=16, description="trainings of a cell's leaders on the tuning exams too")
    on_masks: str | None = Field(None, description="the space to search instead, if the data has masks and no labels")
    cluster: str | None = Field(
        None,
        description="a cluster's YAML or dashboard address, or none; "
        "null: the one that `ray up` launched, or else this machine",
    )
    storage: str | None = Field(None, description="a shared folder, s3:// or gs://; needed with several nodes")
    repeats: int = Field(1, ge=1, le=20, description="seeds trained for each config")
    reruns: Annotated[int, Field(ge=0, le=20)] | None = Field(
        None, description="more seeds for each cell's two leaders and its default; null: up to 2, if a budget has room"
    )
    seed: int = Field(0, ge=0, description="the root seed of training; splits do not depend on it")
    protocol: Annotated[Protocol, AnyCase] = Field(
        "holdout", description="holdout, or paper for the paper's optimistic procedure"
    )
    paper: Paper = Paper()
    dry_run: bool = Field(False, description="check the data and print the plan; train nothing")

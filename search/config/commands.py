"""The keys of every command but `search`."""

from typing import Annotated, Any, Literal

from pydantic import Field

from kneetune.search.config.schema import Config, DataKeys, Folds, Grades, Resources
from kneetune.strict import Strict

LabelSheet = Annotated[
    str | None, Field(description="for a DICOM export: the sheet of labels; null: the one in its folder")
]
SeriesTexts = Annotated[
    dict[str, str], Field(description="for a DICOM export: series.<plane> is text that the description must contain")
]


class Check(DataKeys):
    data: str = Field(description="a data set, or a hospital's DICOM export")
    out: str = Field("runs/check", description="a folder for summary.json, the contact sheet and any draft")
    labels: LabelSheet = Field(None)
    series: SeriesTexts = Field({})


class Select(Strict):
    out: str | None = Field(None, description="where to write; null: into the run, if there is only one")


class Report(Strict):
    out: str | None = Field(None, description="the page to write; null: RUN/report.html")
    data: str | None = Field(None, description="the run's data, to show patients' images and ids; null: none appear")


class NoKeys(Strict):
    pass


class Predict(Strict):
    data: str = Field(description="the exams, or a DICOM export; labels are not needed")
    out: str = Field(description="a .csv file, or a folder for predictions.csv or the masks")
    series: SeriesTexts = Field({})


class Evaluate(Strict):
    data: str = Field(description="labelled exams; those that trained or tuned the model are left out")
    out: str = Field(description="a folder for summary.json and predictions.csv")
    positive_from: Grades = Field({})
    labels: LabelSheet = Field(None)
    series: SeriesTexts = Field({})


class TrainSplit(Strict):
    test: Annotated[float, Field(ge=0, le=0.5)] | None = Field(
        None, description="0 fits on all the data, with no test score; null: as exported"
    )


class Train(Strict):
    data: str = Field(description="labelled exams")
    out: str = Field(description="the new run folder")
    settings: Literal["recommended", "exported"] = Field(
        "recommended", description="recommended, or exported for those that trained the exported weights"
    )
    trial: dict[str, Any] = Field({}, description="trial.<setting> overrides those")
    positive_from: Grades = Field({})
    split: TrainSplit = TrainSplit()
    resources: Resources = Resources()
    folds: Folds | None = Field(None, description="null: as exported")
    seed: Annotated[int, Field(ge=0)] | None = Field(None, description="null: as exported")


class Doctor(Strict):
    cluster: str | None = Field(None, description=Config.model_fields["cluster"].description)
    storage: str | None = Field(None, description=Config.model_fields["storage"].description)
    backbone: str = Field("resnet18.tv_in1k", description="the network to time; no weights are downloaded")
    image_size: int = Field(256, ge=32, le=1024, description="pixels a side of the exams that are timed")
    slices: int = Field(30, ge=2, le=256, description="slices of each of those exams")


class Clean(Strict):
    dry_run: bool = Field(False, description="show what would be freed, and delete nothing")

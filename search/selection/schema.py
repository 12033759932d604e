"""What `summary.json` holds."""

from typing import Any

from pydantic import Field

from kneetune.kinds import Metric
from kneetune.search.config.schema import Protocol
from kneetune.search.selection.masks import MaskScores
from kneetune.search.selection.uncertainty import Difference, Scores
from kneetune.strict import Strict

VERSION = 1
AnyScores = Scores | MaskScores


class Rival(Strict):
    """Another finished config of a cell, against the winner on the tuning split."""

    trial: str
    settings: dict[str, Any]  # the varied ones
    default: bool
    score: float
    behind: Difference  # the winner minus this one
    tied: bool


class SliceScores(Strict):
    """Where slices are the samples: each slice against its exam's label, at the exams' threshold."""

    tuning: float | None  # the objective
    test: Scores | None


class Winner(Strict):
    trial: str
    settings: dict[str, Any]  # the varied ones
    choices: dict[str, Any] = Field({})  # the fewest of them that tell it apart
    status: str
    best_epoch: int
    weight: float  # in the ensemble
    threshold: float | None  # a segmenter has none
    tuning: AnyScores
    test: AnyScores | None
    slices: SliceScores | None = None
    rivals: list[Rival]
    not_compared: int  # trials that did not finish


class Comparison(Strict):
    """The ensemble minus a simpler model. The tuning figure favours the ensemble, which was chosen there."""

    against: str
    tuning: Difference
    test: Difference | None


class Entry(Strict):
    """One trial of a row. Its scores are the objective."""

    trial: str
    status: str
    epochs_run: int
    tuning: float
    test: float | None
    slices: SliceScores | None


class Row(Strict):
    """One config of a comparison study: the ensemble of its trials, or a segmenter on the best plane, listed first."""

    choices: dict[str, Any]
    default: bool
    tuning: AnyScores
    test: AnyScores | None
    planes: dict[str, Entry]


class TaskSummary(Strict):
    tuning: AnyScores
    corrected: AnyScores | None
    test: AnyScores | None
    threshold: float | None  # a segmenter has none
    planes: dict[str, Winner]
    comparisons: dict[str, Comparison]  # `default`, `best_plane` and `mean`, where they exist
    combination_gain: Difference | None
    combined: bool
    table: list[Row] = Field([])  # with `compare`


class Effort(Strict):
    trials: dict[str, int]  # by status
    epochs_run: int
    epochs_without_stopping: int  # of the same trials
    cells_without_winner: list[str]


class Summary(Strict):
    version: int = VERSION
    demo: bool
    protocol: Protocol
    objective: Metric
    split_by: str
    notes: list[str]
    search: Effort
    tasks: dict[str, TaskSummary]

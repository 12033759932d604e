"""What `summary.json` holds."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from kneetune.errors import DamagedFile
from kneetune.kinds import KINDS, Metric
from kneetune.kinds.kind import TaskKind
from kneetune.kinds.scores import Scores, Threshold
from kneetune.outputs import write_json
from kneetune.runs.description import VERSION
from kneetune.runs.migration import upgrade_summary
from kneetune.search.config.schema import Protocol
from kneetune.search.selection.uncertainty import Difference
from kneetune.strict import Strict

Verdict = Literal["better", "tie", "unknown"]
Doubt = Literal[
    "no_default", "default_diverged", "unfinished", "one_config", "one_finished", "no_noise", "default_lags"
]


class FittedCurve(Strict):
    """The tuning score that a full training is expected to reach at each value of a setting, with its 95% band."""

    setting: str
    values: list[Any]
    mean: list[float]
    low: list[float]
    high: list[float]


class Recommendation(Strict):
    """The config to use in a cell. This is a claim about any training of it, and not about the exported weights."""

    settings: dict[str, Any]  # the varied ones
    choices: dict[str, Any]  # the fewest of them that tell it apart
    verdict: Verdict  # against the default config
    as_good: dict[str, list[Any]]  # each setting's values in the fitted configs that cannot be told from it
    default: dict[str, Any] | None  # the default config's varied settings, if the space has one
    trial: str  # one that has these settings
    gain: Difference | None = None  # where it is better: it minus the default config, with a 90% interval
    doubt: Doubt | None = None  # why the verdict is unknown,
    settle: str | None = None  # and the keys that would settle it, if added to the search's command
    untried: int = 0  # configs that the scouts stopped after one epoch
    curve: FittedCurve | None = None  # where one ordered setting was varied


class Rival(Strict):
    """Another finished config of a cell, against the winner on the tuning split."""

    trial: str
    settings: dict[str, Any]  # the varied ones
    default: bool
    score: float
    behind: Difference  # the winner's model minus this one's
    tied: bool  # whether the two configs cannot be told apart, once the noise of training counts too


class SliceScores(Strict):
    """Where slices are the samples: each slice against its exam's label, at the exams' threshold."""

    tuning: float | None  # the objective
    test: Scores | None


class Member(Strict):
    """One trial of a task's model."""

    trial: str
    plane: str  # its cell's key under `planes`
    weight: float
    weights_id: str  # tells its weights from those of any other training of the same settings
    stand_in: str | None = None  # for a refit: the trial whose tuning outputs describe it


class Winner(Strict):
    """The trial whose weights a cell puts forward."""

    trial: str
    settings: dict[str, Any]  # the varied ones
    choices: dict[str, Any] = Field({})  # the fewest of them that tell it apart
    status: str
    best_epoch: int
    weight: float  # of its cell, in the ensemble
    threshold: Threshold
    tuning: Scores
    test: Scores | None
    slices: SliceScores | None = None
    rivals: list[Rival]
    not_compared: int  # trials that did not finish
    recommendation: Recommendation | None = None  # a summary of format version 1 has none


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
    tuning: Scores
    test: Scores | None
    planes: dict[str, Entry]


class TaskSummary(Strict):
    """One task's model, and how it compares."""

    kind: str
    objective: Metric
    cautions: list[str]  # why its scores do not show a working model; they belong in any headline
    tuning: Scores
    corrected: Scores | None
    test: Scores | None
    threshold: Threshold
    members: dict[str, Member]  # by the name of their files in the export
    planes: dict[str, Winner]
    comparisons: dict[str, Comparison]  # `default`, `best_plane` and `mean`, where they exist
    combination_gain: Difference | None
    combined: bool
    table: list[Row] = Field([])  # with `compare`

    @property
    def task_kind(self) -> TaskKind:
        return KINDS[self.kind]

    @property
    def reported_split(self) -> str:
        return "test" if self.test else "tuning"


class Effort(Strict):
    """How much the search trained."""

    trials: dict[str, int]  # by status
    epochs_run: int
    epochs_without_stopping: int  # of the same trials
    cells_without_winner: list[str]


class Summary(Strict):
    version: int = VERSION
    demo: bool
    protocol: Protocol
    objective: Metric  # where the tasks have different ones, a metric that they all have
    split_by: str
    notes: list[str]
    search: Effort
    tasks: dict[str, TaskSummary]

    @property
    def members(self) -> list[Member]:
        """The members of every task's model."""
        return [member for found in self.tasks.values() for member in found.members.values()]

    @property
    def cautions(self) -> list[str]:
        """Every task's cautions, each after the name of its task."""
        return [f"{task}: {caution}" for task, found in self.tasks.items() for caution in found.cautions]


def write_summary(file: Path, summary: Summary) -> None:
    write_json(file, summary.model_dump(mode="json"), public=True)


def read_summary(file: Path) -> Summary:
    try:
        return Summary.model_validate(upgrade_summary(json.loads(file.read_bytes())))
    except (FileNotFoundError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise DamagedFile(file, "`kneetune select` writes it again") from error

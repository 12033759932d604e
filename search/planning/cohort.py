"""A cohort is the data of a run: its exams, checked and split, and the cells that will train on them."""

import statistics
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from kneetune.data.exams import Exams
from kneetune.data.framing import Framing
from kneetune.data.readers import read_exams_with_problems
from kneetune.data.splits import TEST, SplitRule, Splits, keeps_to
from kneetune.data.survey import MISSING, Facts, Survey, fingerprint
from kneetune.data.targets import Target
from kneetune.errors import UserError, suggest
from kneetune.export.read import Export
from kneetune.kinds import Metric, family_trained_by
from kneetune.kinds.kind import TaskKind
from kneetune.runs.folder import RunFolder
from kneetune.runs.seen import seen_marks
from kneetune.search.config.schema import Config, DataKeys
from kneetune.search.planning.base import inherit_splits
from kneetune.trainables.cell import Cell
from kneetune.trainables.settings import Settings


@dataclass(frozen=True, kw_only=True)
class Cohort(ABC):
    """What planning knows of the data. Each family of tasks has a subclass."""

    exams: Exams
    cells: list[Cell]
    tasks: list[str]  # those that are columns of labels
    survey: Survey
    splits: Splits
    rule: SplitRule
    segmenter: Export | None = None  # finds the region of interest, where there is one

    @staticmethod
    @abstractmethod
    def demo_data() -> Path:
        """Return generated data to search where none is given."""

    @classmethod
    @abstractmethod
    def examined(cls, config: Config, exams: Exams, cells: list[Cell] | None, rule: SplitRule) -> Self:
        """Check and split the exams. With no `cells`, there is one for each task and plane of the config."""

    @abstractmethod
    def outputs(self, cell: Cell) -> int:
        """Return the width of the last layer of a cell's network."""

    @abstractmethod
    def has_target(self, cell: Cell) -> np.ndarray:
        """Return whether each exam has something for this cell to learn or to be scored on."""

    @abstractmethod
    def fill_in(self, settings: Settings, stacks: "Stacks") -> Settings:
        """Fill in the size of the prepared images, where it is null, from a cell's stored ones."""

    @abstractmethod
    def target_lines(self) -> list[tuple[str, str]]:
        """Return a title and a text for each line of the plan that says what will be learnt."""

    @property
    def targets(self) -> dict[str, Target]:
        """What each task's labels are, unless they are plain binary ones."""
        return {}

    def trial_labels(self, cell: Cell) -> np.ndarray:
        """Return what a cell's trials read of each exam, as (exams, tasks), with NaN where there is nothing."""
        return self.exams.labels(cell.tasks)

    def identity(self, whole_grade: bool) -> dict[str, str]:
        """Return digests of what the trials learn from and the data's fingerprint does not cover."""
        return {}

    def store_masks(self, cell: Cell, framing: Framing) -> str | None:
        """Put a cell's masks in the cache, if it learns from any, and return their entry's name."""
        return None

    def exams_scored(self, tuning: int, test: int) -> int:
        """Return how many exams a kept network predicts once training is over, given the sizes of those splits."""
        return test

    def notes(self) -> list[str]:
        """Return what a reader of the scores must know about this family's data."""
        return []

    def recorded(self) -> dict[str, Any]:
        """Return what a run's description must hold of this family's targets."""
        return {}

    @property
    def whole_survey(self) -> Survey:
        """The survey of all that a trial reads."""
        return self.survey

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.exams, self.tasks, self.whole_survey)

    def kind(self, task: str) -> TaskKind:
        return self.cells[0].task_family.kind_of(self.exams.target(task))

    def default_objective(self, tasks: Sequence[str]) -> Metric | None:
        """Return the default objective of these tasks, or None if their kinds have different ones."""
        defaults = {self.kind(task).objectives[0] for task in tasks}
        return defaults.pop() if len(defaults) == 1 else None

    def development(self, plane: str) -> list[Facts]:
        """Return a plane's stacks outside the test split. No setting may be derived from any others."""
        stacks = [self.survey[plane][row] for row in np.flatnonzero(self.splits.fold != TEST)]
        return [facts for facts in stacks if facts is not MISSING]

    def seen_marks(self) -> frozenset[str]:
        """Return the marks of the images that will train or tune its models, or did so for their recipes."""
        own = {facts.mark for plane in self.survey for facts in self.development(plane)}
        return self.rule.seen | (own - {""})

    def objection_to(self, saved: pd.DataFrame) -> str | None:
        """Return why it cannot take the splits in an earlier run's table of exams, or None if it can."""
        if list(saved.index) != self.exams.ids:
            return "its exams differ"
        splits = _splits_in(saved)
        if self.rule.folds not in (None, splits.folds):
            return f"it has {splits.folds} fold(s)"
        return keeps_to(splits, self.exams, self.splits.group, self.rule)

    def with_splits_of(self, saved: pd.DataFrame) -> Self:
        return replace(self, splits=replace(_splits_in(saved), kept_from_test=self.splits.kept_from_test))


class Stacks:
    """A cell's images outside the test split."""

    def __init__(self, facts: Sequence[Facts]) -> None:
        self.facts = facts
        self.usual_size = statistics.median_low(max(stack.shape[1:]) for stack in facts)  # along the longer side

    @cached_property
    def spans(self) -> tuple[float, float] | None:
        """The usual pixel's size and the widest image's, in millimetres. It is None unless every image says."""
        pixels, widths = [], []
        for stack in self.facts:
            if not stack.spacing:
                return None
            pixels.append(min(stack.spacing[1:]))
            widths.append(np.multiply(stack.shape[1:], stack.spacing[1:]).max())
        return statistics.median_low(pixels), float(max(widths))


def load_cohort(config: Config, retrained: Export | None = None) -> Cohort:
    """Read, check and split a run's data. `retrained` is the export whose cells it is to train again, if any."""
    family = retrained.family if retrained else family_trained_by(config.trial.network)
    location = config.data or family.cohort.demo_data()
    exams = read_exams_with_problems(location, positive_from=config.positive_from, kinds=config.kinds)
    exams.require([*config.positive_from, *config.kinds])
    known = list(dict.fromkeys([*exams.planes, *(config.planes or [])]))
    unknown = sorted(config.per_plane.keys() - known)
    if unknown:
        raise UserError(f"per_plane.{unknown[0]}: the data has no such plane. {suggest(unknown[0], known)}")

    rule = split_rule(config, tune_on_test=config.protocol == "paper" and not config.paper.test_split)
    if retrained:
        _refuse_other_kinds(exams, retrained)
        # The exams that chose the recipes cannot test them. If they are not known, no test split is cut at all.
        seen = retrained.seen_marks()
        rule = replace(rule, seen=seen or frozenset(), cut_test=seen is not None)
        cells = list(dict.fromkeys(member.cell for member in retrained.members.values()))
        return family.cohort.examined(config, exams, cells, rule)
    if config.base is None:
        return family.cohort.examined(config, exams, None, rule)

    base = RunFolder(config.base)
    rule = replace(rule, seen=seen_marks(base.exams) or frozenset())
    cohort = family.cohort.examined(config, inherit_splits(exams, base, config), None, rule)
    return cohort if cohort.objection_to(base.exams) else cohort.with_splits_of(base.exams)


def _refuse_other_kinds(exams: Exams, retrained: Export) -> None:
    for task in retrained.outcomes:
        was, now = retrained.target(task).kind, exams.target(task).kind
        if was != now:
            remedy = f"positive_from.{task}=GRADE cuts a binary task from grades"
            raise UserError(f"{exams.path}: '{task}' is {now} here, and {was} in the export; {remedy}")


def split_rule(keys: DataKeys, tune_on_test: bool = False) -> SplitRule:
    return SplitRule(keys.split.tuning, keys.split.test, keys.folds, tune_on_test)


def parts(name: str, whole: Sequence[str]) -> tuple[str, ...]:
    """Return the tasks or planes that `a+b` stands for. A name among the `whole` ones stands for itself."""
    return (name,) if name in whole else tuple(dict.fromkeys(name.split("+")))


def _splits_in(saved: pd.DataFrame) -> Splits:
    return Splits(saved["fold"].to_numpy(), saved["group"].to_numpy())

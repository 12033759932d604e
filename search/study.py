"""The data of a run: its exams, checked and split, and the cells that will train on them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from search.config.schema import Config, DataKeys
from trainables.data.examine import examine
from trainables.data.exams import Exams
from trainables.data.phantoms import demo_folder
from trainables.data.readers import read_table
from trainables.data.splits import TEST, SplitRule, Splits
from trainables.data.survey import Facts, Survey
from trainables.errors import UserError, raise_if_any, suggest
from trainables.settings import Cell


@dataclass(frozen=True)
class Study:
    exams: Exams
    cells: list[Cell]
    tasks: list[str]
    survey: Survey
    splits: Splits

    def development(self, plane: str) -> list[Facts]:
        """A plane's stacks outside the test split: all that a setting may be derived from."""
        return [self.survey[plane][row] for row in np.flatnonzero(self.splits.fold != TEST)]


def load_study(config: Config, cells: list[Cell] | None = None) -> Study:
    """`cells` defaults to every task of the config with every plane."""
    exams = read_table(config.data or demo_folder(), positive_from=config.positive_from)
    exams.require(list(config.positive_from))
    cells = cells or _cells(config, exams)
    tasks = sorted({task for cell in cells for task in cell.tasks})
    planes = sorted({plane for cell in cells for plane in cell.planes})
    found = examine(exams, tasks, planes, split_rule(config, tune_on_test=config.protocol == "paper"))
    raise_if_any(found.problems)
    assert found.splits is not None
    return Study(exams, cells, tasks, found.survey, found.splits)


def split_rule(keys: DataKeys, tune_on_test: bool = False) -> SplitRule:
    return SplitRule(keys.split.tuning, keys.split.test, keys.folds, tune_on_test)


def parts(name: str, whole: Sequence[str]) -> tuple[str, ...]:
    """The tasks or planes that `a+b` stands for."""
    return (name,) if name in whole else tuple(dict.fromkeys(name.split("+")))


def _cells(config: Config, exams: Exams) -> list[Cell]:
    tasks = exams.chosen_tasks(config.tasks)
    if not tasks:
        raise_if_any([*exams.problems, f"{exams.path}: has no labels to train a classifier on"])
    planes = config.planes or exams.planes
    for plane in config.per_plane:
        if plane not in (known := list(dict.fromkeys([*exams.planes, *planes]))):
            raise UserError(f"per_plane.{plane}: the data has no such plane. {suggest(plane, known)}")
    return [
        Cell(tasks=parts(task, exams.tasks), planes=parts(plane, exams.planes))
        for task in sorted(tasks)
        for plane in sorted(planes)
    ]

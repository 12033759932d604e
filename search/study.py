"""The data of a run: its exams, checked and split, and the cells that will train on them."""

from dataclasses import dataclass

import numpy as np

from search.config.schema import Config
from trainables.data.exams import Exams
from trainables.data.phantoms import demo_folder
from trainables.data.readers import read_exams
from trainables.data.splits import TEST, Splits, find_groups, make_splits
from trainables.data.survey import Facts, Survey, survey
from trainables.errors import UserError, suggest
from trainables.files import digest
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

    def plane_digests(self) -> dict[str, str]:
        return {plane: digest([facts.digest for facts in stacks]) for plane, stacks in self.survey.items()}

    def fingerprint(self) -> str:
        """Of the content, so that data can be moved without becoming another data set."""
        return digest(self.exams.ids, self.exams.labels(self.tasks).tolist(), self.plane_digests())


def load_study(config: Config, cells: list[Cell] | None = None) -> Study:
    """`cells` defaults to every task of the config with every plane."""
    exams = read_exams(config.data or demo_folder())
    cells = cells or _cells(config, exams)
    tasks = sorted({task for cell in cells for task in cell.tasks})
    planes = sorted({plane for cell in cells for plane in cell.planes})
    exams.require(tasks, planes)
    found = survey(exams, planes)
    splits = make_splits(
        exams,
        find_groups(exams, found),
        tasks,
        tuning=config.split.tuning,
        test=config.split.test,
        folds=config.folds,
        tune_on_test=config.protocol == "paper",
    )
    return Study(exams, cells, tasks, found, splits)


def _cells(config: Config, exams: Exams) -> list[Cell]:
    if config.tasks is None and exams.unclear:
        example = f", such as tasks=[{exams.tasks[0]}]" if exams.tasks else ""
        raise UserError(f"{exams.path}: it is unclear which columns are labels: {exams.unclear}. Name them{example}")
    if config.tasks is None and not exams.tasks:
        raise UserError(f"{exams.path}: has no labels to train on")
    planes = config.planes or exams.planes
    for plane in config.per_plane:
        if plane not in (known := list(dict.fromkeys([*exams.planes, *planes]))):
            raise UserError(f"per_plane.{plane}: the data has no such plane. {suggest(plane, known)}")

    def parts(name: str, whole: list[str]) -> tuple[str, ...]:
        return (name,) if name in whole else tuple(dict.fromkeys(name.split("+")))

    return [
        Cell(tasks=parts(task, exams.tasks), planes=parts(plane, exams.planes))
        for task in sorted(config.tasks or exams.tasks)
        for plane in sorted(planes)
    ]

"""Train, tuning and test splits, and folds: stratified, grouped by patient, and free of any seed."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from kneetune.data.exams import Exams
from kneetune.data.sheets import bare
from kneetune.data.survey import Survey
from kneetune.errors import UserError
from kneetune.files import digest

TRAIN, TEST = -1, -2  # `fold` of the exams that are never held out for tuning
MIN_RARER_CLASS = 30  # a cut tuning split with fewer is too noisy to choose by
DEFAULT_FOLDS = 5


@dataclass(frozen=True)
class SplitRule:
    tuning: float = 0.2  # of the exams outside the test split
    test: float = 0.2  # of all exams
    folds: int | None = None
    # The papers' procedure: no test split is cut, and a declared one is the tuning split unless that is declared too.
    tune_on_test: bool = False


@dataclass(frozen=True)
class Splits:
    """Arrays with an entry per exam. A single tuning split is fold 0 of one."""

    fold: np.ndarray  # the fold that holds the exam out; or TRAIN, or TEST
    group: np.ndarray  # exams that belong together share a number

    @property
    def folds(self) -> int:
        return int(self.fold.max()) + 1

    @property
    def names(self) -> np.ndarray:
        return np.select([self.fold == TRAIN, self.fold == TEST], ["train", "test"], "tuning")


def patients(exams: Exams, found: Survey) -> list[list[str]]:
    """Each exam's names for its patient: the table's, and those from its DICOM headers."""
    tagged = [[stacks[row].patient for stacks in found.values()] for row in range(len(exams))]
    # An anonymiser may have given everyone the same PatientID, and then only the table can tell them apart.
    placeholder = len({name for names in tagged for name in names if name}) == 1
    return [
        [exam.patient] if exam.patient and placeholder else list(dict.fromkeys(filter(None, [exam.patient, *names])))
        for exam, names in zip(exams.rows, tagged, strict=True)
    ]


def find_groups(exams: Exams, found: Survey) -> np.ndarray:
    """Number the exams so that those of one patient, or with an identical image, share a number."""
    together = DisjointSet(range(len(exams)))
    first: dict[tuple[str, str], int] = {}
    for row, names in enumerate(patients(exams, found)):
        marks = [("image", stacks[row].digest) for stacks in found.values() if not stacks[row].blank]
        for mark in marks + [("patient", bare(name)) for name in names]:
            together.merge(first.setdefault(mark, row), row)
    numbers: dict[int, int] = {}
    return np.array([numbers.setdefault(together[row], row) for row in range(len(exams))])


def make_splits(exams: Exams, group: np.ndarray, tasks: Sequence[str], rule: SplitRule) -> Splits:
    """Honour the declared splits and cut the missing ones from train. `tasks` only decides if folds are needed."""
    tuning, test, folds, tune_on_test = astuple(rule)
    # An exam that declares no split follows its group, or else trains.
    followed = {number: exam.split for number, exam in zip(group, exams.rows, strict=True) if exam.split}
    declared = np.array([e.split or followed.get(n, "train") for n, e in zip(group, exams.rows, strict=True)], object)
    if tune_on_test and "tuning" not in declared:
        declared[declared == "test"] = "tuning"
    fold = np.select([declared == "test", declared == "tuning"], [TEST, 0], TRAIN)
    labels, ids = exams.strata(), exams.ids

    def deal(among: np.ndarray, shares: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
        rows = np.flatnonzero(among)
        return rows, _deal(group[rows], labels[rows], [ids[row] for row in rows], shares)

    if "train" not in declared:
        raise UserError(f"{exams.path}: has no training exams")
    if "test" not in declared and not tune_on_test:
        share = min(test * len(fold) / (fold == TRAIN).sum(), 0.5)
        rows, part = deal(fold == TRAIN, [1 - share, share])
        fold[rows[part == 1]] = TEST
    if "tuning" not in declared:
        rows, part = deal(fold == TRAIN, [1 - tuning, tuning])
        fold[rows[part == 1]] = 0
        if folds is None and tasks and _rarer_class(exams.labels(tasks)[fold == 0]).min() < MIN_RARER_CLASS:
            folds = DEFAULT_FOLDS
    if folds and folds > 1:
        rows, part = deal(fold != TEST, [1 / folds] * folds)
        if len(set(part)) < folds:
            raise UserError(f"folds: {exams.path} has too few patients for {folds} folds")
        fold[rows] = part
    return Splits(fold, group)


def split_conflicts(exams: Exams, found: Survey, group: np.ndarray) -> list[str]:
    """The patients and identical images that the data declares in more than one split."""
    seen: dict[int, dict[str, int]] = defaultdict(dict)
    for row, exam in enumerate(exams.rows):
        if exam.split:
            seen[group[row]].setdefault(exam.split, row)
    names, problems = patients(exams, found), []
    for first, second, *_ in (list(rows.values()) for rows in seen.values() if len(rows) > 1):
        a, b = exams.rows[first], exams.rows[second]
        patient = next((name for name in names[first] if name in names[second]), None)
        shared = f"the patient '{patient}'" if patient else "an identical image"
        problems.append(f"{exams.path}: {shared} is in two splits: exam '{a.id}' in {a.split}, '{b.id}' in {b.split}")
    return problems


def _deal(group: np.ndarray, labels: np.ndarray, ids: list[str], shares: Sequence[float]) -> np.ndarray:
    """The part that each exam goes to.

    Groups are lined up by their labels, the rarest task first, and then by a hash of an id. Each in turn goes
    to the part that is furthest behind its share, so every run of like labels is shared in proportion. Unlike
    a library's shuffle, this gives the same splits in every version.
    """
    members: dict[int, list[int]] = defaultdict(list)
    for row, number in enumerate(group):
        members[number].append(row)
    coded = np.nan_to_num(labels, nan=-1)[:, np.argsort(_rarer_class(labels), kind="stable")]
    line = sorted(members.values(), key=lambda rows: (coded[rows].mean(axis=0).tolist(), digest(ids[rows[0]])))
    part = np.zeros(len(group), dtype=int)
    behind = np.zeros(len(shares))
    for rows in line:
        behind += np.multiply(shares, len(rows))
        part[rows] = chosen = int(behind.round(6).argmax())
        behind[chosen] -= len(rows)
    return part


def _rarer_class(labels: np.ndarray) -> np.ndarray:
    return np.minimum((labels == 0).sum(axis=0), (labels == 1).sum(axis=0))


def check_classes(exams: Exams, tasks: Sequence[str], splits: Splits, needs_test: bool) -> list[str]:
    fold = splits.fold
    parts = {"the tuning split": fold >= 0}
    if needs_test or TEST in fold:
        parts["the test split"] = fold == TEST
    for number in range(splits.folds):
        name = "the train split" if splits.folds == 1 else f"the training part of fold {number}"
        parts[name] = (fold != number) & (fold != TEST)
    return [
        f"{exams.path}: for '{task}', {name} has {(column[rows] == 1).sum()} positive and "
        f"{(column[rows] == 0).sum()} negative exams; it needs both"
        for task, column in zip(tasks, exams.labels(tasks).T, strict=True)
        for name, rows in parts.items()
        if not _rarer_class(column[rows])
    ]

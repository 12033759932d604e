"""Each exam goes to the train, tuning or test split, or to a fold: as the data declares, or else by the lottery."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kneetune.data.exams import Exams
from kneetune.data.groups import exams_with_marks, group_names
from kneetune.data.lottery import Lottery
from kneetune.data.survey import Survey
from kneetune.errors import UserError

TRAIN, TEST = -1, -2  # the `fold` of the exams that are never held out for tuning
MIN_RARER_CLASS = 30  # a cut tuning split with fewer is too noisy to choose by
DEFAULT_FOLDS = 5


@dataclass(frozen=True)
class SplitRule:
    """How the splits that the data does not declare are cut. Shares count groups, which are mostly patients."""

    tuning: float = 0.2  # of those outside the test split
    test: float = 0.2  # of all
    folds: int | None = None  # None: one tuning split, unless that would be too small
    # The papers' procedure: no test split is cut, and a declared one is the tuning split unless that is declared too.
    tune_on_test: bool = False
    # The marks of the images that trained or tuned an earlier model. Their groups never enter the test split.
    seen: frozenset[str] = frozenset()
    cut_test: bool = True  # if False, there is a test split only where the data declares one

    @property
    def wants_test(self) -> bool:
        """Whether a test split is cut from data that declares none."""
        return self.cut_test and not self.tune_on_test


@dataclass(frozen=True)
class Splits:
    """Where each exam went. A single tuning split is fold 0 of one."""

    fold: np.ndarray  # (exams,): the fold that holds the exam out; or TRAIN, or TEST
    group: np.ndarray  # (exams,): exams that belong together share a number
    kept_from_test: int = 0  # the exams that would be in the test split, but for `SplitRule.seen`

    @property
    def folds(self) -> int:
        return int(self.fold.max()) + 1

    @property
    def names(self) -> np.ndarray:
        """Each exam's split: "train", "tuning" or "test"."""
        return np.select([self.fold == TRAIN, self.fold == TEST], ["train", "test"], "tuning")


def make_splits(exams: Exams, found: Survey, groups: np.ndarray, tasks: Sequence[str], rule: SplitRule) -> Splits:
    """Honour the declared splits, and cut the missing ones from train."""
    declared = _declared_splits(exams, groups, rule)
    if "train" not in declared:
        raise UserError(f"{exams.path}: has no training exams")
    labels = exams.labels(tasks)
    lottery = Lottery(groups, group_names(exams, found, groups), exams.strata(), labels)

    in_test = _test_split(lottery, declared, rule)
    seen = exams_with_marks(found, groups, rule.seen)
    kept_from_test = int((in_test & seen).sum())
    if kept_from_test:
        in_test = _test_split(lottery, declared, rule, barred=seen)
        if not _rarer_class(labels[in_test]).all():
            in_test[:] = False

    in_tuning = declared == "tuning"
    folds = rule.folds
    if "tuning" not in declared:
        count = _rounded(rule.tuning * lottery.count(~in_test))
        in_tuning = lottery.draw(~in_test, count, name="fold 0", keep=1)
        if folds is None and (_rarer_class(labels[in_tuning]) < MIN_RARER_CLASS).any():
            folds = DEFAULT_FOLDS

    fold = np.select([in_test, in_tuning], [TEST, 0], TRAIN)
    if folds and folds > 1:
        if lottery.count(~in_test) < folds:
            raise UserError(f"folds: {exams.path} has too few patients for {folds} folds")
        fold = np.where(in_test, TEST, _deal_folds(lottery, ~in_test, folds))
    return Splits(fold, groups, kept_from_test)


def _declared_splits(exams: Exams, groups: np.ndarray, rule: SplitRule) -> np.ndarray:
    """Return each exam's split by the data alone. An exam that declares none follows its group, or else trains."""
    pairs = list(zip(exams.rows, groups, strict=True))
    of_group = {group: exam.split for exam, group in pairs if exam.split}
    declared = np.array([exam.split or of_group.get(group, "train") for exam, group in pairs], dtype=object)
    if rule.tune_on_test and "tuning" not in declared:
        declared[declared == "test"] = "tuning"
    return declared


def _test_split(
    lottery: Lottery, declared: np.ndarray, rule: SplitRule, barred: np.ndarray | None = None
) -> np.ndarray:
    """Tell for each exam whether it is a test exam."""
    if "test" in declared or not rule.wants_test:
        in_test: np.ndarray = declared == "test"
        return in_test if barred is None else in_test & ~barred
    in_train = declared == "train"
    wanted = _rounded(rule.test * len(lottery.names))
    count = min(wanted, lottery.count(in_train) // 2)
    # Two groups of each class stay behind: one to train on, and one to tune by.
    return lottery.draw(in_train, count, name="test", keep=2, barred=barred)


def _deal_folds(lottery: Lottery, among: np.ndarray, folds: int) -> np.ndarray:
    """Draw one fold after another from the exams that are left. Exams outside `among` get the last fold's number."""
    fold = np.full(len(among), folds - 1)
    left = among.copy()
    for number in range(folds - 1):
        still_to_deal = folds - number
        count = _rounded(lottery.count(left) / still_to_deal)
        drawn = lottery.draw(left, count, name=f"fold {number}", keep=still_to_deal - 1)
        fold[drawn] = number
        left &= ~drawn
    return fold


def _rounded(count: float) -> int:
    """Round halves up. Python's `round` goes to the even number."""
    return int(count + 0.5)


def _rarer_class(labels: np.ndarray) -> np.ndarray:
    """Count, for each task of (exams, tasks), the exams of the class that has fewer."""
    return np.minimum((labels == 0).sum(axis=0), (labels == 1).sum(axis=0))


def keeps_to(saved: Splits, exams: Exams, groups: np.ndarray, rule: SplitRule) -> str | None:
    """Check a run's saved splits against what its exams now declare, and against today's groups.

    Returns None if they still hold, or else a sentence that names the exam or patient that breaks them.
    """
    names = saved.names
    first_row_of: dict[int, int] = {}
    for row, exam in enumerate(exams.rows):
        first_row = first_row_of.setdefault(groups[row], row)
        if saved.fold[row] != saved.fold[first_row]:
            first = exams.rows[first_row]
            same_patient = exam.patient and exam.patient == first.patient
            tie = f"are both of the patient '{exam.patient}'" if same_patient else "share a patient or an image"
            places = f"{_place(saved, first_row)} and {_place(saved, row)}"
            return f"the exams '{first.id}' and '{exam.id}' {tie}, but the run has them in {places}"

    declared = _declared_splits(exams, groups, rule)
    allowed = {"train": {"train"}, "tuning": {"tuning"}, "test": {"test"}}  # the saved splits, by the declared one
    if "tuning" not in declared or saved.folds > 1:
        allowed["train"].add("tuning")
    if "test" not in declared and rule.wants_test:
        allowed["train"].add("test")
    if rule.seen:
        allowed["test"] |= allowed["train"]
    for row, exam in enumerate(exams.rows):
        if names[row] not in allowed[declared[row]]:
            return f"the data puts the exam '{exam.id}' in {declared[row]}, but the run has it in {_place(saved, row)}"
    return None


def _place(splits: Splits, row: int) -> str:
    """Name an exam's split or fold for a message."""
    if splits.folds > 1 and splits.fold[row] >= 0:
        return f"fold {splits.fold[row]}"
    return str(splits.names[row])


def check_classes(exams: Exams, tasks: Sequence[str], splits: Splits, needs_test: bool) -> list[str]:
    """Return a problem for each task and split that lacks positive or negative exams."""
    fold = splits.fold
    parts = {"the tuning split": fold >= 0}
    if needs_test or TEST in fold:
        parts["the test split"] = fold == TEST
    for number in range(splits.folds):
        name = "the train split" if splits.folds == 1 else f"the training part of fold {number}"
        parts[name] = (fold != number) & (fold != TEST)

    problems = []
    for task, labels in zip(tasks, exams.labels(tasks).T, strict=True):
        for name, rows in parts.items():
            positives = (labels[rows] == 1).sum()
            negatives = (labels[rows] == 0).sum()
            if not (positives and negatives):
                counts = f"{positives} positive and {negatives} negative exams"
                problems.append(f"{exams.path}: for '{task}', {name} has {counts}; it needs both")
    return problems

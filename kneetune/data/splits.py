"""Each exam goes to the train, tuning or test split, or to a fold: as the data declares, or else by the lottery."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kneetune.data.coverage import Coverage
from kneetune.data.exams import Exams
from kneetune.data.groups import exams_with_marks, group_names
from kneetune.data.lottery import Lottery
from kneetune.data.survey import Survey, having_planes
from kneetune.errors import UserError

TRAIN, TEST = -1, -2  # the `fold` of the exams that are never held out for tuning
DEFAULT_FOLDS = 5
KEPT_FROM_TEST = 2  # groups of each class: one to train on, and one to tune by


@dataclass(frozen=True)
class SplitRule:
    """How the splits that the data does not declare are cut. Shares count groups, which are mostly patients."""

    tuning: float = 0.2  # of those outside the test split
    test: float = 0.2  # of all. With 0, even the exams that are declared as test exams train
    folds: int | None = None  # None: one tuning split, unless that would be too small
    # The papers' procedure: no test split is cut, and a declared one is the tuning split unless that is declared too.
    tune_on_test: bool = False
    # The marks of the images that trained or tuned an earlier model. Their groups never enter the test split.
    seen: frozenset[str] = frozenset()
    cut_test: bool = True  # if False, there is a test split only where the data declares one

    @property
    def wants_test(self) -> bool:
        """Whether a test split is cut from data that declares none."""
        return self.cut_test and self.test > 0 and not self.tune_on_test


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
    coverage = Coverage(exams, tasks, having_planes(found))
    lottery = Lottery(groups, group_names(exams, found, groups), exams.strata(tasks), coverage.needs())

    too_rare = coverage.too_rare(groups, declared == "train", KEPT_FROM_TEST)
    in_test = _test_split(lottery, declared, rule, barred=too_rare)
    seen = exams_with_marks(found, groups, rule.seen)
    kept_from_test = int((in_test & seen).sum())
    if kept_from_test:
        in_test = _test_split(lottery, declared, rule, barred=too_rare | seen)
        if not all(coverage.varies(task, in_test) for task in tasks):
            in_test[:] = False

    in_tuning = declared == "tuning"
    folds = rule.folds
    if "tuning" not in declared:
        count = _rounded(rule.tuning * lottery.count(~in_test))
        too_rare = coverage.too_rare(groups, ~in_test, keep=1)
        in_tuning = lottery.draw(~in_test, count, name="fold 0", keep=1, barred=too_rare, hard_share=1)
        if folds is None and not coverage.is_steady(in_tuning):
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
    if rule.test == 0:
        declared[declared == "test"] = "train"
    return declared


def _test_split(lottery: Lottery, declared: np.ndarray, rule: SplitRule, barred: np.ndarray) -> np.ndarray:
    """Tell for each exam whether it is a test exam."""
    if "test" in declared or not rule.wants_test:
        in_test: np.ndarray = (declared == "test") & ~barred
        return in_test
    in_train = declared == "train"
    wanted = _rounded(rule.test * len(lottery.names))
    count = min(wanted, lottery.count(in_train) // 2)
    # The exams with hard labels are shared with a tuning split that is still to be cut, by the sizes of the two.
    tuning = 0 if "tuning" in declared else rule.tuning * (1 - rule.test)
    hard_share = rule.test / (rule.test + tuning)
    return lottery.draw(in_train, count, name="test", keep=KEPT_FROM_TEST, barred=barred, hard_share=hard_share)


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


def check_classes(
    exams: Exams, tasks: Sequence[str], splits: Splits, needs_test: bool, having: Mapping[str, np.ndarray] = {}
) -> list[str]:
    """Return a problem for each task that a split, or a plane's exams in it, cannot teach or score.

    `having` tells, by plane, which exams have it.
    """
    coverage = Coverage(exams, tasks, having)
    fold = splits.fold
    parts = {"the tuning split": fold >= 0}
    if needs_test or TEST in fold:
        parts["the test split"] = fold == TEST
    for number in range(splits.folds):
        name = "the train split" if splits.folds == 1 else f"the training part of fold {number}"
        parts[name] = (fold != number) & (fold != TEST)

    problems = []
    for task in tasks:
        for name, rows in parts.items():
            if not coverage.varies(task, rows):
                problems.append(f"for '{task}', {name} has {coverage.describe(task, rows)}")
        unlearnt = np.flatnonzero(coverage.counts(task, fold != TEST) == 0).tolist()
        if coverage.varies(task, fold != TEST):  # or else that is the problem, and has been named
            for place in unlearnt:
                problems.append(f"for '{task}', no exam outside the test split has {coverage.name(task, place)}")

    parts.pop("the test split", None)
    for plane in coverage.with_gaps:
        lack = _lack_of_plane(coverage, plane, parts)
        if lack:
            others = shlex.quote(f"planes=[{','.join(other for other in having if other != plane)}]")
            remedy = f"Leave that plane out, as in {others}" if len(having) > 1 else "Choose another, with planes="
            problems.append(f"too few exams have the plane '{plane}': {lack}. {remedy}")
    return [f"{exams.path}: {problem}" for problem in problems]


def _lack_of_plane(coverage: Coverage, plane: str, parts: Mapping[str, np.ndarray]) -> str | None:
    """Name a task that varies in one of these parts of the data, but not among its exams that have the plane."""
    for task in coverage.targets:
        for name, rows in parts.items():
            with_plane = rows & coverage.with_gaps[plane]
            if coverage.varies(task, rows) and not coverage.varies(task, with_plane):
                return f"among them, for '{task}', {name} has {coverage.describe(task, with_plane)}"
    return None

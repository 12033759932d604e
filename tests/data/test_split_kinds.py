"""Splits of grades, classes, soft labels and exams with gaps."""

from pathlib import Path

import numpy as np
import pytest

from kneetune.data.exams import Exam, Exams
from kneetune.data.groups import find_groups
from kneetune.data.splits import TEST, TRAIN, SplitRule, check_classes, make_splits
from kneetune.data.survey import MISSING, Facts, having_planes
from kneetune.data.targets import Target

PRESENT = Facts("", (1, 8, 8), None, None, False)
GRADED = Target(kind="graded", grades=(0, 1, 2, 3, 4))
CLASSES = Target(kind="classes", classes=tuple("abcde"))


def cut(labels, target=None, *, t1=None, declared=None, size=1, **options):
    """Split (exams, tasks) of labels, with `size` exams a patient. Return the splits and the problems."""
    labels = np.reshape(labels, (len(labels), -1))
    tasks = [f"t{n}" for n in range(labels.shape[1])]
    rows = [
        Exam(f"{n:05d}", {}, dict(zip(tasks, own, strict=True)), f"p{n // size}", declared and declared[n])
        for n, own in enumerate(labels.tolist())
    ]
    exams = Exams(Path("cohort"), rows, [], tasks, targets=dict.fromkeys(tasks, target or Target()))
    found = {"axial": [PRESENT] * len(rows)}
    if t1 is not None:
        found["t1"] = [PRESENT if has else MISSING for has in t1]
    splits = make_splits(exams, found, find_groups(exams, found), tasks, SplitRule(**options))
    return splits, check_classes(exams, tasks, splits, True, having_planes(found))


def findings(seed, count, prevalences):
    """Return the truth, and soft labels that agree with it."""
    random = np.random.default_rng(seed)
    truth = random.random((count, len(prevalences))) < prevalences
    return truth, random.uniform(0.02, 0.45, truth.shape) + 0.53 * truth


def assert_prevalence_is_kept(truth, fold):
    prevalence = truth.mean(axis=0)
    for part in np.unique(fold):
        count = (fold == part).sum()
        standard_error = np.sqrt(count * prevalence * (1 - prevalence))
        assert (abs(truth[fold == part].sum(axis=0) - count * prevalence) <= standard_error + 1).all()


@pytest.mark.parametrize("target", [GRADED, CLASSES])
def test_every_value_gives_its_share_and_a_rare_one_forces_no_folds(target):
    values = np.random.default_rng(0).choice(5, 2000, p=[0.4, 0.18, 0.26, 0.13, 0.03])
    splits, problems = cut(values, target)
    assert (splits.folds, problems) == (1, [])
    np.testing.assert_allclose(np.bincount(values[splits.fold == TEST]), np.bincount(values) / 5, atol=1.5)
    assert cut(values[:200], target)[0].folds == 5


@pytest.mark.parametrize("seed", range(10))
def test_a_grade_that_few_exams_have_is_trained_on_first(seed):
    values = np.random.default_rng(seed).permutation([0] * 12 + [1] * 12 + [2] * 3 + [3] * 2 + [4])
    splits, problems = cut(values, GRADED, folds=1)
    assert problems == []
    assert set(values[splits.fold == TRAIN]) == {0, 1, 2, 3, 4}
    assert set(values[splits.fold == TEST]) == {0, 1, 2}


def test_a_value_that_only_the_test_split_has_and_a_split_of_one_value_are_problems():
    declared = ["train"] * 4 + ["tuning"] * 2 + ["test"] * 2
    assert cut([0, 1, 2, 3, 1, 1, 0, 4], CLASSES, declared=declared)[1] == [
        "cohort: for 't0', the tuning split has only the class 'b'; it needs at least two classes",
        "cohort: for 't0', no exam outside the test split has the class 'e'",
    ]


def test_a_label_of_one_half_is_neither_positive_nor_negative():
    declared = ["train"] * 2 + ["tuning"] * 2 + ["test"] * 2
    (problem,) = cut([0.4, 0.6, 0.5, 0.6, 0.1, 1], declared=declared)[1]
    assert "the tuning split has 1 positive and 0 negative" in problem


@pytest.mark.parametrize("size", [1, 2])
def test_scarce_hard_labels_are_shared_by_test_and_tuning_and_one_rare_finding_forces_no_folds(size):
    truth, soft = findings(size, 4400, [*np.linspace(0.4, 0.05, 11), 0.01])
    is_hard = np.arange(4400) % 100 == 0
    splits, problems = cut(np.where(is_hard[:, None], truth, soft), size=size)
    assert (splits.folds, problems) == (1, [])
    assert TRAIN not in splits.fold[is_hard]
    assert (splits.fold[is_hard] == TEST).sum() == pytest.approx(44 * 880 / (880 + 704), abs=2)
    assert [(splits.fold == part).sum() for part in (TEST, 0)] == [880, 704]
    assert_prevalence_is_kept(truth, splits.fold)


def test_plentiful_hard_labels_fill_test_and_tuning():
    truth, soft = findings(0, 600, [0.3, 0.5])
    is_hard = np.arange(600) % 4 > 0
    splits, _ = cut(np.where(is_hard[:, None], truth, soft), folds=1)
    assert is_hard[splits.fold != TRAIN].all()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("folds", [1, 4])
@pytest.mark.parametrize("exact", ["zeros", "ones", "injured", "one finding"])
def test_hard_labels_that_are_no_fair_sample_skew_no_split(seed, folds, exact):
    truth, soft = findings(seed, 600, [0.08, 0.3, 0.5])
    is_exact = {"zeros": ~truth, "ones": truth, "injured": truth[:, :1], "one finding": np.arange(3) == 0}[exact]
    splits, problems = cut(np.where(is_exact, truth, soft), folds=folds)
    assert problems == []
    assert_prevalence_is_kept(np.column_stack([truth, truth.any(axis=1)]), splits.fold)


def test_soft_labels_of_a_declared_test_split_change_nothing():
    truth, soft = findings(0, 200, [0.3, 0.5])
    labels = np.where((np.arange(200) % 5 == 0)[:, None], truth, soft)
    declared = ["test"] * 50 + ["train"] * 150
    changed = np.vstack([1 - soft[:50], labels[50:]])
    np.testing.assert_array_equal(cut(labels, declared=declared)[0].fold, cut(changed, declared=declared)[0].fold)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("folds", [1, 5])
def test_a_rare_plane_reaches_every_split_with_both_classes(seed, folds):
    order = np.random.default_rng(seed).permutation(100)
    splits, problems = cut(order % 2, t1=order < 6, folds=folds)
    assert problems == []
    assert set(order[(order < 6) & (splits.fold == TEST)] % 2) == {0, 1}


def test_a_plane_whose_exams_have_one_class_is_a_problem_with_a_remedy():
    labels = np.arange(100) % 2
    (problem,) = cut(labels, t1=labels == 1)[1]
    assert "the plane 't1'" in problem
    assert "planes=[axial]" in problem

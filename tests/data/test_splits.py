from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from kneetune.data.exams import Exam, Exams
from kneetune.data.groups import split_conflicts
from kneetune.data.splits import TEST, SplitRule, check_classes, find_groups, make_splits
from kneetune.data.survey import Facts
from kneetune.errors import UserError, raise_if_any


def cohort(count, seed=0, declared=lambda patient: None):
    random = np.random.default_rng(seed)
    rows = [
        Exam(
            f"{i:05d}", {}, {"a": float(random.random() < 0.2), "b": float(random.random() < 0.5)}, f"p{p}", declared(p)
        )
        for i, p in enumerate(random.integers(count // 2, size=count))
    ]
    return Exams(Path("cohort"), rows, [], ["a", "b"])


def split(exams, tasks=("a", "b"), images=None, folds=None, **options):
    found = {"axial": [Facts(image, (1, 8, 8), None, None, False, mark=image) for image in images or exams.ids]}
    groups = find_groups(exams, found)
    splits = make_splits(exams, found, groups, tasks, SplitRule(folds=folds, **options))
    raise_if_any(split_conflicts(exams, found, groups) + check_classes(exams, tasks, splits, needs_test=False))
    return splits


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("folds", [1, 4])
def test_splits_keep_patients_together_and_classes_in_proportion(seed, folds):
    exams = cohort(1000, seed)
    fold, labels = split(exams, folds=folds).fold, exams.labels(["a", "b"])
    assert len({(exam.patient, part) for exam, part in zip(exams.rows, fold, strict=True)}) == len(
        {exam.patient for exam in exams.rows}
    )
    assert (fold == TEST).sum() == pytest.approx(200, abs=12)
    assert (fold == 0).sum() == pytest.approx(160 if folds == 1 else 200, abs=12)
    for part in np.unique(fold):
        np.testing.assert_allclose(labels[fold == part].mean(axis=0), labels.mean(axis=0), atol=0.06)


def test_splits_do_not_depend_on_tasks_and_the_test_split_not_on_folds():
    exams = cohort(400)
    single = split(exams, ["a"], folds=1).fold
    np.testing.assert_array_equal(single, split(exams, ["b"], folds=1).fold)
    np.testing.assert_array_equal(single == TEST, split(exams, folds=3).fold == TEST)


def test_folds_are_the_default_only_where_a_cut_tuning_split_is_too_small():
    assert split(cohort(500), ["a"]).folds == 5
    assert split(cohort(500), ["b"]).folds == 1
    assert split(cohort(500, declared=lambda p: "tuning" if p < 20 else None), ["a"]).folds == 1


def test_declared_splits_are_honoured_and_their_test_labels_change_nothing():
    exams = cohort(400, declared=lambda patient: "test" if patient < 30 else "train")
    flipped = [
        replace(e, labels={t: 1 - v for t, v in e.labels.items()}) if e.split == "test" else e for e in exams.rows
    ]
    fold = split(exams).fold
    assert [part == TEST for part in fold] == [exam.split == "test" for exam in exams.rows]
    np.testing.assert_array_equal(fold, split(replace(exams, rows=flipped)).fold)


def test_the_papers_tune_on_the_declared_test_split():
    exams = cohort(400, declared=lambda patient: "test" if patient < 30 else "train")
    names = split(exams, tune_on_test=True).names
    assert list(names) == ["tuning" if exam.split == "test" else "train" for exam in exams.rows]


def test_copies_of_an_image_stay_in_one_split():
    exams = cohort(200)
    exams = replace(exams, rows=[replace(exam, patient=None) for exam in exams.rows])
    fold = split(exams, images=[str(i % 100) for i in range(200)]).fold
    np.testing.assert_array_equal(fold[:100], fold[100:])


def test_a_patient_declared_in_two_splits_is_refused():
    exams = cohort(100, declared=lambda patient: "train")
    leak = replace(exams.rows[0], id="x", split="test")
    with pytest.raises(UserError, match=f"patient '{leak.patient}' is in two splits"):
        split(replace(exams, rows=[*exams.rows, leak]))


def test_a_split_with_one_class_is_refused():
    exams = cohort(100)
    with pytest.raises(UserError, match="for 'a', the tuning split has 0 positive"):
        split(replace(exams, rows=[replace(exam, labels={"a": 0, "b": 1}) for exam in exams.rows]), ["a"])


@pytest.mark.parametrize(("tags", "groups"), [("aabb", [0, 0, 2, 2]), ("aaaa", [0, 1, 2, 3])])
def test_dicom_patient_ids_join_exams_unless_everyone_has_the_same(tags, groups):
    exams = Exams(Path("cohort"), [Exam(str(i), {}, patient=f"p{i}") for i in range(4)], [], [])
    found = {"axial": [Facts(str(i), (1, 8, 8), None, None, False, tag) for i, tag in enumerate(tags)]}
    assert find_groups(exams, found).tolist() == groups

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from kneetune.data.exams import Exam, Exams
from kneetune.data.groups import find_groups, split_conflicts
from kneetune.data.splits import TEST, SplitRule, check_classes, keeps_to, make_splits
from kneetune.data.survey import Facts
from kneetune.errors import UserError, raise_if_any
from kneetune.files import digest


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


def random_exam(random, name, prevalences, patients=None, missing=0.0):
    labels = {f"t{n}": float(random.random() < p) for n, p in enumerate(prevalences) if random.random() >= missing}
    return Exam(name, {}, labels, f"p{random.integers(patients)}" if patients else None)


def cut(rows, tasks, **options):
    """Split exams whose images are told apart by the last word of their ids."""
    exams = Exams(Path("cohort"), list(rows), [], tasks)
    found = {"axial": [Facts("", (1, 8, 8), None, None, False, mark=name.split()[-1]) for name in exams.ids]}
    return exams, make_splits(exams, found, find_groups(exams, found), tasks, SplitRule(**options))


def patients_in(part, rows, tasks, **options):
    exams, splits = cut(rows, tasks, **options)
    return {exam.patient or exam.id for exam, fold in zip(exams.rows, splits.fold, strict=True) if fold == part}


SHAPES = {
    "one task": (300, [0.3], None, 0),
    "patients": (300, [0.2, 0.5], 150, 0),
    "missing labels": (200, [0.2, 0.2, 0.5], 150, 0.2),
    "twelve tasks": (300, [0.2, 0.3, 0.5] * 4, None, 0),
    "thirty exams": (30, [0.3], None, 0),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("seed", range(2))
def test_an_edit_moves_at_most_two_other_patients_into_the_test_split(shape, seed):
    count, *kind = SHAPES[shape]
    random = np.random.default_rng(seed)
    tasks = [f"t{n}" for n in range(len(kind[0]))]
    rows = [random_exam(random, f"e{seed}-{n}", *kind) for n in range(count)]
    before = patients_in(TEST, rows, tasks, folds=1)
    for step in range(24):
        edited = random_exam(random, f"added{step}", *kind)  # it sorts before its patient's other exams
        if step % 3 == 0:
            rows.append(edited)
        elif step % 3 == 1:
            edited = rows.pop(random.integers(len(rows)))
        else:
            edited = replace(rows.pop(random.integers(len(rows))), labels=edited.labels)
            rows.append(edited)
        after = patients_in(TEST, rows, tasks, folds=1)
        assert len(after - before - {edited.patient or edited.id}) <= 2
        before = after


@pytest.mark.parametrize("folds", [1, 5])
def test_an_edit_moves_few_patients_between_tuning_splits_and_folds(folds):
    random = np.random.default_rng(0)
    rows = [random_exam(random, f"e{n}", [0.3]) for n in range(400)]
    before = cut(rows, ["t0"], folds=folds)[1].fold
    for row in range(10):
        edited = [*rows[:row], replace(rows[row], labels={"t0": 1 - rows[row].labels["t0"]}), *rows[row + 1 :]]
        assert (cut(edited, ["t0"], folds=folds)[1].fold != before).sum() <= 16


@pytest.mark.parametrize("seed", range(10))
def test_every_stratum_gives_its_share_to_within_a_patient_or_so(seed):
    random = np.random.default_rng(seed)
    exams, splits = cut([random_exam(random, f"e{seed}-{n}", [0.1, 0.5]) for n in range(500)], ["t0", "t1"], folds=4)
    strata = exams.labels(["t0", "t1"]) @ [1, 2]
    assert [(splits.fold == part).sum() for part in (TEST, 0, 1, 2, 3)] == [100] * 5
    for stratum in range(4):
        assert (splits.fold[strata == stratum] == TEST).sum() == pytest.approx((strata == stratum).sum() / 5, abs=1.5)


@pytest.mark.parametrize(("count", "tasks"), [(30, 1), (30, 12), (600, 12)])
@pytest.mark.parametrize("seed", range(5))
def test_tiny_strata_still_give_the_test_share_and_both_classes(count, tasks, seed):
    random = np.random.default_rng(seed)
    names = [f"t{n}" for n in range(tasks)]
    positives = [3, count // 5, count // 2] * 4  # three is the least that can be shared out
    columns = [random.permutation(count) < positives[n] for n in range(tasks)]
    labels = np.transpose(columns).astype(float).tolist()
    exams, splits = cut([Exam(f"e{n}", {}, dict(zip(names, labels[n], strict=True))) for n in range(count)], names)
    assert (splits.fold == TEST).sum() == count // 5
    assert check_classes(exams, names, splits, needs_test=True) == []
    if count > 30:
        in_test = exams.labels(names)[splits.fold == TEST]
        np.testing.assert_allclose(in_test.mean(axis=0), exams.labels(names).mean(axis=0), atol=0.1)


def test_the_test_split_does_not_hang_on_the_machines_secret():
    def folds(secret):
        pseudonyms = [f"p{digest(secret, n // 2)[:12]}" for n in range(100)]
        exams = Exams(Path("cohort"), [Exam(f"{n:03d}", {}, patient=pseudonyms[n]) for n in range(100)], [], [])
        stacks = [Facts("", (), None, None, False, pseudonyms[n], patient_digest=str(n // 2)) for n in range(100)]
        found = {"axial": stacks}
        return make_splits(exams, found, find_groups(exams, found), [], SplitRule()).fold.tolist()

    assert folds("one machine") == folds("another")


@pytest.fixture
def earlier():
    """Exams, their splits, and the marks of those that trained or tuned a model."""
    random = np.random.default_rng(0)
    exams, splits = cut([random_exam(random, f"e{n}", [0.4], 150) for n in range(200)], ["t0"])
    return exams, splits, frozenset(np.array(exams.ids)[splits.fold != TEST].tolist())


def test_seen_images_change_nothing_on_unchanged_data(earlier):
    exams, splits, seen = earlier
    again = cut(exams.rows, ["t0"], seen=seen)[1]
    assert (again.fold.tolist(), again.kept_from_test) == (splits.fold.tolist(), 0)


def test_seen_images_and_their_patients_stay_out_of_the_test_split_of_renamed_and_grown_data(earlier):
    old, _, seen = earlier
    random = np.random.default_rng(1)
    rows = [*old.rows, *(random_exam(random, f"new{n}", [0.4], 300) for n in range(100))]
    rows = [replace(exam, id=f"renamed {exam.id}", patient=f"x{exam.patient}") for exam in rows]
    trained_on = {exam.patient for exam in rows if exam.id.split()[-1] in seen}
    tested = patients_in(TEST, rows, ["t0"], seen=seen)
    assert not tested & trained_on
    assert len(tested) == len(patients_in(TEST, rows, ["t0"]))
    assert cut(rows, ["t0"], seen=seen)[1].kept_from_test > 0


def test_seen_exams_leave_a_declared_test_split_which_may_then_be_none():
    rows = [Exam(f"e{n:02d}", {}, {"t0": n % 2}, split="test" if n < 4 else "train") for n in range(40)]
    splits = cut(rows, ["t0"], seen=frozenset({"e00"}))[1]
    assert (np.flatnonzero(splits.fold == TEST).tolist(), splits.kept_from_test) == ([1, 2, 3], 1)
    splits = cut(rows, ["t0"], seen=frozenset({"e00", "e02"}))[1]
    assert (TEST in splits.fold, splits.kept_from_test) == (False, 2)


def test_without_cut_test_only_a_declared_test_split_exists():
    assert TEST not in split(cohort(100), cut_test=False).fold
    assert TEST in split(cohort(100, declared=lambda p: "test" if p < 20 else None), cut_test=False).fold


def test_saved_splits_are_held_to_what_the_data_now_says(earlier):
    exams, saved, _ = earlier
    assert keeps_to(saved, exams, saved.group, SplitRule()) is None
    tested, trained = np.flatnonzero(saved.fold == TEST)[0], np.flatnonzero(saved.fold != TEST)[0]
    joined = np.where(saved.group == saved.group[tested], saved.group[trained], saved.group)
    assert f"'{exams.ids[tested]}'" in keeps_to(saved, exams, joined, SplitRule())

    as_saved = [replace(exam, split="test" if saved.fold[n] == TEST else "train") for n, exam in enumerate(exams.rows)]
    assert keeps_to(saved, replace(exams, rows=as_saved), saved.group, SplitRule()) is None
    for row, name in [(tested, "train"), (trained, "test")]:
        rows = [*as_saved[:row], replace(as_saved[row], split=name), *as_saved[row + 1 :]]
        complaint = keeps_to(saved, replace(exams, rows=rows), saved.group, SplitRule())
        assert f"'{exams.ids[row]}' in {name}" in complaint

"""Grades, classes and soft labels: how each is recognised and read, and which columns are trained by default."""

import numpy as np
import pytest

from kneetune.data.readers import read_exams
from kneetune.data.targets import Target
from kneetune.errors import UserError
from tests.support import write_stack

COUNT = 60


def repeated(*values):
    return [values[row % len(values)] for row in range(COUNT)]


def with_slip(cells, text):
    return [*cells[:5], text, *cells[6:]]  # in line 7


def read(folder, columns, **keys):
    count = len(next(iter(columns.values())))
    columns = {"id": [f"{row:03d}" for row in range(count)], "axial": ["a.npy"] * count, **columns}
    lines = [columns, *zip(*columns.values(), strict=True)]
    (folder / "exams.csv").write_text("\n".join(";".join(map(str, line)) for line in lines))
    return read_exams(folder / "exams.csv", **keys)


HARD, SOFT, GRADES, WORDS = repeated(0, 1), repeated(0, 0.2, 0.9), repeated(0, 1, 2, 3), repeated("intact", "torn")


@pytest.mark.parametrize(
    ("cells", "target", "labels"),
    [
        (("0", "2.0", "1,0", "", "4"), Target(kind="graded", grades=(0, 1, 2, 4)), [0, 2, 1, np.nan, 4]),
        ((3, 1, 2), Target(kind="graded", grades=(1, 2, 3)), [3, 1, 2]),
        (("0,25", "1", "no", "0.5", "1e-2"), Target(), [0.25, 1, 0, 0.5, 0.01]),
        (("Torn", "intact", "TORN", "NA"), Target(kind="classes", classes=("intact", "torn")), [1, 0, 1, np.nan]),
        (("type 10", "Type  2", "type 2"), Target(kind="classes", classes=("type 2", "type 10")), [1, 0, 0]),
        (("yes", "no", "maybe"), Target(kind="classes", classes=("maybe", "no", "yes")), [2, 1, 0]),
    ],
)
def test_the_only_candidate_is_read_by_its_cells_and_trained(tmp_path, cells, target, labels):
    exams = read(tmp_path, {"finding": repeated(*cells), "age": range(20, 80), "site": repeated("north", "south")})
    assert (exams.chosen_tasks(None), exams.target("finding")) == (["finding"], target)
    np.testing.assert_allclose(exams.labels(["finding"]).ravel(), repeated(*labels), rtol=1e-6)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (with_slip(HARD, 2), "line 7 has '2'; a label is 0 or 1.*kinds.x=graded"),
        (with_slip(HARD, 0.1), "line 7 has '0.1'; a label is 0 or 1.*kinds.x=binary"),
        (with_slip(HARD, "l"), "line 7 has 'l', which is neither a number"),
        (with_slip(SOFT, 1.5), "line 7 has '1.5'; a probability lies between"),
        (with_slip(GRADES, -1), "line 7 has '-1'; no label is negative"),
        (with_slip(GRADES, 99), "line 7 has '99'; a grade is a whole number"),
        (with_slip(GRADES, 2.5), "line 7 has '2.5'; a grade is a whole number"),
        (with_slip(GRADES, "inf"), "line 7 has 'inf'"),
        (repeated(0, 1, 2, 9), "line 5 has '9'.*looks like a code"),
        (repeated(1, 2), "only 1 and 2.*positive_from.x=2"),
        (with_slip(repeated(1, 2), 3), "line 7 has '3', and all other cells 1 or 2"),
        (range(20, 80), "from 20 to 79, which look like measurements"),
        (repeated(0, 1, "2a", "2b"), "mixes numbers and words.*kinds.x=classes"),
        (with_slip(WORDS, "tron"), "line 7 has 'tron', which looks like a slip for 'torn'"),
        (with_slip(WORDS, "graft"), "line 7 has 'graft', which no other cell has"),
        (repeated("intact", "part torn", "part_torn"), "looks like a slip"),
        (repeated("intact", "torn", "unknown"), "line 4 has 'unknown'.*left empty"),
        (repeated("intact", "torn", "#REF!"), "line 4 has '#REF!'"),
        (repeated("intact", "\x1b[2Jtorn"), r"line 3 has '\\x1b"),
        ([f"report {row}" for row in range(COUNT)], "looks like free text"),
    ],
)
def test_a_doubtful_column_is_no_task_and_the_cause_is_named(tmp_path, cells, cause):
    exams = read(tmp_path, {"x": cells})
    with pytest.raises(UserError, match=cause):
        exams.require(["x"])
    with pytest.raises(UserError, match=cause):
        exams.chosen_tasks(None)


@pytest.mark.parametrize(
    ("cells", "kind", "target", "labels"),
    [
        ([3], "graded", Target(kind="graded", grades=(3,)), [3]),
        ([0, 12, 0], "graded", Target(kind="graded", grades=(0, 12)), [0, 12, 0]),
        ([10, "2.0", 2], "classes", Target(kind="classes", classes=("2", "10")), [1, 0, 0]),
        (["torn", "tron"], "classes", Target(kind="classes", classes=("torn", "tron")), [0, 1]),
        ([0, 1, 0.5], "binary", Target(), [0, 1, 0.5]),
    ],
)
def test_a_stated_kind_is_taken_however_few_its_values(tmp_path, cells, kind, target, labels):
    exams = read(tmp_path, {"site": cells}, kinds={"site": kind})
    assert (exams.chosen_tasks(None), exams.target("site")) == (["site"], target)
    assert exams.labels(["site"]).ravel().tolist() == labels


@pytest.mark.parametrize(
    ("cells", "keys", "cause"),
    [
        ([0, 99], {"kinds": {"x": "graded"}}, "line 3 has '99'"),
        ([0, 2], {"kinds": {"x": "binary"}}, "line 3 has '2'"),
        (range(101), {"kinds": {"x": "classes"}}, "101 classes; the limit is 100"),
        (GRADES, {"kinds": {"x": "graded"}, "positive_from": {"x": 2}}, "give only one"),
    ],
)
def test_a_stated_kind_must_fit_the_cells(tmp_path, cells, keys, cause):
    with pytest.raises(UserError, match=cause):
        read(tmp_path, {"x": cells}, **keys).require(["x"])


@pytest.mark.parametrize("keys", [{}, {"positive_from": {"kl": 2}}, {"kinds": {"kl": "graded"}}])
@pytest.mark.parametrize("code", [9, 99])
def test_a_code_on_a_knee_scale_is_never_a_grade(tmp_path, keys, code):
    with pytest.raises(UserError, match=f"line 7 has '{code}'.*looks like a code"):
        read(tmp_path, {"kl": with_slip(GRADES, code)}, **keys).require(["kl"])


def test_a_sixth_kellgren_lawrence_grade_is_taken_only_when_the_kind_is_stated(tmp_path):
    slipped = with_slip(repeated(0, 1, 2, 3, 4), 5)
    for keys in ({}, {"positive_from": {"kl": 2}}):
        with pytest.raises(UserError, match=r"line 7 has '5', but the Kellgren-Lawrence scale ends at 4\. Correct"):
            read(tmp_path, {"kl": slipped}, **keys).require(["kl"])
    assert read(tmp_path, {"kl": slipped}, kinds={"kl": "graded"}).target("kl").grades == (0, 1, 2, 3, 4, 5)
    exams = read(tmp_path, {"kl": repeated(1, 2, 3, 4, 5), "worms": slipped})
    assert (exams.target("kl").grades, exams.target("worms").grades) == ((1, 2, 3, 4, 5), (0, 1, 2, 3, 4, 5))


def test_a_large_sheet_may_have_few_soft_labels_but_not_few_stray_grades(tmp_path):
    exams = read(tmp_path, {"a": HARD * 10 + [0.5] * 3, "b": HARD * 10 + [2] * 3})
    assert (exams.is_soft("a"), list(exams.not_tasks)) == (True, ["b"])


def test_a_task_that_is_cut_from_grades_keeps_them(tmp_path):
    columns = {"kl": GRADES, "two": repeated(1, 2), "age": range(20, 80)}
    exams = read(tmp_path, columns, positive_from={"kl": 2, "two": 2, "age": 50})
    assert exams.target("kl") == Target(grades=(0, 1, 2, 3), positive_from=2.0)
    assert exams.target("two") == exams.target("age") == Target()
    assert [(exam.labels["kl"], exam.grades["kl"]) for exam in exams.rows[:4]] == [(0, 0), (0, 1), (1, 2), (1, 3)]


@pytest.mark.parametrize(
    ("columns", "tasks"),
    [
        ({"kl": GRADES, "oa": HARD, "reader": GRADES, "sex": repeated("M", "F")}, ["kl", "oa"]),
        ({"a": SOFT, "b": repeated(0.1, 0.7), "c": HARD, "report": [f"text {n}" for n in range(COUNT)]}, list("abc")),
        ({"a": repeated(0.1, 0.7), "a confidence": repeated(0.8, 0.9)}, ["a"]),
        ({"acl": HARD, "bmd": repeated(0.7, 0.9), "referrer": repeated("smith", "jones")}, ["acl"]),
    ],
)
def test_clear_findings_are_trained_by_default(tmp_path, columns, tasks):
    assert read(tmp_path, columns).chosen_tasks(None) == tasks


@pytest.mark.parametrize(
    ("columns", "doubted"),
    [
        ({"acl": HARD, "pain": GRADES}, "pain"),
        ({"acl": WORDS, "wear": GRADES}, "wear"),
        ({"acl": SOFT, "quality": SOFT}, "quality"),
        ({"n_slices": repeated(3, 4, 5)}, "n_slices"),
    ],
)
def test_a_column_that_may_be_a_finding_is_asked_about_and_can_be_named(tmp_path, columns, doubted):
    exams = read(tmp_path, columns)
    with pytest.raises(UserError, match=f"'{doubted}' may hold.*tasks="):
        exams.chosen_tasks(None)
    assert doubted in exams.tasks


def test_a_soft_finding_with_a_slip_is_not_passed_over(tmp_path):
    exams = read(tmp_path, {"a": SOFT, "b": with_slip(repeated(0.1, 0.7), "0..7")})
    with pytest.raises(UserError, match="in 'b', line 7"):
        exams.chosen_tasks(None)


def test_medmnist_class_numbers_are_read_as_stated(tmp_path):
    path = tmp_path / "d.npz"
    np.savez(path, train_images=np.ones((3, 8, 8), np.uint8), train_labels=[[10], [0], [2]])
    exams = read_exams(path)
    assert "kinds.label=classes" in exams.notes[0]
    with pytest.raises(UserError, match=r"kinds\.label=classes"):
        exams.require(["label"])
    exams = read_exams(path, kinds={"label": "classes"})
    assert (exams.target("label").classes, exams.labels(["label"]).tolist()) == (("0", "2", "10"), [[2], [0], [1]])
    assert read_exams(path, kinds={"label": "graded"}).target("label").grades == (0, 2, 10)
    assert read_exams(path, positive_from={"label": 2}).labels(["label"]).tolist() == [[1], [0], [1]]


def test_mrnet_sheets_hold_grades_and_soft_labels_across_splits(tmp_path):
    for number in range(12):
        write_stack(tmp_path / ("train" if number else "valid") / "axial" / f"{number:04d}.npy")
    for task, labels in {"kl": GRADES, "acl": SOFT}.items():
        lines = [f"{number},{label}\n" for number, label in enumerate(labels[:12])]
        (tmp_path / f"valid-{task}.csv").write_text(lines[0])
        (tmp_path / f"train-{task}.csv").write_text("".join(lines[1:]))
    exams = read_exams(tmp_path)
    assert exams.target("kl") == Target(kind="graded", grades=(0, 1, 2, 3))
    assert exams.rows[2].labels == {"acl": 0.9, "kl": 2}

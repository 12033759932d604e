"""What a manifest's columns are taken for."""

import numpy as np
import pytest

from kneetune.data.examine import examine
from kneetune.data.readers import read_exams
from kneetune.data.splits import SplitRule
from kneetune.errors import UserError
from tests.support import write_stack

ROWS = range(40)
LABELS = [row % 2 for row in ROWS]
PATIENTS = [f"p{row // 4}" for row in ROWS]


def sheet(folder, columns):
    columns = {"id": ROWS, "axial": [f"{row}.npy" for row in ROWS], **columns}
    lines = [columns, *zip(*columns.values(), strict=True)]
    (folder / "exams.csv").write_text("\n".join(",".join(map(str, line)) for line in lines))
    return folder / "exams.csv"


@pytest.mark.parametrize(
    "heading",
    ["patient_name", "pat_no", "Pat. Nr", "hospital number", "subject code", "case_id", "PatientName", "NHS number"],
)
@pytest.mark.parametrize("values", [PATIENTS, [row // 4 for row in ROWS]])
def test_a_column_that_names_patients_is_used(tmp_path, heading, values):
    exams = read_exams(sheet(tmp_path, {"acl": LABELS, heading: values}))
    assert {exam.id: exam.patient for exam in exams.rows} == {str(row): str(values[row]) for row in ROWS}
    assert exams.chosen_tasks(None) == ["acl"]


@pytest.mark.parametrize("heading", ["case", "Name", "surname", "oai_id", "study id", "anon_patient", "pt", "group"])
def test_a_column_that_may_name_patients_is_asked_about(tmp_path, heading):
    path = sheet(tmp_path, {"acl": LABELS, heading: PATIENTS})
    with pytest.raises(UserError, match=f"'{heading.lower()}' may name patients.*call it 'patient'"):
        read_exams(path)
    assert len(read_exams(path, labels=False)) == 40


def test_two_patient_columns_must_agree(tmp_path):
    names = [f"Nemo {patient}" for patient in PATIENTS]
    exams = read_exams(sheet(tmp_path, {"acl": LABELS, "patient_name": names, "PatientID": PATIENTS}))
    assert exams.rows[0].patient == "p0"
    exams = read_exams(sheet(tmp_path, {"acl": LABELS, "case_id": ROWS, "patient_name": names}))
    assert exams.rows[0].patient == "nemo p0"
    with pytest.raises(UserError, match="'patient_name' may name patients, and is the same in lines 2 and 3"):
        read_exams(sheet(tmp_path, {"acl": LABELS, "patient_name": names, "PatientID": ROWS}))


@pytest.mark.parametrize(
    ("heading", "values"),
    [
        ("patient_age", [40 + row // 3 for row in ROWS]),
        ("patient_sex", ["MF"[row % 2] for row in ROWS]),
        ("patient_name", ["ANONYMOUS"] * 40),
        ("pathology", [f"kind {row % 9}" for row in ROWS]),
        ("patella", [f"type {row % 5}" for row in ROWS]),
        ("site", [row % 2 for row in ROWS]),
        ("reader", [row % 10 for row in ROWS]),
        ("scanner_id", [row % 10 for row in ROWS]),
        ("hospital number", [row % 3 + 1 for row in ROWS]),
        ("scan_id", [f"s{row}" for row in ROWS]),
    ],
)
def test_other_columns_stop_nobody(tmp_path, heading, values):
    exams = read_exams(sheet(tmp_path, {"acl": LABELS, heading: values}))
    assert {exam.patient for exam in exams.rows} == {None}
    assert exams.chosen_tasks(None) == ["acl"]


@pytest.mark.parametrize("heading", ["female", "is_male", "exclude", "is_test"])
def test_a_covariate_is_a_task_only_if_named_and_is_never_suggested(tmp_path, heading):
    exams = read_exams(sheet(tmp_path, {heading: LABELS, "tear": LABELS}))
    with pytest.raises(UserError, match=rf"'{heading}' holds 0s and 1s.*tasks=\[tear\]"):
        exams.chosen_tasks(None)
    with pytest.raises(UserError, match=r"Choose from: tear\.$"):
        exams.require(["xyz"])
    exams.require([heading])

    exams = read_exams(sheet(tmp_path, {heading: LABELS, "reader": [row % 5 for row in ROWS]}))
    with pytest.raises(UserError, match="no column is a usable label") as caught:
        exams.chosen_tasks(None)
    assert "tasks=" not in str(caught.value)
    assert "positive_from" not in str(caught.value)


def test_findings_in_words_are_read_or_asked_about(tmp_path):
    exams = read_exams(sheet(tmp_path, {"acl": LABELS, "meniscus": [("negative", "Positive")[n] for n in LABELS]}))
    np.testing.assert_array_equal(*exams.labels(["acl", "meniscus"]).T)
    exams = read_exams(sheet(tmp_path, {"acl": LABELS, "meniscus": [("intact", "torn")[n] for n in LABELS]}))
    with pytest.raises(UserError, match=r"'meniscus' may hold classes.*kinds.meniscus=classes"):
        exams.chosen_tasks(None)


@pytest.mark.parametrize(("task", "positive_from"), [("acl", {}), ("kl", {"kl": 2}), ("wear", {"wear": 2})])
def test_unrelated_columns_and_their_order_leave_the_splits_alone(tmp_path, task, positive_from):
    random = np.random.default_rng(0)
    for row in ROWS:
        write_stack(tmp_path / f"{row}.npy", row)

    def folds(columns):
        exams = read_exams(sheet(tmp_path, columns), positive_from=positive_from)
        return examine(exams, [task], ["axial"], SplitRule()).splits.fold.tolist()

    labels = {task: random.integers(5 if positive_from else 2, size=40)}
    before = folds(labels)
    for heading, highest in [("reader", 9), ("scanner", 1), ("female", 1), ("age", 90), ("anything", 9)]:
        unrelated = {heading: random.integers(highest + 1, size=40)}
        assert folds(labels | unrelated) == folds(unrelated | labels) == before

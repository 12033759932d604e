"""Grades, classes, soft labels and missing series, from a search to a prediction."""

import json

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn import metrics as reference

import kneetune
from kneetune.cli.main import main
from kneetune.data.exams import PLANES
from tests.labelled_phantoms import CLASSES, write_labelled_phantoms
from tests.support import plan_for, search_without_ray, summary_of

EVERY_KIND = "tasks=[grade,tear,effusion,reported]"
PLAIN = ["trial.augment_p=0", "trial.schedule=cosine"]


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    return write_labelled_phantoms(tmp_path_factory.mktemp("labelled"), 400)


@pytest.fixture(scope="module")
def unseen(tmp_path_factory):
    return write_labelled_phantoms(tmp_path_factory.mktemp("unseen"), 400, seed=1)


@pytest.fixture(scope="module")
def run(manifest, tmp_path_factory):
    out = tmp_path_factory.mktemp("shared") / "run"
    search_without_ray(manifest, out, EVERY_KIND, "multitask=true", "trial.epochs=5", *PLAIN)
    return out


def edited(manifest, name, change):
    table = pd.read_csv(manifest, keep_default_na=False)
    change(table).to_csv(manifest.with_name(name), index=False)
    return manifest.with_name(name)


def test_one_network_a_plane_learns_every_kind(run):
    tasks = summary_of(run)["tasks"]
    assert {task: (found["kind"], found["objective"]) for task, found in tasks.items()} == {
        "effusion": ("binary", "auc"),
        "grade": ("graded", "qwk"),
        "reported": ("binary", "auc"),
        "tear": ("classes", "auc"),
    }
    assert len(list(run.glob("export/*.safetensors"))) == 3
    for found in tasks.values():
        assert list(found["planes"]) == list(PLANES)
        assert found["test"]["exams"] == 80 > max(plane["test"]["exams"] for plane in found["planes"].values())
        assert min(found[score]["auc"] for score in ("tuning", "corrected", "test")) > 0.85
    assert tasks["grade"]["corrected"]["qwk"] < tasks["grade"]["tuning"]["qwk"]
    assert "Confusion, on the test split" in (run / "report.html").read_text()


def test_the_export_predicts_what_was_scored(run, manifest):
    test_ids = pd.read_csv(run / "splits.csv").query("split == 'test'")["id"]
    rows = edited(manifest, "test.csv", lambda table: table[table["id"].isin(test_ids)])
    table, truth = kneetune.load(run).predict(rows), pd.read_csv(rows, index_col="id")
    scores = {task: found["test"] for task, found in summary_of(run)["tasks"].items()}

    assert reference.confusion_matrix(truth["grade"], table["grade"]).tolist() == scores["grade"]["confusion"]
    assert reference.confusion_matrix(truth["tear"], table["tear"]).tolist() == scores["tear"]["confusion"]
    by_class = table[[f"tear_{name}" for name in sorted(CLASSES)]]
    assert reference.log_loss(truth["tear"], by_class) == pytest.approx(scores["tear"]["log_loss"], abs=0.01)
    assert ((truth["reported"] - table["reported"]) ** 2).mean() == pytest.approx(scores["reported"]["brier"], abs=1e-3)
    assert table["planes"].tolist() == ["+".join(has.index[has]) for _, has in truth[list(PLANES)].notna().iterrows()]


def test_every_new_exam_is_scored_and_the_ensemble_beats_each_plane_on_that_planes_exams(run, unseen, tmp_path):
    assert main(["evaluate", str(run), f"data={unseen}", f"out={tmp_path}"]) == 0
    table, truth = pd.read_csv(tmp_path / "predictions.csv", index_col="id"), pd.read_csv(unseen, index_col="id")
    assert len(table) == 400 and table.notna().all().all()
    assert "'=complete" in set(table["tear"])

    def kappa(calls):
        return reference.cohen_kappa_score(truth["grade"][calls.index], calls.astype(int), weights="quadratic")

    scored = json.loads((tmp_path / "summary.json").read_text())["tasks"]["grade"]["test"]
    assert scored["qwk"] == pytest.approx(kappa(table["grade"]))
    for plane in PLANES:
        (member,) = run.glob(f"export/*-{plane}.yaml")
        alone = kneetune.load(member).predict(unseen)["grade"].dropna()
        assert alone.index.equals(truth[plane].dropna().index)
        assert kappa(table["grade"][alone.index]) > kappa(alone) + 0.02


def test_one_exam_may_lack_a_plane_but_must_say_so(run, unseen):
    model, row = kneetune.load(run), pd.read_csv(unseen).dropna().iloc[0]
    planes = {plane: np.load(unseen.with_name(row[plane])) for plane in PLANES}
    assert model.predict_exam(planes | {"axial": None})["planes"] == "coronal+sagittal"
    assert model.predict_exam(planes)["planes"] == "axial+coronal+sagittal"
    with pytest.raises(kneetune.UserError, match="has no plane 'axial'"):
        model.predict_exam({"axail": planes.pop("axial"), **planes})


def test_evaluate_matches_classes_by_name(run, unseen, tmp_path, capsys):
    two = edited(unseen, "two.csv", lambda table: table[table["tear"] != "=complete"].head(60))
    assert main(["evaluate", str(run), f"data={two}", f"out={tmp_path}"]) == 0
    scores = json.loads((tmp_path / "summary.json").read_text())["tasks"]["tear"]["test"]
    assert scores["accuracy"] > 0.8 and scores["aucs"]["=complete"] is None

    other = edited(unseen, "other.csv", lambda table: table.head(60).replace("intact", "normal"))
    assert main(["evaluate", str(run), f"data={other}", f"out={tmp_path}"]) == 2
    assert "the class 'normal', which the model does not know" in capsys.readouterr().err


def test_evaluate_refuses_grades_on_another_scale_and_a_cut_of_a_graded_model(run, unseen, tmp_path, capsys):
    shifted = edited(unseen, "shifted.csv", lambda table: table.assign(grade=pd.to_numeric(table["grade"]) + 1))
    assert main(["evaluate", str(run), f"data={shifted}", f"out={tmp_path}"]) == 2
    assert "the model grades 'grade' from 1 to 4" in capsys.readouterr().err
    assert main(["evaluate", str(run), f"data={unseen}", f"out={tmp_path}", "positive_from.grade=2"]) == 2
    assert "was not trained on 'grade' as a yes or no" in capsys.readouterr().err


def test_grades_go_through_asha_folds_and_train_and_a_plane_may_be_absent_from_the_test_split(manifest, tmp_path):
    def without_axial_in_test(table):
        table = table.head(130).assign(split=np.where(np.arange(130) < 100, "train", "test"))
        table.loc[100:, "axial"] = ""
        return table[(table["axial"] != "") | (table["coronal"] != "")]

    data = edited(manifest, "declared.csv", without_axial_in_test)
    keys = ["tasks=[grade]", "planes=[axial,coronal]", "folds=2", "trial.epochs=2", "asha.first_rung=1"]
    summary = search_without_ray(data, tmp_path / "run", *keys, "vary.lr=[0.003,0.0001,0.00001,0.000001]", *PLAIN)
    found = summary["tasks"]["grade"]
    assert summary["objective"] == "qwk" and summary["search"]["trials"]["stopped"]
    assert found["planes"]["axial"]["test"] is None
    assert found["test"]["exams"] == found["planes"]["coronal"]["test"]["exams"]
    assert main(["select", str(tmp_path / "run")]) == main(["report", str(tmp_path / "run"), f"data={data}"]) == 0

    assert (
        main(["train", str(tmp_path / "run/export/grade-coronal.yaml"), f"data={data}", f"out={tmp_path / 'again'}"])
        == 0
    )
    assert summary_of(tmp_path / "again")["tasks"]["grade"]["kind"] == "graded"


def test_a_cut_task_learns_from_the_grades_outside_the_test_split_and_a_stacked_network_takes_gaps(manifest, tmp_path):
    def a_new_grade_in_test(table):
        table = table.head(150).assign(split=np.where(np.arange(150) < 120, "train", "test"))
        table.loc[149, "grade"] = 5
        return table

    data = edited(manifest, "cut.csv", a_new_grade_in_test)
    keys = ["tasks=[grade]", "positive_from.grade=3", "planes=[axial+coronal+sagittal]", "trial.slice_input=stacked"]
    found = search_without_ray(data, tmp_path, *keys, "trial.slices=1", *PLAIN)["tasks"]["grade"]
    assert (found["kind"], found["test"]["exams"]) == ("binary", 30)
    member = yaml.safe_load((tmp_path / "export/grade-axial+coronal+sagittal.yaml").read_text())
    assert member["targets"]["grade"]["grades"] == [1, 2, 3, 4]
    assert list(kneetune.load(tmp_path).predict(data)) == ["grade", "planes"]


def test_a_network_for_each_task_can_start_from_a_shared_one(run, manifest):
    plan = plan_for(manifest, f"base={run}", "tasks=[tear]", "vary.augment_p=[0.5]")
    assert [cell.name for cell in plan.cells] == [f"tear-{plane}" for plane in PLANES]
    assert {(part.default.schedule, part.default.augment_p) for part in plan.cells.values()} == {("cosine", 0)}


def test_joint_shares_a_network_and_the_papers_spaces_do_not(manifest):
    def cells(*keys):
        plan = plan_for(manifest, "tasks=[grade,tear]", "planes=[axial]", *keys)
        return {cell.task: plan.objective(cell) for cell in plan.cells}

    joint = ["space=joint", "trials=1", "trial.image_size=32", "trial.slice_input=single"]
    assert cells(*joint) == {"grade+tear": "auc"}
    assert cells(*joint, "multitask=false") == cells("trial.augment_p=0") == {"grade": "qwk", "tear": "auc"}
    with pytest.raises(kneetune.UserError, match="'qwk' cannot score the classes task 'tear'"):
        cells("objective=qwk")

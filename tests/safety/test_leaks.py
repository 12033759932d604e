"""No score is called a test score if its exams trained or tuned the model, or chose its recipe."""

import shutil

import numpy as np
import pandas as pd
import pytest

from kneetune.cli.main import main
from kneetune.data.splits import SplitRule
from kneetune.errors import UserError
from tests.support import ONE_UNET, UNET, search_without_ray, summary_of

QUICK = ["trial.augment_p=0", "trial.epochs=1"]


def write_exams(folder, phantoms, numbers, prefix="e", convert=lambda stack: stack, patient=lambda number: number):
    """A manifest of these phantoms, under ids that start with `prefix`."""
    folder.mkdir(exist_ok=True)
    rows = []
    for number in numbers:
        (file,) = phantoms.glob(f"*/axial/{number:04d}.npy")
        np.save(folder / f"{number}.npy", convert(np.load(file)))
        rows.append([f"{prefix}{number}", f"{prefix}p{patient(number)}", f"{number}.npy", 1 - number % 2])
    pd.DataFrame(rows, columns=["id", "patient", "axial", "acl"]).to_csv(folder / "exams.csv", index=False)
    return folder / "exams.csv"


def numbers_in(run, *splits):
    table = pd.read_csv(run / "splits.csv")
    return {int(name[1:]) for name in table["id"][table["split"].isin(splits)]}


def as_float(stack):
    return stack.astype(np.float32) / 255


@pytest.fixture(scope="module")
def run(phantoms, tmp_path_factory):
    folder = tmp_path_factory.mktemp("leaks")
    search_without_ray(write_exams(folder / "data", phantoms, range(50)), folder / "run", *QUICK)
    return folder / "run"


def evaluate(export, data, out):
    return main(["evaluate", str(export), f"data={data}", f"out={out}"])


@pytest.mark.parametrize("model", ["export", "export/acl-axial.yaml"])
def test_evaluate_refuses_the_training_exams_under_any_id_and_type(run, phantoms, tmp_path, capsys, model):
    seen = sorted(numbers_in(run, "train", "tuning"))[:30]
    data = write_exams(tmp_path / "data", phantoms, seen, "x", as_float)
    assert evaluate(run / model, data, tmp_path / "out") == 2
    assert "all 30 of its labelled exams trained or tuned" in capsys.readouterr().err
    assert not (tmp_path / "out/summary.json").exists()


def test_evaluate_leaves_out_training_exams_and_their_patients_and_counts_them(run, phantoms, tmp_path, capsys):
    seen = sorted(numbers_in(run, "train", "tuning"))[:7]
    second_exam = {60: seen[0]}  # a new image of a patient who was trained on
    data = write_exams(
        tmp_path / "a", phantoms, [*seen, *range(60, 80)], "x", as_float, lambda n: second_exam.get(n, n)
    )
    assert evaluate(run, data, tmp_path / "mixed") == 0
    assert "Left out: 8 exams" in capsys.readouterr().out
    assert evaluate(run, write_exams(tmp_path / "b", phantoms, range(61, 80), "x", as_float), tmp_path / "new") == 0
    mixed, new = summary_of(tmp_path / "mixed"), summary_of(tmp_path / "new")
    assert [(s["training_data"], s["left_out"]) for s in (mixed, new)] == [(True, 8), (False, 0)]
    assert mixed["tasks"] == new["tasks"]


def test_a_segmenter_knows_its_training_volumes_too(volumes, tmp_path):
    summary = search_without_ray(volumes, tmp_path / "run", *UNET, *ONE_UNET, "planes=[sagittal]", "trial.epochs=1")
    assert evaluate(tmp_path / "run", volumes, tmp_path / "out") == 0
    scored, test = summary_of(tmp_path / "out"), summary["tasks"]["mask"]["test"]
    assert (scored["left_out"], scored["tasks"]["mask"]["test"]["exams"]) == (15 - test["exams"], test["exams"])


def train(export, data, out):
    assert main(["train", str(export), f"data={data}", f"out={out}", "resources.gpus=0"]) == 0


def test_train_never_tests_on_what_chose_the_recipe_in_any_generation(run, phantoms, tmp_path):
    seen = numbers_in(run, "train", "tuning")
    train(run, write_exams(tmp_path / "a", phantoms, range(30, 80), "x", as_float), tmp_path / "second")
    tested = numbers_in(tmp_path / "second", "test")
    assert len(tested) >= 8 and not tested & seen

    seen |= numbers_in(tmp_path / "second", "train", "tuning")
    train(tmp_path / "second", write_exams(tmp_path / "b", phantoms, range(80), "y"), tmp_path / "third")
    tested = numbers_in(tmp_path / "third", "test")
    assert len(tested) >= 8 and not tested & seen


def test_train_on_nothing_new_has_no_test_score(run, phantoms, tmp_path):
    train(run, write_exams(tmp_path / "a", phantoms, numbers_in(run, "train", "tuning")), tmp_path / "again")
    summary = summary_of(tmp_path / "again")
    assert summary["tasks"]["acl"]["test"] is None
    assert "kept out of the test split" in " ".join(summary["notes"])


def test_an_export_holds_no_id(run):
    ids = pd.read_csv(run / "splits.csv")[["id", "patient"]].to_numpy().ravel()
    for file in (run / "export").glob("*.[jy]*"):
        words = set(file.read_text().replace('"', " ").replace("'", " ").split())
        assert not words & set(ids)


def test_a_run_keeps_its_saved_splits_unless_the_data_now_speaks_against_them(run, phantoms, tmp_path, monkeypatch):
    copy = shutil.copytree(run, tmp_path / "run")
    monkeypatch.setattr("kneetune.search.planning.cohort.split_rule", lambda *_, **__: SplitRule(0.4, 0.4, 1))
    data = write_exams(tmp_path / "data", phantoms, range(50))
    assert search_without_ray(data, copy, *QUICK) == summary_of(run)

    one_patient = {min(numbers_in(run, "test")): min(numbers_in(run, "train"))}
    write_exams(tmp_path / "data", phantoms, range(50), patient=lambda number: one_patient.get(number, number))
    with pytest.raises(UserError, match="its splits no longer fit the data"):
        search_without_ray(data, copy, *QUICK)

"""Whole runs on real files and networks, and what other teams do with their exports."""

import json
import shutil
from pathlib import Path

import jsonschema
import numpy as np
import pandas as pd
import pytest
import timm
import yaml
from safetensors.torch import save_file
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import kneetune
from kneetune.cli.main import main
from kneetune.errors import UserError
from kneetune.runs.folder import RunFolder
from kneetune.search.config.parse import flatten
from tests.support import GRID, ONE_TRIAL, epochs_of, interrupt_after, search_without_ray, summary_of, write_stack


def read_yaml(path):
    return yaml.safe_load(path.read_text())


def run_test_probabilities(run, task="acl"):
    """The ensemble's test probabilities, worked out from the run's saved outputs and the exported numbers."""
    outputs, joiner = pd.read_parquet(run / "test.parquet"), read_yaml(run / "export/ensemble.yaml")["tasks"][task]
    total = joiner["intercept"]
    for item in joiner["inputs"]:
        trial = read_yaml(run / "export" / item["model"])["provenance"]["trial"]
        own = outputs[(outputs["trial"] == trial) & (outputs["output"] == task)]
        total = total + item["weight"] * logit(own.groupby("exam")["value"].mean())
    return expit(total)


def predict(export, data, out):
    assert main(["predict", str(export), f"data={data}", f"out={out}"]) == 0
    return pd.read_csv(out, dtype={"id": str}, index_col="id")


def test_the_run_folder(finished_run):
    trials = pd.read_csv(finished_run / "trials.csv", dtype={"trial": str})
    assert list(trials)[:8] == ["trial", "task", "plane", "augment_p", "status", "epochs_run", "best_epoch", "score"]
    assert set(trials["status"]) == {"finished", "stopped"}
    epochs = epochs_of(finished_run)
    assert epochs.groupby("trial")["score"].max().to_dict() == trials.set_index("trial")["score"].to_dict()
    for plane, winner in summary_of(finished_run)["tasks"]["acl"]["planes"].items():
        assert winner["tuning"]["auc"] == pytest.approx(trials[trials["plane"] == plane]["score"].max())


def test_an_export_copied_elsewhere_predicts_the_runs_test_probabilities(finished_run, phantoms, tmp_path):
    export = shutil.copytree(finished_run / "export", tmp_path / "elsewhere")
    unlabelled = shutil.copytree(phantoms / "valid", tmp_path / "new")
    table, expected = predict(export, unlabelled, tmp_path / "p.csv"), run_test_probabilities(finished_run)
    assert list(table) == ["acl"]
    assert list(table.index) == list(expected.index)
    np.testing.assert_allclose(table["acl"], expected, atol=1e-5)
    labels = pd.read_csv(phantoms / "valid-acl.csv", header=None)[1]
    assert roc_auc_score(labels, table["acl"]) == pytest.approx(summary_of(finished_run)["tasks"]["acl"]["test"]["auc"])


def test_the_python_api_agrees_and_names_unfamiliar_or_incomplete_exams(finished_run, phantoms):
    model, expected = kneetune.load(finished_run / "export"), run_test_probabilities(finished_run)
    np.testing.assert_allclose(model.predict(phantoms / "valid")["acl"], expected, atol=1e-5)
    exam = {plane: np.load(phantoms / "valid" / plane / "0060.npy") for plane in model.planes}
    assert model.predict_exam({plane.title(): stack for plane, stack in exam.items()}) == model.predict_exam(exam)
    for wrong, complaint in [
        ({"axial": None}, "at least one of"),
        ({"axial": "0060.npy"}, "not paths"),
        (exam | {"AXIAL": None}, "a plane twice"),
    ]:
        with pytest.raises(UserError, match=complaint):
            model.predict_exam(wrong)
    assert model.predict_exam(exam) == pytest.approx({"acl": expected["0060"]}, abs=1e-5)
    with pytest.warns(kneetune.UnfamiliarExams, match="axial: slices is 40, trained on 2 to 4"):
        model.predict_exam(exam | {"axial": exam["axial"][[0] * 40]})
    with pytest.raises(kneetune.UserError, match="no plane 'coronal'"):
        model.predict_exam({"axial": exam["axial"]})


def test_predict_names_the_file_that_is_missing(finished_run, phantoms, tmp_path, capsys):
    data = shutil.copytree(phantoms / "valid", tmp_path / "new")
    (data / "coronal" / "0061.npy").unlink()
    assert main(["predict", str(finished_run / "export"), f"data={data}", f"out={tmp_path / 'p.csv'}"]) == 2
    assert "coronal/0061.npy: no such file" in capsys.readouterr().err


def test_predict_overwrites_its_own_output_but_no_label_sheet(finished_run, phantoms, tmp_path):
    for _ in range(2):
        predict(finished_run / "export", phantoms / "valid", tmp_path / "p.csv")
    (tmp_path / "labels.csv").write_text("id,acl\n0060,1\n")
    assert main(["predict", str(finished_run), f"data={phantoms}", f"out={tmp_path / 'labels.csv'}"]) == 2
    assert (tmp_path / "labels.csv").read_text() == "id,acl\n0060,1\n"


def test_evaluate_on_the_test_exams_gives_the_runs_test_scores(finished_run, phantoms, tmp_path):
    assert main(["evaluate", str(finished_run / "export"), f"data={phantoms / 'valid'}", f"out={tmp_path}"]) == 0
    scores, expected = (summary_of(folder)["tasks"]["acl"]["test"] for folder in (tmp_path, finished_run))
    assert scores.pop("intervals")["auc"] == pytest.approx(expected.pop("intervals")["auc"])
    assert scores == pytest.approx(expected, abs=1e-5)
    assert not summary_of(tmp_path)["training_data"]
    assert main(["evaluate", str(finished_run / "export"), f"data={phantoms}", f"out={tmp_path}"]) == 0
    again = summary_of(tmp_path)
    assert (again["training_data"], again["left_out"], again["tasks"]["acl"]["test"]["exams"]) == (True, 60, 20)


def test_the_export_stands_alone_and_fits_its_schema(finished_run, phantoms):
    export = finished_run / "export"
    schema = json.loads((export / "schema.json").read_text())
    assert {file.suffix for file in export.iterdir()} == {".yaml", ".safetensors", ".json"}
    for file in export.glob("*.yaml"):
        jsonschema.validate(read_yaml(file), schema)
        texts = [value for value in flatten(read_yaml(file)).values() if isinstance(value, str)]
        assert not [text for text in texts if text.startswith("/") or text in RunFolder(finished_run).exams.index]
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(read_yaml(export / "ensemble.yaml") | {"tasks": {"acl": {}}}, schema)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("version: 2", "version: 3", "format version 3"),
        ("file: acl-axial", "file: ../acl-axial", "weights.file"),
        ("file: acl-axial", "file: acl-coronal", "not the file that was exported"),
        ("backbone: test_resnet", "backbone: test_efficientnet", "does not fit"),
        ("backbone: test_resnet", "backbone: !!python/name:os.getcwd ''", "not valid YAML"),
        ("  mean: 0.", "  mean: 0.1", "preprocessing was edited"),
    ],
)
def test_a_damaged_export_is_refused(finished_run, phantoms, tmp_path, old, new, cause):
    file = shutil.copytree(finished_run / "export", tmp_path / "export") / "acl-axial.yaml"
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(UserError, match=cause):
        kneetune.load(file.parent).predict(phantoms / "valid")


@pytest.mark.parametrize("file", ["acl-coronal.yaml", "ensemble.yaml"])
def test_train_reproduces_the_winners(finished_run, phantoms, tmp_path, file):
    arguments = [str(finished_run / "export" / file), f"data={phantoms}", f"out={tmp_path}", "resources.gpus=0"]
    assert main(["train", *arguments, "settings=exported"]) == 0
    found, expected = (summary_of(folder)["tasks"]["acl"] for folder in (tmp_path, finished_run))
    assert len(found["planes"]) == (2 if file == "ensemble.yaml" else 1)
    for plane, winner in found["planes"].items():
        assert winner["tuning"] == expected["planes"][plane]["tuning"]
        weights = Path("export") / f"acl-{plane}.safetensors"
        assert (tmp_path / weights).read_bytes() == (finished_run / weights).read_bytes()


def test_the_test_split_changes_nothing_in_the_export_but_its_scores(finished_run, phantoms, tmp_path):
    data = shutil.copytree(phantoms, tmp_path / "data")
    for seed, file in enumerate(data.glob("valid/*/*.npy")):
        write_stack(file, seed, shape=(9, 70, 50))
    for file in data.glob("valid-*.csv"):
        file.write_text("".join(f"{number:04d},{int(number % 3 == 0)}\n" for number in range(60, 80)))
    search_without_ray(data, tmp_path / "run", *GRID)
    for file in (finished_run / "export").iterdir():
        other = tmp_path / "run" / "export" / file.name
        if file.suffix == ".yaml":
            before, after = flatten(read_yaml(file)), flatten(read_yaml(other))
            changed = {key for key in before | after if before[key] != after[key]}
            assert changed
            assert all(".test." in key or key in ("provenance.data_fingerprint", "notes") for key in changed)
            assert [note for note in after.get("notes", []) if "test split" not in note] == [
                note for note in before.get("notes", []) if "test split" not in note
            ]
        else:
            assert file.read_bytes() == other.read_bytes()


def test_an_interrupted_run_resumes_to_the_same_result(finished_run, phantoms, tmp_path):
    for epochs in (4, 12):
        with pytest.raises(KeyboardInterrupt):
            search_without_ray(phantoms, tmp_path, *GRID, refresh=interrupt_after(epochs))
    assert search_without_ray(phantoms, tmp_path, *GRID) == summary_of(finished_run)
    pd.testing.assert_frame_equal(epochs_of(tmp_path), epochs_of(finished_run))


def test_another_run_a_second_driver_and_a_folder_of_the_users_are_refused(finished_run, phantoms, tmp_path):
    with pytest.raises(UserError, match=r"acl-axial\.lr: was 0\.003, now 0\.1"):
        search_without_ray(phantoms, finished_run, *GRID, "trial.lr=0.1", "dry_run=true")
    with RunFolder(finished_run).locked(), pytest.raises(UserError, match="another kneetune command"):
        search_without_ray(phantoms, finished_run, *GRID)
    (tmp_path / "export").mkdir()
    with pytest.raises(UserError, match="already holds export"):
        search_without_ray(phantoms, tmp_path, *GRID)


def test_select_rebuilds_the_export_from_a_moved_run_and_refuses_other_splits(finished_run, phantoms, tmp_path, capsys):
    moved = shutil.copytree(finished_run, tmp_path / "moved", ignore=shutil.ignore_patterns("export", "summary.json"))
    assert main(["select", str(moved)]) == 0
    (moved / "export" / "LICENCE").write_text("ours")
    assert main(["select", str(moved)]) == 0
    assert (moved / "export" / "LICENCE").read_text() == "ours"
    assert read_yaml(moved / "export/ensemble.yaml") == read_yaml(finished_run / "export/ensemble.yaml")
    search_without_ray(phantoms, tmp_path / "other", *ONE_TRIAL, "trial.epochs=1", "split.tuning=0.4")
    assert main(["select", str(moved), str(tmp_path / "other"), f"out={tmp_path / 'both'}"]) == 2
    assert "their splits differ" in capsys.readouterr().err


def test_with_folds_every_exam_is_scored_out_of_fold_and_the_fold_models_are_averaged(phantoms, tmp_path):
    summary = search_without_ray(phantoms, tmp_path, *ONE_TRIAL, "trial.epochs=1", "folds=3", "repeats=2")
    assert summary["tasks"]["acl"]["tuning"]["exams"] == 60
    assert len(pd.read_parquet(tmp_path / "test.parquet").groupby(["fold", "repeat"])) == 6
    table = predict(tmp_path / "export", phantoms / "valid", tmp_path / "p.csv")
    np.testing.assert_allclose(table["acl"], run_test_probabilities(tmp_path), atol=1e-5)


def test_the_papers_protocol_is_followed_and_labelled(phantoms, tmp_path):
    summary = search_without_ray(phantoms, tmp_path, *GRID, "vary.augment_p=[0,1]", "trial.epochs=2", "protocol=paper")
    found = summary["tasks"]["acl"]
    assert (summary["protocol"], summary["search"]["trials"]) == ("paper", {"finished": 4})
    assert (found["tuning"]["exams"], found["test"]) == (20, None)
    outputs = pd.read_parquet(tmp_path / "train.parquet").pivot(index="exam", columns="trial", values="value")
    inputs = outputs[[winner["trial"] for winner in found["planes"].values()]]
    expected = LogisticRegression(tol=1e-10).fit(inputs, pd.read_csv(phantoms / "train-acl.csv", header=None)[1])
    np.testing.assert_allclose([winner["weight"] for winner in found["planes"].values()], expected.coef_[0], atol=1e-4)


def test_a_manifest_with_missing_labels_odd_names_a_weights_file_and_a_joint_cell(phantoms, tmp_path):
    lines = ["id,patient,axial,coronal,=1+1,a/../b"]
    for number in range(60):
        files = [str(phantoms / "train" / plane / f"{number:04d}.npy") for plane in ("axial", "coronal")]
        second = "" if number % 5 == 0 else number % 3 // 2
        lines.append(f"@{number},p{number // 2},{','.join(files)},{number % 2},{second}")
    (tmp_path / "exams.csv").write_text("\n".join(lines))
    save_file(timm.create_model("test_resnet").state_dict(), tmp_path / "start.safetensors")
    fixed = ["trial.augment_p=0.5", "trial.epochs=1", f"trial.pretrained={tmp_path / 'start.safetensors'}"]
    run = tmp_path / "run"
    summary = search_without_ray(tmp_path / "exams.csv", run, *fixed, "planes=[axial+coronal]")
    assert summary["split_by"] == "patient"
    assert summary["tasks"]["a/../b"]["test"]["exams"] < summary["tasks"]["=1+1"]["test"]["exams"]
    assert ",'=1+1," in (run / "trials.csv").read_text()
    assert not any(str(tmp_path) in file.read_text() for file in (run / "export").glob("*.yaml"))
    table = predict(run / "export", tmp_path / "exams.csv", tmp_path / "p.csv")
    assert (list(table), table.index[0]) == (["'=1+1", "a/../b"], "'@0")


def test_one_network_can_serve_several_tasks(phantoms, tmp_path):
    summary = search_without_ray(phantoms, tmp_path, *ONE_TRIAL, "trial.epochs=1", "tasks=[acl+meniscus]")
    table = predict(tmp_path / "export", phantoms / "valid", tmp_path / "p.csv")
    assert list(summary["tasks"]) == ["acl", "meniscus"]
    np.testing.assert_allclose(table["meniscus"], run_test_probabilities(tmp_path, "meniscus"), atol=1e-5)

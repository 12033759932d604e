"""What each released format version wrote, on phantoms. Never regenerate a folder here: add the next version's.

v1/first_release is from 0.1.0. The rest of v1 is from 0.3.0, by the commands in commands.json, without its pages.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import kneetune
from kneetune.cli.main import main
from kneetune.data.preprocess import prepare
from kneetune.data.readers import read_exams
from kneetune.export.read import Export
from kneetune.files import digest
from kneetune.runs.folder import RunFolder
from kneetune.runs.storage import Storage
from kneetune.search.config.load import load_config
from kneetune.search.config.parse import flatten
from kneetune.search.driver import drive
from kneetune.search.execution.in_process import Workers
from kneetune.search.planning.identity import default_folder
from kneetune.search.planning.resume import plan_run
from tests.support import summary_of

V1 = Path(__file__).parent / "v1"
COMMANDS = json.loads((V1 / "commands.json").read_text())


@pytest.fixture
def here(tmp_path, monkeypatch):
    """A copy of v1, as the working folder."""
    monkeypatch.chdir(shutil.copytree(V1, tmp_path / "v1"))
    return Path.cwd()


def resume(name, *more):
    keys = [key for key in COMMANDS[name].split() if not key.startswith("budget=")]
    return drive(plan_run(load_config([*keys, *more])[0]), Workers())


def scores_of(run):
    """Every tuning and test figure that 0.3.0 reported of a run's networks."""
    flat = flatten(summary_of(run)["tasks"])
    return {key: value for key, value in flat.items() if ".planes." in key and isinstance(value, float)}


def assert_scores_stand(run):
    before, after = scores_of(V1 / run.name), scores_of(run)
    before = {key: value for key, value in before.items() if not key.endswith(".weight")}  # none is negative now
    assert len(before) > 10
    assert {key: after[key] for key in before} == pytest.approx(before)


@pytest.mark.parametrize("name", ["folds", "unfinished", "sampled"])
def test_an_exported_classifier_predicts_what_it_did(name):
    expected = pd.read_csv(V1 / f"predictions/{name}.csv")["acl"]
    np.testing.assert_allclose(kneetune.load(V1 / name).predict(V1 / "exams.csv")["acl"], expected, atol=1e-4)


def test_an_exported_segmenter_predicts_what_it_did():
    model, expected = kneetune.load(V1 / "segmenter"), np.load(V1 / "predictions/segmenter.npz")
    np.testing.assert_array_equal([mask for _, mask in model.predict(V1 / "volumes")], expected["masks"])
    plane, segmenter = model._segmenters[0]
    stack = read_exams(V1 / "volumes").rows[0].images[plane].load()
    found = segmenter(prepare(stack, segmenter.settings), stack)
    assert np.abs(found - expected["probabilities"]).mean() < 1e-4  # they are rounded to float16


def test_the_first_releases_export_predicts_what_it_did():
    exam = {"axial": (np.arange(3 * 24 * 22).reshape(3, 24, 22) ** 2 % 251).astype(np.uint8)}
    export = V1 / "first_release/export"
    assert kneetune.load(export / "acl-axial.yaml").predict_exam(exam)["acl"] == pytest.approx(0.5379028, abs=1e-4)
    assert kneetune.load(export).predict_exam(exam)["acl"] == pytest.approx(0.5729616, abs=1e-4)


@pytest.mark.parametrize("name", [*COMMANDS, "first_release"])
def test_a_run_opens_reports_and_selects(here, name):
    assert main(["status", name]) == main(["report", name]) == 0
    assert "The answer" in (here / name / "report.html").read_text()
    assert main(["select", name]) == 0
    assert_scores_stand(here / name)
    assert summary_of(here / name)["version"] == 2
    assert main(["report", name]) == 0
    assert "The answer" in (here / name / "report.html").read_text()
    weights = [{m.weights.sha256 for m in Export(folder / name).members.values()} for folder in (V1, here)]
    assert weights[0] == weights[1]


@pytest.mark.parametrize("name", ["folds", "sampled", "segmenter"])
def test_a_finished_run_resumes_without_training_and_its_export_learns_its_images(here, name):
    before = [(record.key, record.epochs) for record in RunFolder(name).records()]
    assert Export(name).seen_marks() is None
    assert resume(name, f"out={name}") == 0
    assert [(record.key, record.epochs) for record in RunFolder(name).records()] == before
    assert (here / name / "splits.csv").read_text() == (V1 / name / "splits.csv").read_text()
    assert_scores_stand(here / name)
    assert Export(name).seen_marks()


def test_an_unfinished_run_goes_on_from_its_optimizer_state_with_the_defaults_that_it_had(here, monkeypatch):
    (paused,) = [record for record in RunFolder("unfinished").records() if record.epochs]
    saved = torch.load(here / "unfinished/trials" / paused.key / paused.checkpoint / "state.pt")["members"][0][
        "optimizer"
    ]
    steps, step = [], torch.optim.Adam.step

    def noting(optimizer):
        steps.append({float(state["step"]) for state in optimizer.state.values()})
        return step(optimizer)

    monkeypatch.setattr(torch.optim.Adam, "step", noting)
    assert resume("unfinished", "out=unfinished", "vary.augment_p=[0.5]") == 0
    assert steps[0] == {float(saved["state"][0]["step"])} != {0}
    (record,) = RunFolder("unfinished").records()
    assert (record.key, record.status, record.epochs[:2]) == (paused.key, "finished", paused.epochs)
    assert resume("unfinished", "out=unfinished") == 0
    recipes = [record.settings for record in RunFolder("unfinished").records()]
    assert [(recipe.optimizer, recipe.lr, recipe.pixel_mean) for recipe in recipes] == [("adam", 1e-5, 0.449)] * 2
    assert (here / "unfinished/splits.csv").read_text() == (V1 / "unfinished/splits.csv").read_text()


def test_a_sampled_run_takes_more_trials(here):
    before = {record.key for record in RunFolder("sampled").records()}
    assert resume("sampled", "out=sampled", "trials=3") == 0
    after = {record.key for record in RunFolder("sampled").records()}
    assert len(after) == 3 and before < after


def test_a_run_under_its_default_name_is_found_again(here):
    folder = here / default_folder(RunFolder("unfinished").description)
    shutil.move("unfinished", folder)
    assert resume("unfinished") == 0
    assert list(folder.parent.iterdir()) == [folder]
    assert [record.status for record in RunFolder(folder).records()].count("finished") >= 1


def test_a_run_whose_folder_is_lost_comes_back_from_its_mirror(here):
    name = f"folds-{digest(RunFolder('folds').description.identity, str(here / 'folds'))[:8]}"
    shutil.move("folds", here / "storage/runs" / name)
    workers = Workers()
    workers.storage = Storage.at(str(here / "storage"))
    config, _ = load_config([*COMMANDS["folds"].split(), "out=folds"])
    assert drive(plan_run(config, workers.storage), workers) == 0
    assert_scores_stand(here / "folds")


def test_a_search_can_start_from_a_run_and_be_selected_with_it(here):
    keys = ["base=folds", "data=exams.csv", "out=next", "vary.augment_p=[0]", "trial.epochs=1", "resources.gpus=0"]
    assert drive(plan_run(load_config(keys)[0]), Workers()) == 0
    assert main(["select", "folds", "next", "out=both"]) == 0
    assert summary_of(here / "both")["search"]["trials"] == {"finished": 3}


def test_an_export_that_cannot_recognise_its_images_gives_no_score_that_may_rest_on_them(here, capsys):
    assert main(["evaluate", "folds", "data=exams.csv", "out=scored"]) == 2
    assert "the very data that this model was trained on" in capsys.readouterr().err
    assert main(["train", "folds", "data=exams.csv", "out=again", "trial.epochs=1", "resources.gpus=0"]) == 0
    summary = summary_of(here / "again")
    assert summary["tasks"]["acl"]["test"] is None
    assert "no test split was cut" in " ".join(summary["notes"])


def test_the_folders_of_check_and_select_are_still_theirs(here):
    assert main(["check", "data=exams.csv", "out=checked"]) == 0
    selection = here / "selected/selection.yaml"
    selection.write_text(selection.read_text().replace("/data/knees", str(here)))
    assert main(["report", "selected"]) == 0
    assert "The answer" in (here / "selected/report.html").read_text()
    assert main(["select", "folds", "out=selected"]) == 0

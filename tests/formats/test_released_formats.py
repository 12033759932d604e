"""Run folders as each released format version wrote them, on phantoms. Never regenerate one: add the next."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import kneetune
from kneetune.cli.main import main
from kneetune.runs.folder import RunFolder
from kneetune.search.config.parse import flatten
from kneetune.search.planning.identity import describe
from kneetune.trainables.settings import trial_key
from tests.support import ONE_TRIAL, plan_for, summary_of

V1 = Path(__file__).parent / "v1"


def test_a_version_1_export_predicts_what_it_did():
    exam = {"axial": (np.arange(3 * 24 * 22).reshape(3, 24, 22) ** 2 % 251).astype(np.uint8)}
    assert kneetune.load(V1 / "export/acl-axial.yaml").predict_exam(exam)["acl"] == pytest.approx(0.5379028, abs=1e-4)
    assert kneetune.load(V1 / "export").predict_exam(exam)["acl"] == pytest.approx(0.5729616, abs=1e-4)


def test_a_version_1_run_has_a_report_and_a_status(tmp_path):
    run = shutil.copytree(V1, tmp_path / "run")
    assert main(["report", str(run)]) == main(["status", str(run)]) == 0
    assert "The answer" in (run / "report.html").read_text()


def test_a_version_1_run_opens_whole_and_keeps_its_trial_keys(tmp_path):
    run = shutil.copytree(V1, tmp_path / "run")
    (record,) = RunFolder(run).records()
    assert (record.key, len(record.epochs)) == (trial_key(record.cell, record.settings), 12)
    assert main(["select", str(run)]) == 0
    before, after = (flatten(summary_of(folder)["tasks"]) for folder in (V1, run))
    for key in ("acl.tuning.auc", "acl.test.auc", "acl.test.brier", "acl.threshold", "acl.planes.axial.best_epoch"):
        assert after[key] == pytest.approx(before[key])


def test_a_version_1_runs_command_still_means_that_run(phantoms):
    keys = ["trial.backbone=test_efficientnet", "trial.epochs=12", "trial.slices=2", "trial.centre_crop=0.9"]
    plan, run = plan_for(phantoms, *ONE_TRIAL, *keys), RunFolder(V1)
    other_data = {key: run.description.identity[key] for key in ("data", "splits")}
    assert describe(plan).identity | other_data == run.description.identity
    assert [part.trials[0].key for part in plan.cells.values()] == [record.key for record in run.records()]

"""A model is a list of members, so a cell may export several trials, and their refits."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.special import expit

import kneetune
from kneetune.cli.main import main
from kneetune.export.write import write_export
from kneetune.report.page import page_text
from kneetune.runs.folder import RunFolder
from kneetune.search.config.load import load_config
from kneetune.search.planning.resume import plan_run
from kneetune.search.selection.members import usable_refits
from kneetune.search.selection.pool import Pool
from kneetune.search.selection.summary import choose, summarise
from kneetune.trainables.device import Device
from kneetune.trainables.trial import Trial
from tests.made_up import MadeUpRun, noise
from tests.support import (
    ONE_TRIAL,
    ONE_UNET,
    UNET,
    epochs_of,
    interrupt_after,
    plan_for,
    search_without_ray,
    specs_for,
    summary_of,
)

AVERAGED = ["tasks=[acl]", "planes=[axial]", "vary.augment_p=[0,0.1,0.5]", "scheduler=none", "members=4", "refits=2"]


def test_a_cell_exports_several_trials_and_predicts_what_was_scored(finished_run, phantoms, tmp_path):
    pool = Pool([RunFolder(finished_run)])
    choice = choose(pool, combinations=False)["acl"]
    axial, coronal = ([trial for trial in trials if trial.exportable] for trials in pool.cells.values())
    ensemble = choice.ensemble.like([*axial[:3], coronal[0]])
    choices = {"acl": replace(choice, ensemble=ensemble)}
    summary = summarise(pool, choices)
    write_export(tmp_path / "export", pool, choices, summary)

    members = summary.tasks["acl"].members
    assert list(members) == ["acl-axial", "acl-axial.2", "acl-axial.3", "acl-coronal"]
    assert len({member.weight for member in members.values() if member.plane == "axial"}) == 1
    predicted = kneetune.load(tmp_path).predict(phantoms / "valid")["acl"]
    np.testing.assert_allclose(predicted, ensemble.probabilities("test")[:, 0], atol=1e-5)
    alone = kneetune.load(tmp_path / "export/acl-axial.3.yaml").predict(phantoms / "valid")["acl"]
    np.testing.assert_allclose(alone, ensemble.alone(axial[2]).probabilities("test")[:, 0], atol=1e-5)
    assert f"axial {axial[2].record.key}" in page_text(pool, summary)


@pytest.fixture(scope="module")
def averaged(phantoms, tmp_path_factory):
    out = tmp_path_factory.mktemp("averaged") / "run"
    search_without_ray(phantoms, out, *AVERAGED)
    return out


def test_a_refit_trains_on_every_exam_outside_the_test_split_and_on_no_other(phantoms, monkeypatch):
    (spec,) = specs_for(phantoms, *ONE_TRIAL)
    trial = Trial(spec.model_copy(update={"refit": 1}), Device.find(gpu=False))
    seen, deal = [], trial.task.training_set
    monkeypatch.setattr(trial.task, "training_set", lambda rows: seen.extend(rows) or deal(rows))
    result = trial.step()
    assert seen == np.flatnonzero(plan_for(phantoms, *ONE_TRIAL).cohort.splits.names != "test").tolist()
    assert not result.figures.diverged and not len(result.rows)


def test_refits_are_exported_and_tested_and_their_stand_ins_give_the_tuning_score(averaged, phantoms, tmp_path):
    summary = summary_of(averaged)
    found = summary["tasks"]["acl"]
    winner, *others = found["members"].values()
    assert winner["trial"] == found["planes"]["axial"]["trial"]
    assert [member["stand_in"] is not None for member in others[:2]] == [True, True]
    assert any("The export holds refits" in note for note in summary["notes"])
    assert "and 2 refits" in (averaged / "report.html").read_text()
    assert yaml.safe_load((averaged / "export/acl-axial.2.yaml").read_text())["provenance"]["stand_in"]

    pool = Pool([RunFolder(averaged)])
    ensemble = choose(pool, combinations=False)["acl"].ensemble
    refit = ensemble.members[1]
    np.testing.assert_array_equal(refit.best_outputs, refit.stand_in.curve[len(refit.record.epochs) - 1])
    assert pool.runs[0].tuning_outputs(refit.record).empty
    predicted = kneetune.load(averaged).predict(phantoms / "valid")["acl"]
    np.testing.assert_allclose(predicted, ensemble.probabilities("test")[:, 0], atol=1e-5)
    assert epochs_of(averaged).query("refit > 0")["score"].isna().all()

    copy = shutil.copytree(averaged, tmp_path / "run")
    assert main(["clean", str(copy)]) == main(["select", str(copy)]) == main(["status", str(copy)]) == 0
    assert summary_of(copy)["tasks"]["acl"]["members"] == found["members"]


def test_an_interrupted_refit_goes_on_to_the_same_model(averaged, phantoms, tmp_path, monkeypatch):
    monkeypatch.setattr("kneetune.trainables.trial.SAVE_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        search_without_ray(phantoms, tmp_path, *AVERAGED, refresh=interrupt_after(9))
    assert sum(len(record.epochs) for record in RunFolder(tmp_path).records() if record.refit) == 1
    assert search_without_ray(phantoms, tmp_path, *AVERAGED)["tasks"] == summary_of(averaged)["tasks"]


def test_other_test_exams_change_nothing_in_an_average_but_its_test_scores(averaged, phantoms, tmp_path):
    data = shutil.copytree(phantoms, tmp_path / "data")
    for file in (data / "valid/axial").glob("*.npy"):
        np.save(file, np.load(file)[:, ::-1])
    labels = pd.read_csv(data / "valid-acl.csv", header=None, dtype=str)
    labels.assign(flipped=1 - labels.pop(1).astype(int)).to_csv(data / "valid-acl.csv", header=False, index=False)
    before, after = summary_of(averaged)["tasks"]["acl"], search_without_ray(data, tmp_path / "run", *AVERAGED)
    after = after["tasks"]["acl"]
    assert before["test"] != after["test"]
    assert all(before[key] == after[key] for key in ("members", "threshold", "tuning", "corrected"))


def test_a_refit_that_has_failed_to_learn_or_repeats_a_weak_trial_is_no_member(averaged):
    pool = Pool([RunFolder(averaged)])
    refit, stand_in = pool.refits[0].record, pool.refits[0].stand_in.record

    def with_epochs(record, **changes):
        return record.model_copy(update={"epochs": [epoch.model_copy(update=changes) for epoch in record.epochs]})

    assert usable_refits(stand_in, [(refit, stand_in)]) == [refit]
    assert not usable_refits(stand_in, [(with_epochs(refit, train_loss=9), stand_in)])
    assert not usable_refits(stand_in, [(refit, with_epochs(stand_in, score=0))])


def test_training_again_with_no_test_split_fits_on_all_the_data(finished_run, averaged, phantoms, tmp_path):
    for export, members in ((finished_run / "export/acl-axial.yaml", 1), (averaged, 3)):
        out = tmp_path / str(members)
        assert main(["train", str(export), f"data={phantoms}", f"out={out}", "split.test=0"]) == 0
        found = summary_of(out)["tasks"]["acl"]
        assert found["test"] is None and len(found["members"]) == members
        assert list(found["members"].values())[-1]["stand_in"]
        assert set(pd.read_csv(out / "splits.csv")["split"]) == {"train", "tuning"}
        assert len(list((out / "export").glob("*.safetensors"))) == members


def test_a_segmenters_refits_take_the_place_of_its_winners(volumes, tmp_path):
    found = search_without_ray(volumes, tmp_path / "run", *UNET, *ONE_UNET, "refits=1")["tasks"]["mask"]
    assert any(member["stand_in"] for member in found["members"].values())
    assert len({member["plane"] for member in found["members"].values()}) == len(found["members"])
    assert main(["evaluate", str(tmp_path / "run"), f"data={volumes}", f"out={tmp_path / 'scored'}"]) == 0
    assert summary_of(tmp_path / "scored")["tasks"]["mask"]["test"]["dice"] == pytest.approx(found["test"]["dice"])


def test_joint_searches_for_a_segmenter_where_the_data_has_only_masks(volumes):
    plan = plan_run(load_config(["space=joint", f"data={volumes}"])[0])
    assert {cell.task for cell in plan.cells} == {"mask"} and plan.has_portfolio
    assert load_config(["space=joint", "trial.network=unet"])[0].space == plan.config.space


def test_the_correction_covers_the_choice_of_members(tmp_path):
    """Twelve configs are equally good, and their errors are independent. Four have a true AUC of 0.80."""
    errors = []
    for seed in range(6):
        labels = np.arange(240) % 2.0

        def outputs(spec, epoch, labels=labels, seed=seed):
            return expit(0.6 * labels + noise(spec, (epoch, seed), len(labels)))

        run = MadeUpRun(tmp_path / str(seed), {"acl": labels}, ["axial"], "augment_p", np.arange(12) / 12, outputs)
        run.score_error = 1
        run.folder.begin(run.folder.description.model_copy(update={"members": 4}), run.folder.exams)
        pool = Pool([RunFolder(run.finish())])
        found = summarise(pool, choose(pool, combinations=False)).tasks["acl"]
        assert len(found.members) == 4
        errors.append([found.tuning.auc - 0.802, found.corrected.auc - 0.802])
    naive, corrected = np.mean(errors, axis=0)
    assert naive > 0.04 and abs(corrected) < 0.03

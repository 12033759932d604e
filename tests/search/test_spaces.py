"""The built-in spaces, and the ways in which a space can be written."""

import math

import pandas as pd
import pytest
import yaml

from kneetune.cli.main import main
from kneetune.errors import UserError
from kneetune.runs.folder import RunFolder
from kneetune.search.config.load import built_in_spaces, load_config
from kneetune.search.config.space import Space
from kneetune.search.planning.cohort import load_cohort
from kneetune.search.planning.inputs import Inputs
from kneetune.search.planning.plan import make_plan
from tests.support import ONE_TRIAL, epochs_of, interrupt_after, plan_for, search_without_ray, summary_of, trials_of

DEPTH = ["space=finetune_depth", "tasks=[acl]", "planes=[axial]", "trial.epochs=4", "trial.head=linear"]


def grid(*arguments):
    config, _ = load_config(["data=exams.csv", *arguments])
    return [config.trial.model_copy(update=point.values) for point in Space(config.vary).grid()], config


@pytest.mark.parametrize(
    ("space", "size"),
    [("optimizer", 6), ("backbone", 5), ("finetune_depth", 5), ("architecture", 7), ("segmentation", 24)],
)
def test_a_papers_grid_holds_its_default(space, size):
    recipes, config = grid(f"space={space}")
    assert len(set(recipes)) == size
    assert config.trial in recipes


@pytest.mark.parametrize("space", built_in_spaces())
def test_every_demo_plans_with_its_default_first_and_no_download(space):
    config, _ = load_config([f"space={space}"])
    plan = make_plan(config, load_cohort(config))
    assert all(plan.cells[cell].trials[0].default for cell in plan.cohort.cells)
    assert not any(s.pretrained and s.applies("pretrained") for part in plan.cells.values() for s in part.extremes)
    assert Space(config.vary).locate(config.trial) is not None


def test_options_can_be_chosen_pinned_and_varied_from_the_command_line():
    assert {s.optimizer for s in grid("space=optimizer", "vary.training=[SGD]")[0]} == {"sgd"}
    assert {s.lr for s in grid("space=optimizer", "trial.lr=0.5")[0]} == {0.5}
    assert {s.lr for s in grid("space=optimizer", "vary.lr=[0.1,0.2]")[0]} == {0.1, 0.2}
    assert {s.lr for s in grid("space=optimizer", "vary.training.sgd.lr=[0.1,0.2]")[0]} == {1e-5, 0.1, 0.2}
    assert [s.lr for s in grid("space=joint", "vary.lr=[0.1]")[0]][:1] == [0.1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("space=optimizer vary.training=[lion]", "has no option 'lion'"),
        ("space=optimizer vary.model.mrnet.backbon=x", "Did you mean 'vary.model.mrnet.backbone'"),
        ("vary.lr.low=0 vary.lr.high=1 vary.lr.log=true", "low above 0"),
        ("vary.image_size.low=32 vary.image_size.high=64", "needs a list or a step"),
        ("trial.loss=dice", "trial.loss: does not apply"),
        ("space=segmentation trial.backbone=resnet50", "trial.backbone: does not apply"),
        ("space=segmentation objective=auc", "cannot score a segmenter"),
        ("objective=dice", "cannot score a classifier"),
        ("trial.slice_ranges=31-70", "as in 31-70+91-110/160"),
        ("asha.first_rung=2.5", "asha.first_rung: should be an epoch"),
        ("asha.within=desing", "is not varied"),
        ("resources.max_disk=50", "a size with a unit"),
        ("base=nowhere", "is not a run folder"),
    ],
)
def test_a_bad_space_is_named(arguments, message, capsys):
    assert main(["search", *arguments.split()]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "first"),
    [
        (["trial.epochs=20"], 3),
        (["trial.epochs=20", "asha.first_rung=0.5"], 10),
        (["trial.epochs=20", "trial.warmup_steps=31"], 6),  # 6 steps an epoch
        (["trial.epochs=20", "vary.warmup_steps=[0,49]"], 9),
        (["trial.epochs=20", "vary.optimizer=[adam,sgd]"], 7),
        (["trial.epochs=20", "vary.optimizer=[adam,sgd]", "trials=9"], 7),
        (["trial.epochs=20", "vary.optimizer=[sgd]"], 3),
        (["trial.epochs=20", "trial.frozen_share=0.5"], 11),
    ],
)
def test_the_first_rung_waits_for_warm_ups_shared_stages_and_slower_optimizers(phantoms, arguments, first):
    (part,) = plan_for(phantoms, "tasks=[acl]", "planes=[axial]", *arguments).cells.values()
    assert part.ladder.rungs[0] == first


def test_a_shared_first_stage_is_trained_once_and_gives_what_an_unshared_one_does(phantoms, tmp_path):
    shared, arguments = tmp_path / "shared", [*DEPTH, "scheduler=none", "vary.depth=[B5,B3-B5,B1-B5]"]
    for epochs in (1, 1):  # a stop inside the stage, and one before it is handed on
        with pytest.raises(KeyboardInterrupt):
            search_without_ray(phantoms, shared, *arguments, refresh=interrupt_after(epochs))
    summary = search_without_ray(phantoms, shared, *arguments)
    assert (summary["search"]["epochs_run"], summary["search"]["epochs_without_stopping"]) == (2 + 3 * 2, 12)
    for depth in ("B5", "B3-B5"):
        search_without_ray(phantoms, tmp_path / depth, *DEPTH, f"trial.depth={depth}")
        together = epochs_of(shared).query("depth == @depth").drop(columns="depth").reset_index(drop=True)
        pd.testing.assert_frame_equal(together, epochs_of(tmp_path / depth))
    table = summary["tasks"]["acl"]["table"]
    assert [row["choices"]["depth"] for row in table] == ["B5", "B3-B5", "B1-B5"]
    slices = table[0]["planes"]["axial"]["slices"]
    assert (table[0]["test"]["exams"], slices["test"]["exams"] > 40, 0 <= slices["tuning"] <= 1) == (20, True, True)


def test_the_designs_share_a_table_and_do_not_stop_one_another(phantoms, tmp_path):
    arguments = ["space=architecture", "tasks=[acl,meniscus]", "planes=[axial,coronal]", "trial.epochs=2"]
    summary = search_without_ray(phantoms, tmp_path, *arguments, "vary.design.scratch.slicing.middle.centre_slices=3")
    trials = trials_of(tmp_path)
    assert trials.groupby("design")["plane"].count().to_dict() == {
        "pretrained": 4, "scratch": 8, "multi_plane": 2, "multi_task": 1,
    }  # fmt: skip
    assert (trials[trials["status"] == "finished"].groupby(["task", "plane", "design"]).size() == 1).all()
    assert (trials["status"] == "finished").sum() == 4 + 4 + 2 + 1
    rows = summary["tasks"]["meniscus"]["table"]
    assert [row["choices"]["design"] for row in rows] == [
        "pretrained",
        "scratch",
        "scratch",
        "multi_plane",
        "multi_task",
    ]
    assert list(rows[-1]["planes"]) == ["acl+meniscus-axial+coronal"]
    assert main(["evaluate", str(tmp_path), f"data={phantoms / 'valid'}", f"out={tmp_path / 'e'}"]) == 0
    again = summary_of(tmp_path / "e")["tasks"]["meniscus"]["test"]
    assert again["brier"] == pytest.approx(summary["tasks"]["meniscus"]["test"]["brier"], abs=1e-4)


def test_a_base_gives_each_cell_its_winner_and_its_splits(phantoms, tmp_path):
    first = ["tasks=[acl]", "planes=[axial,coronal]", "trial.augment_p=0.2", "trial.epochs=1", "split.tuning=0.4"]
    search_without_ray(
        phantoms, tmp_path / "a", *first, "vary.backbone=[test_resnet]", "per_plane.coronal.backbone=test_vit"
    )
    config, _ = load_config([f"base={tmp_path / 'a'}", "vary.augment_p=[0,1]", "trial.epochs=2", "split.tuning=0.1"])
    plan = make_plan(config, load_cohort(config))
    found = {c.plane: [(r.settings.backbone, r.settings.augment_p) for r in p.trials] for c, p in plan.cells.items()}
    assert [trials[0] for trials in found.values()] == [("test_resnet", 0.2), ("test_vit", 0.2)]
    assert sorted(found["coronal"]) == [("test_vit", p) for p in (0, 0.2, 1)]
    assert {r.settings.epochs for part in plan.cells.values() for r in part.trials} == {2}
    assert plan.cohort.splits.fold.tolist() == RunFolder(tmp_path / "a").exams["fold"].tolist()
    with pytest.raises(UserError, match="has no winner for meniscus-axial"):
        plan_for(phantoms, f"base={tmp_path / 'a'}", "tasks=[meniscus]")


def test_every_backbone_whose_weights_are_missing_is_named_before_training(phantoms, tmp_path):
    (tmp_path / "empty.pth").touch()
    files = [f"weights.{model}={tmp_path / 'empty.pth'}" for model in ("alexnet", "test_vit")]
    plan = plan_for(phantoms, *ONE_TRIAL, "vary.backbone=[alexnet,test_vit,test_resnet]", *files)
    with pytest.raises(UserError, match="2 problems"):
        Inputs(plan).prepare()
    with pytest.raises(UserError, match="Did you mean 'test_resnet'"):
        plan_for(phantoms, *ONE_TRIAL, "weights.test_resnt=false")


def test_the_papers_protocol_takes_the_papers_splits():
    assert grid("space=optimizer", "protocol=paper")[1].folds == 7
    assert grid("space=optimizer")[1].folds is None
    assert grid("space=segmentation", "protocol=paper")[1].split.test == 0.1


def test_a_dry_run_prints_the_cost_and_writes_nothing(phantoms, tmp_path, capsys):
    with pytest.raises(FileNotFoundError):
        search_without_ray(phantoms, tmp_path / "run", *DEPTH, "dry_run=true")
    printed = capsys.readouterr().out
    assert all(
        text in printed for text in ("5 trials", "about 11 epochs", "of training, from timed steps", "GB of disk")
    )
    assert not (tmp_path / "run").exists()


def test_a_budget_fits_the_epochs_once(phantoms, tmp_path, monkeypatch):
    (tmp_path / "mine.yaml").write_text("fit_budget: true\ntrials: 2\nvary: {lr: [0.1, 0.2]}\ntrial: {epochs: 900}")
    monkeypatch.setattr("tests.support.TINY", ["trial.backbone=test_resnet", "trial.pretrained=false", "folds=1"])
    arguments = [f"space={tmp_path / 'mine.yaml'}", "tasks=[acl]", "planes=[axial]"]
    for keys in (["budget=0.1s"], ["budget=100h", "fit_budget=false"]):
        search_without_ray(phantoms, tmp_path / "run", *arguments, *keys)
        assert yaml.safe_load((tmp_path / "run/config.yaml").read_text())["fitted"] == {"acl-axial": {"epochs": 1}}
    trials = trials_of(tmp_path / "run")
    assert sorted(trials["rerun"]) == [0, 0, 1, 1, 2, 2]  # the second budget has room to train both again
    assert trials["epochs_run"].max() == 1
    assert math.isfinite(summary_of(tmp_path / "run")["tasks"]["acl"]["test"]["auc"])

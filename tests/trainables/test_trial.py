import gc
import itertools
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score

from kneetune.data.phantoms import write_phantoms
from kneetune.data.readers import read_exams
from kneetune.data.splits import TEST
from kneetune.errors import DamagedFile
from kneetune.runs.checkpoints import CannotWrite, Destination
from kneetune.trainables.augment import Policy
from kneetune.trainables.device import Device
from kneetune.trainables.models.mrnet import MRNet
from kneetune.trainables.results import STATE, WEIGHTS
from kneetune.trainables.spec import TrialSpec
from kneetune.trainables.tasks.classification.predictor import Predictor
from kneetune.trainables.trial import Trial
from tests.support import ONE_TRIAL, python, specs_for

CPU = Device("cpu", torch.float32)
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


def held_out_auc(data, folder):
    """The exams that it is scored on are neither trained on nor used to pick its epoch."""
    recipe = ["optimizer=adamw", "schedule=cosine", "epochs=8", "augment_p=0", "pooling=feature_max"]
    (spec,) = specs_for(data, *ONE_TRIAL, *(f"trial.{setting}" for setting in recipe))
    trial = Trial(spec, CPU)
    for _ in range(spec.settings.epochs):
        trial.step()
    trial.save(folder)
    scored = trial.training.score([(spec, folder / WEIGHTS)], np.flatnonzero(trial.task.fold == TEST), gpu=False)
    return roc_auc_score(read_exams(data).labels(["acl"])[scored["row"], 0], scored["value"])


def test_a_classifier_learns_the_lesion_and_nothing_from_shuffled_labels(tmp_path):
    data = tmp_path / "data"
    write_phantoms(data, train=200, valid=200, size=32, slices=(2, 4))
    assert held_out_auc(data, tmp_path) > 0.8

    # As in a permutation test, every split is shuffled. Only a leak could then lift the score above chance.
    for sheet in data.glob("*-acl.csv"):
        table = pd.read_csv(sheet, names=["id", "label"], dtype=str)
        table["label"] = np.random.default_rng(0).permutation(table["label"])
        table.to_csv(sheet, header=False, index=False)
    assert held_out_auc(data, tmp_path) == pytest.approx(0.5, abs=0.15)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_disk_that_fills_after_the_weights_are_saved_is_named_as_the_cause(phantoms, tmp_path):
    (spec,) = specs_for(phantoms, *ONE_TRIAL, "trial.epochs=2")
    trial = Trial(spec, CPU)
    trial.step()

    def save(folder):
        (folder / STATE).symlink_to("/dev/full")
        trial.save(folder)

    (trial_folder := tmp_path / "trial").mkdir()
    with pytest.raises(CannotWrite, match="its disk is full"):
        Destination(str(trial_folder), None).write(1, save)
    assert not list(trial_folder.iterdir())


def test_a_checkpoint_that_falls_due_between_rungs_continues_exactly(phantoms, tmp_path, monkeypatch):
    clock = itertools.count(step=25)  # so each epoch takes 25 s, and a third unsaved one would pass a minute
    monkeypatch.setattr("kneetune.trainables.trial.time", SimpleNamespace(perf_counter=lambda: next(clock)))
    (spec,) = specs_for(phantoms, *ONE_TRIAL, "trial.epochs=5", "folds=2", "trial.weight_averaging=1")
    spec = spec.model_copy(update={"rungs": (1, 3)})
    unsaved, saving, resumed = (Trial(spec, CPU) for _ in range(3))
    expected = [unsaved.step() for _ in range(5)]

    assert [saving.step().save_due for _ in range(2)] == [False, True]
    saving.save(tmp_path)
    resumed.load(tmp_path)
    for trial in (saving, resumed):  # the one that saved goes on too
        results = [trial.step() for _ in range(3)]
        assert [result.save_due for result in results] == [False, True, True]
        assert [result.figures for result in results] == [result.figures for result in expected[2:]]
        np.testing.assert_array_equal(results[-1].outputs, expected[-1].outputs)
        torch.testing.assert_close(trial.best_weights, unsaved.best_weights, rtol=0, atol=0)


@pytest.mark.parametrize("name", [STATE, WEIGHTS])
def test_a_checkpoint_that_cannot_be_read_is_named(phantoms, tmp_path, name):
    (spec,) = specs_for(phantoms, *ONE_TRIAL)
    trial, file = Trial(spec, CPU), tmp_path / name
    trial.step()
    trial.save(tmp_path)
    whole = file.read_bytes()
    for damaged in (whole[: len(whole) // 2], bytes(len(whole)), b"", None):
        file.unlink()
        if damaged is not None:
            file.write_bytes(damaged)
        with pytest.raises(DamagedFile, match=re.escape(str(file))):
            Trial(spec, CPU).load(tmp_path)


def test_nothing_is_saved_from_a_cache_that_was_damaged_in_the_meantime(phantoms, tmp_path, monkeypatch):
    monkeypatch.setenv("KNEETUNE_CACHE", str(tmp_path / "cache"))
    (spec,) = specs_for(phantoms, *ONE_TRIAL)
    trial = Trial(spec, CPU)
    with (tmp_path / "cache" / spec.views[0] / "pixels").open("r+b") as pixels:
        pixels.write(b"x" * 1000)
    trial.step()
    with pytest.raises(DamagedFile, match=spec.views[0]):
        trial.save(tmp_path)
    assert not (tmp_path / WEIGHTS).exists()


def outputs(spec, epochs=1, device=CPU):
    trial = Trial(spec, device)
    return [trial.step().outputs for _ in range(epochs)][-1]


@pytest.mark.parametrize(
    "arguments",
    [
        ["trial.plateau_patience=0", "trial.lr=0.03"],
        ["trial.optimizer=sgd", "trial.schedule=cosine", "trial.warmup_steps=8"],
        ["folds=2", "repeats=2", "trial.weight_averaging=1", "trial.head_lr_factor=3"],
        ["trial.frozen_share=0.5", "trial.depth=B3-B5", "trial.optimizer=rmsprop", "trial.head=mlp", "folds=2"],
        ["trial.frozen_share=0.5", "trial.optimizer=sgd"],
    ],
)
def test_save_load_and_continue_equals_an_uninterrupted_trial(phantoms, tmp_path, arguments):
    (spec,) = specs_for(phantoms, *ONE_TRIAL, "trial.epochs=4", *arguments)
    whole, folders = Trial(spec, CPU), [tmp_path / str(epoch) for epoch in range(4)]
    for epoch, folder in enumerate(folders):
        resumed = Trial(spec, CPU)
        if epoch:
            resumed.load(folders[epoch - 1])
        expected, result = whole.step(), resumed.step()
        np.testing.assert_array_equal(result.outputs, expected.outputs)
        assert result.figures.model_dump(exclude={"seconds"}) == expected.figures.model_dump(exclude={"seconds"})
        folder.mkdir()
        resumed.save(folder)
    whole.save(tmp_path)
    assert (tmp_path / WEIGHTS).read_bytes() == (folders[-1] / WEIGHTS).read_bytes()
    assert not (tmp_path / STATE).exists()


def test_a_result_does_not_depend_on_which_trial_used_the_process_before(phantoms):
    (spec,) = specs_for(phantoms, *ONE_TRIAL)
    fresh = python(f"""
import torch
from kneetune.trainables.device import Device, configure_process
from kneetune.trainables.spec import TrialSpec
from kneetune.trainables.trial import Trial
configure_process(1)
trial = Trial(TrialSpec.model_validate_json({spec.model_dump_json()!r}), Device("cpu", torch.float32))
print(trial.step().outputs.tobytes().hex())
""")
    for other in specs_for(phantoms, "tasks=[meniscus]", "planes=[coronal]", "vary.augment_p=[0.1,1]"):
        outputs(other)
        assert outputs(spec).tobytes().hex() == fresh.strip()


@pytest.mark.parametrize("argument", ["folds=1", "folds=3", "trial.weight_averaging=1", "trial.sections=2"])
def test_the_saved_weights_are_those_that_earned_the_best_score(phantoms, tmp_path, argument):
    (spec,) = specs_for(phantoms, *ONE_TRIAL, "trial.epochs=5", argument, "objective=brier", "trial.lr=0.05")
    trial = Trial(spec, CPU)
    best = min((trial.step() for _ in range(5)), key=lambda result: result.figures.score)
    trial.save(tmp_path)
    exams = read_exams(phantoms).rows
    predictor = Predictor(spec.cell, spec.settings, {}, tmp_path / WEIGHTS, gpu=False)
    by_replica = predictor.logits(predictor.prepare(exams[row]) for row in best.rows)
    replicas = np.array([predictor.heads.exam_probabilities(logits) for logits in by_replica])
    own = replicas[trial.task.fold[best.rows], np.arange(len(best.rows))]  # each exam's out-of-fold model
    np.testing.assert_allclose(own, best.outputs[0], atol=1e-5)


def test_each_epoch_is_augmented_afresh(phantoms, monkeypatch):
    trial, seen = Trial(specs_for(phantoms, *ONE_TRIAL, "trial.augment_p=1")[0], CPU), []
    augment = Policy.__call__
    monkeypatch.setattr(Policy, "__call__", lambda *a: seen.append(augment(*a)) or seen[-1])
    trial.step(), trial.step()
    assert len(seen) == 96
    assert len({pixels.tobytes() for pixels in seen}) == 96


@pytest.mark.parametrize(
    "change",
    [
        {"augment_p": 0.0}, {"lr": 1e-4}, {"weight_decay": 0.5}, {"optimizer": "sgd"}, {"optimizer": "adamw"},
        {"schedule": "cosine"}, {"warmup_steps": 5}, {"batch_size": 4}, {"pooling": "feature_max"},
        {"pooling": "attention"}, {"optimizer": "rmsprop"}, {"head": "mlp"}, {"head_lr_factor": 5}, {"depth": "B5"},
        {"frozen_share": 0.5}, {"weight_averaging": 1.0}, {"augmentation": "reduced"}, {"augmentation": "geometric"},
        {"augmentation": "flip"}, {"slice_input": "adjacent"}, {"sample": "slice"}, {"sections": 2},
        {"backbone": "test_vit"}, {"slices": 2}, {"centre_slices": 2}, {"slice_ranges": "1-1/2"}, {"centre_crop": 0.8},
        {"image_size": 32}, {"flip_average": True}, {"pixel_mean": 0.2}, {"pixel_deviation": 0.1},
    ],
)  # fmt: skip
def test_every_setting_changes_training_even_under_the_same_seed(phantoms, monkeypatch, change):
    (spec,) = specs_for(phantoms, *ONE_TRIAL, "trial.weight_decay=0.1")
    monkeypatch.setattr(TrialSpec, "seed_for", lambda *_, **__: 0)
    (changed,) = specs_for(
        phantoms, *ONE_TRIAL, "trial.weight_decay=0.1", *(f"trial.{k}={v}" for k, v in change.items())
    )
    assert not np.array_equal(outputs(spec), outputs(changed))


def test_the_optimizer_is_given_the_closed_form_rate_at_every_step(phantoms, monkeypatch):
    recipe = "optimizer=sgd schedule=cosine warmup_steps=4 lr=0.03 head_lr_factor=2 augment_p=0"
    (spec,) = specs_for(phantoms, *ONE_TRIAL, *(f"trial.{setting}" for setting in recipe.split()))
    rates, step = [], torch.optim.SGD.step
    monkeypatch.setattr(torch.optim.SGD, "step", lambda o: rates.append([g["lr"] for g in o.param_groups]) or step(o))
    outputs(spec, epochs=3)  # 48 exams in batches of 8
    expected = [0.03 * (i + 1) / 4 for i in range(4)] + [0.015 * (1 + np.cos(np.pi * i / 14)) for i in range(14)]
    np.testing.assert_allclose(rates, np.outer(expected, [1, 2]))


def test_seven_folds_have_one_model_on_the_device(phantoms):
    trial = Trial(specs_for(phantoms, *ONE_TRIAL, "folds=7")[0], CPU)
    gc.collect()
    before = sum(type(item) is MRNet for item in gc.get_objects())
    for _ in range(2):
        assert len(trial.step().rows) == 60
        gc.collect()
        assert sum(type(item) is MRNet for item in gc.get_objects()) == before + 1


def test_a_trial_whose_loss_is_no_longer_finite_says_so(phantoms):
    (spec,) = specs_for(phantoms, *ONE_TRIAL, "trial.lr=1e30")
    assert Trial(spec, CPU).step().figures.diverged


@pytest.mark.parametrize(
    "device",
    [
        Device("cpu", torch.bfloat16),
        *(pytest.param(Device("cuda", dtype), marks=needs_gpu) for dtype in (torch.bfloat16, torch.float16)),
    ],
    ids=str,
)
def test_mixed_precision_trains_saves_and_resumes(phantoms, tmp_path, device):
    (spec,) = specs_for(phantoms, *ONE_TRIAL, "folds=2")
    first, second = Trial(spec, device), Trial(spec, device)
    assert not first.step().figures.diverged
    first.save(tmp_path)
    second.load(tmp_path)
    np.testing.assert_allclose(second.step().outputs, first.step().outputs, atol=0.05)
    assert all(parameter.dtype == torch.float32 for parameter in second.learner.network.parameters())

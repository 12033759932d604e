"""What only a GPU can show. None of it needs Ray."""

import re

import numpy as np
import pandas as pd
import pytest
import torch

from kneetune.cli.main import main
from kneetune.trainables.device import Device
from kneetune.trainables.graphs import Graphs
from kneetune.trainables.models.mrnet import MRNet
from kneetune.trainables.probe import pace
from kneetune.trainables.results import WEIGHTS
from kneetune.trainables.trial import Trial
from tests.support import GRID, ONE_TRIAL, ONE_UNET, UNET, plan_for, python, search_without_ray, specs_for

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
CPU = Device("cpu", torch.float32)
FULL, BRAIN, HALF = (Device("cuda", dtype) for dtype in (torch.float32, torch.bfloat16, torch.float16))
JOINT = ["slice_input=adjacent", "pooling=attention", "weight_averaging=1", "flip_average=true", "depth=B3-B5"]


@pytest.fixture
def spec_of(phantoms, volumes):
    """A classifier takes one exam a step, so that its batches are even and of several shapes."""

    def spec(kind, *settings, folds=1):
        keys = [f"trial.{setting}" for setting in settings]
        if kind == "unet":
            return specs_for(volumes, *UNET, *ONE_UNET, "planes=[sagittal]", "trial.loss=dice_cross_entropy", *keys)[0]
        return specs_for(phantoms, *ONE_TRIAL, "trial.batch_size=1", "trial.image_size=64", f"folds={folds}", *keys)[0]

    return spec


def trained(spec, device, epochs=2):
    trial = Trial(spec, device)
    for _ in range(epochs):
        assert not trial.step().figures.diverged
    return trial


def assert_same_weights(trial, other):
    torch.testing.assert_close(trial.learner.scored.state_dict(), other.learner.scored.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(("kind", "settings"), [("classifier", JOINT), ("unet", [])])
def test_weights_trained_on_a_gpu_score_alike_there_and_on_a_cpu(kind, settings, spec_of, tmp_path):
    spec = spec_of(kind, *settings)
    trial = trained(spec, Device.find())
    trial.save(tmp_path)
    score = spec.cell.task_family.training.score
    on_gpu, on_cpu = (score([(spec, tmp_path / WEIGHTS)], trial.held_out, gpu) for gpu in (True, False))
    bounded = ~on_cpu["output"].str.startswith(("assd", "hd95"))
    np.testing.assert_allclose(on_gpu["value"][bounded], on_cpu["value"][bounded], atol=0.01)


@pytest.mark.parametrize("optimizer", ["adam", "adamw", "sgd", "rmsprop"])
@pytest.mark.parametrize("kind", ["classifier", "unet"])
def test_an_epoch_on_a_gpu_has_the_losses_of_one_on_a_cpu(kind, optimizer, spec_of):
    spec = spec_of(kind, f"optimizer={optimizer}", "lr=1e-4")
    expected = Trial(spec, CPU).step().figures
    for device, tolerance in ((FULL, 0.01), (BRAIN, 0.05), (HALF, 0.05)):
        found = Trial(spec, device).step().figures
        assert found.train_loss == pytest.approx(expected.train_loss, rel=tolerance), device
        assert found.tuning_loss == pytest.approx(expected.tuning_loss, rel=tolerance), device


RECIPES = [
    ("classifier", BRAIN, JOINT),
    ("classifier", HALF, ["optimizer=sgd", "frozen_share=0.4"]),
    ("classifier", FULL, ["optimizer=rmsprop", "head=mlp", "augmentation=geometric"]),  # with dropout
    ("classifier", BRAIN, ["backbone=test_efficientnet", "pooling=feature_max"]),
    ("classifier", BRAIN, ["backbone=test_convnext"]),
    ("classifier", BRAIN, ["backbone=test_vit"]),
    ("classifier", BRAIN, ["backbone=alexnet", "lr=1e-4"]),
    ("unet", BRAIN, ["epochs=3"]),
]


@pytest.mark.parametrize(("kind", "device", "settings"), RECIPES, ids=str)
def test_replayed_and_resumed_trials_equal_a_plain_one_to_the_bit(
    kind, device, settings, spec_of, tmp_path, monkeypatch
):
    spec = spec_of(kind, *settings, folds=2)
    replayed = trained(spec, device, epochs=1)
    replayed.save(tmp_path)
    resumed = Trial(spec, device)
    resumed.load(tmp_path)
    for trial in (replayed, resumed, replayed, resumed):
        trial.step()
    assert replayed.learner.graphs.recordings

    monkeypatch.setattr(Device, "replays", False)
    plain = trained(spec, device, epochs=3)
    assert plain.learner.graphs is None
    assert_same_weights(replayed, plain)
    assert_same_weights(resumed, plain)


@pytest.mark.parametrize("fault", ["waits", "runs out of memory"])
def test_a_network_that_cannot_be_recorded_trains_all_the_same(fault, spec_of, monkeypatch):
    spec = spec_of("classifier", "head=mlp")
    expected = trained(spec, BRAIN)
    encode = MRNet.encode

    def awkward_encode(network, images):
        features = encode(network, images)
        if fault == "waits":
            features.sum().item()
        elif torch.cuda.is_current_stream_capturing():
            torch.empty(2**42, dtype=torch.uint8, device="cuda")
        return features

    with monkeypatch.context() as patch:
        patch.setattr(MRNet, "encode", awkward_encode)
        trial = trained(spec, BRAIN)
    assert trial.learner.graphs.given_up
    assert_same_weights(trial, expected)
    assert trained(spec, BRAIN).learner.graphs.recordings


def test_uneven_batches_are_not_recorded(spec_of, monkeypatch):
    monkeypatch.setattr(Graphs, "_record", None)
    assert trained(spec_of("classifier", "batch_size=12"), BRAIN, epochs=1).learner.graphs.given_up


def test_a_checkpoint_goes_from_each_device_to_the_next(spec_of, tmp_path):
    spec = spec_of("classifier", "epochs=6", "optimizer=sgd", "lr=1e-4")
    for epoch, device in enumerate([CPU, HALF, BRAIN, HALF, CPU]):
        trial = Trial(spec, device)
        if epoch:
            trial.load(tmp_path)
        figures = trial.step().figures
        trial.save(tmp_path)
    expected = trained(spec, CPU, epochs=4).step().figures
    assert figures.train_loss == pytest.approx(expected.train_loss, rel=0.05)


def test_a_search_on_a_gpu_exports_what_predicts_alike_on_a_cpu(phantoms, tmp_path, monkeypatch):
    search_without_ray(phantoms, tmp_path / "run", *GRID, "resources.gpus=1", "trial.batch_size=1")
    assert "cuda" in (tmp_path / "run" / "export" / "acl-axial.yaml").read_text()

    def predict(name):
        assert main(["predict", str(tmp_path / "run" / "export"), f"data={phantoms}", f"out={tmp_path / name}"]) == 0
        return pd.read_csv(tmp_path / name)["acl"]

    on_gpu = predict("gpu.csv")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    np.testing.assert_allclose(on_gpu, predict("cpu.csv"), atol=1e-4)


def test_a_faulty_kernel_is_seen_to_break_its_process_and_a_lack_of_memory_is_not():
    answers = python("""
import torch
from kneetune.trainables import gpu
for fault in (lambda: torch.empty(2**42, device="cuda"), lambda: torch.ones(1).cuda()[torch.tensor([5]).cuda()].item()):
    try:
        fault()
    except RuntimeError:
        print("broken:", gpu.is_broken())
""")
    assert re.findall(r"broken: (\w+)", answers) == ["False", "True"]


def test_a_larger_batch_is_measured_to_need_more_of_the_card(phantoms):
    def share(batch_size):
        (work,) = plan_for(phantoms, *ONE_TRIAL, "trial.image_size=256", f"trial.batch_size={batch_size}").workloads
        return pace(work, gpu=True).gpu_share

    assert 0 < share(1) < share(32) < 1

"""Recording and replaying steps, with a stand-in for CUDA's graphs. `test_cuda.py` does the same on a card."""

import pytest
import torch

from kneetune.trainables.device import Device
from kneetune.trainables.models.mrnet import MRNet
from kneetune.trainables.trial import Trial
from tests.support import ONE_TRIAL, specs_for
from tests.trainables.fake_graphs import replay_on_the_cpu


def trained(spec, dtype=torch.float32):
    trial = Trial(spec, Device("cpu", dtype))
    for _ in range(2):
        trial.step()
    return trial.learner


def assert_same(learner, other):
    torch.testing.assert_close(learner.scored.state_dict(), other.scored.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("dtype", "settings"),
    [(torch.float32, ["head=mlp", "weight_averaging=1"]), (torch.float16, ["optimizer=sgd", "frozen_share=0.4"])],
)
def test_replayed_steps_give_the_weights_of_plain_ones(dtype, settings, phantoms, monkeypatch):
    keys = [f"trial.{setting}" for setting in ["slices=2", "lr=1e-4", *settings]]
    (spec,) = specs_for(phantoms, *ONE_TRIAL, *keys)
    plain = trained(spec, dtype)
    replay_on_the_cpu(monkeypatch)
    replayed = trained(spec, dtype)
    assert len(replayed.graphs.recordings) > 1 and not replayed.graphs.given_up
    assert_same(replayed, plain)


@pytest.mark.parametrize("obstacle", ["a network that waits for the card", "uneven batches"])
def test_steps_that_cannot_be_recorded_train_all_the_same(obstacle, phantoms, monkeypatch):
    (spec,) = specs_for(phantoms, *ONE_TRIAL, *([] if obstacle == "uneven batches" else ["trial.slices=2"]))
    plain = trained(spec)
    replay_on_the_cpu(monkeypatch)
    if obstacle != "uneven batches":
        encode = MRNet.encode
        monkeypatch.setattr(MRNet, "encode", lambda self, images: encode(self, images) * (1 + 0 * images.sum().item()))
    found = trained(spec)
    assert found.graphs.given_up
    assert_same(found, plain)

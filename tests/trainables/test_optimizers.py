"""The optimizers and their schedules, against PyTorch's plainest ones."""

import contextlib
import copy
import io
import math
from functools import partial
from typing import get_args

import numpy as np
import pytest
import torch

from kneetune.trainables.batches import Batch
from kneetune.trainables.device import Device
from kneetune.trainables.learner import Learner
from kneetune.trainables.loop import train_one_epoch
from kneetune.trainables.models.mrnet import MRNet
from kneetune.trainables.schedules import learning_rate
from kneetune.trainables.settings import Depth, Settings
from kneetune.trainables.tasks.classification.training import LabelTraining

CPU, HALF = Device("cpu", torch.float32), Device("cpu", torch.float16)
BATCH = Batch(np.random.default_rng(0).integers(256, size=(4, 1, 40, 40), dtype=np.uint8), [2, 2])
TARGETS = np.array([[[1], [1]], [[0], [1]]], np.float32)
LOSS = LabelTraining().loss
PLAIN = {
    "adam": torch.optim.Adam,
    "adamw": torch.optim.AdamW,
    "sgd": partial(torch.optim.SGD, momentum=0.9),
    "rmsprop": partial(torch.optim.RMSprop, alpha=0.9, eps=1e-7),
}


def learner_for(device=CPU, **changes):
    recipe = {"backbone": "test_resnet", "image_size": 40, "lr": 1e-3, "weight_decay": 0.1, "schedule": "constant"}
    torch.manual_seed(0)
    return Learner(MRNet(Settings(**recipe, **changes), outputs=1), device)


def epoch(learner):
    loss = train_one_epoch(learner, [(BATCH, TARGETS)], LOSS, 1)
    learner.tuning_losses.append(loss)


def step(learner, factor):
    """The pass is in float32, so that the scale itself changes no rounding."""
    learner.device = CPU
    learner.backward(BATCH, TARGETS, lambda _, outputs, __: factor * outputs.square().sum())
    learner.update(rate=1e-3)


def reloaded(learner, device=CPU):
    file = io.BytesIO()
    torch.save(learner.state_dict(), file)
    file.seek(0)
    fresh = Learner(MRNet(learner.settings, outputs=1), device)
    fresh.load_state_dict(torch.load(file, weights_only=True))
    return fresh


def test_every_optimizer_has_a_plain_one_to_be_held_to():
    assert set(PLAIN) == set(get_args(Settings.model_fields["optimizer"].annotation))


@pytest.mark.parametrize("frozen_share", [0, 0.5])
@pytest.mark.parametrize("depth", get_args(Depth))
@pytest.mark.parametrize("optimizer", PLAIN)
def test_every_optimizer_steps_as_the_plain_one_under_every_freezing_also_when_reloaded(optimizer, depth, frozen_share):
    whole = learner_for(optimizer=optimizer, depth=depth, frozen_share=frozen_share, epochs=4)
    resumed = reloaded(whole)
    # The plain optimizer is given the very same gradients, so that rounding cannot grow from step to step.
    weights = list(whole.network.parameters())
    copies = [weight.detach().clone() for weight in weights]
    plain = PLAIN[optimizer](copies, lr=1e-3, weight_decay=0.1, foreach=False)

    def plain_step(*_):
        for weight, its_copy in zip(weights, copies, strict=True):
            its_copy.grad = copy.deepcopy(weight.grad)
        plain.step()

    whole.optimizer.register_step_pre_hook(plain_step)
    for number in range(4):
        epoch(whole)
        epoch(resumed)
        if number in (1, 2):  # just before the blocks are unfrozen, and just after
            resumed = reloaded(resumed)
    torch.testing.assert_close(weights, copies)
    torch.testing.assert_close(resumed.network.state_dict(), whole.network.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("optimizer", PLAIN)
def test_a_first_step_that_the_float16_scaler_skips_leaves_no_trace(optimizer, monkeypatch):
    monkeypatch.setattr(torch, "empty_like", lambda tensor, **_: torch.full_like(tensor, math.nan))  # as it may be
    skipping, steady = (learner_for(HALF, optimizer=optimizer) for _ in range(2))
    for learner, factors in ((skipping, [math.inf, 1e-3]), (steady, [1e-3])):
        start = copy.deepcopy(learner.network.head.weight)
        for factor in factors:  # an infinite loss stands for an overflow
            step(learner, factor)
        assert not torch.equal(learner.network.head.weight, start)
    assert skipping.scaler.get_scale() == steady.scaler.get_scale() / 2
    torch.testing.assert_close(list(skipping.network.parameters()), list(steady.network.parameters()))


@pytest.mark.parametrize(("first", "second"), [(CPU, HALF), (HALF, CPU)])
def test_a_checkpoint_goes_on_under_another_precision(first, second):
    learner = learner_for(first)
    step(learner, 1e-3)
    moved = reloaded(learner, second)
    torch.testing.assert_close(moved.optimizer.state_dict()["state"], learner.optimizer.state_dict()["state"])
    assert moved.scaler.is_enabled() == (second is HALF)


def test_warm_up_and_cosine_match_their_closed_forms():
    settings = Settings(lr=0.03, schedule="cosine", warmup_steps=5, epochs=3)
    rates = [learning_rate(settings, 10, [1.0] * done, step) for done in range(3) for step in range(10)]
    expected = [0.03 * (i + 1) / 5 for i in range(5)] + [0.015 * (1 + math.cos(math.pi * i / 25)) for i in range(25)]
    assert rates == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(5))
def test_plateau_matches_pytorch(seed):
    settings, losses = Settings(lr=1.0, schedule="plateau"), np.random.default_rng(seed).random(25).tolist()
    optimizer = torch.optim.SGD([torch.nn.Parameter(torch.zeros(1))], lr=1.0)
    plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=3, factor=0.3)
    for done, loss in enumerate(losses, start=1):
        plateau.step(loss)
        assert learning_rate(settings, 10, losses[:done], 0) == pytest.approx(optimizer.param_groups[0]["lr"])


@pytest.mark.parametrize("optimizer", ["adam", "adamw", "sgd"])
def test_a_fused_step_on_rows_gives_the_same_weights_to_the_bit(optimizer, monkeypatch):
    def trained():
        learner = learner_for(optimizer=optimizer)
        epoch(learner)
        epoch(learner)
        return learner.network.state_dict()

    on_rows = trained()
    monkeypatch.setattr(Device, "stepping", lambda device: contextlib.nullcontext())
    torch.testing.assert_close(on_rows, trained(), rtol=0, atol=0)

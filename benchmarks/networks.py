"""Every network that a space names, at full size, for a few steps on made-up images. No Ray; a GPU if there is one."""

import math
import sys
import time

import joblib
import numpy as np

from kneetune.errors import UserError
from kneetune.search.config.load import built_in_spaces, load_config
from kneetune.search.config.space import Space
from kneetune.trainables.batches import Batch
from kneetune.trainables.device import Device, configure_process
from kneetune.trainables.learner import Learner
from kneetune.trainables.loop import train_one_epoch
from kneetune.trainables.models.backbones import store_weights
from kneetune.trainables.settings import Settings
from kneetune.trainables.tasks.binary.task import weighted_loss
from kneetune.trainables.tasks.segmentation.losses import segmentation_loss
from kneetune.trainables.tasks.segmentation.targets import encode

STEPS, SLICES, SIZE, UNET_SIZE = 3, 16, 256, 384


def named_recipes():
    """The first recipe of the built-in spaces that has each backbone."""
    recipes = {}
    for space in built_in_spaces():
        config, _ = load_config([f"space={space}", "data=none"])
        for point in Space(config.vary).grid():
            settings = config.trial.model_copy(update=point.values)
            if not settings.segments and settings.pretrained:
                recipes.setdefault(settings.backbone, settings)
    return [s.model_copy(update={"image_size": SIZE, "frozen_share": 0, "depth": "B1-B5"}) for s in recipes.values()]


def train(name, learner, batch, targets, loss):
    before = [parameter.detach().clone() for parameter in learner.model.parameters()]
    train_one_epoch(learner, [(batch, targets)], loss, STEPS)
    started = time.perf_counter()
    value = train_one_epoch(learner, [(batch, targets)] * (STEPS - 1), loss, STEPS)
    seconds = (time.perf_counter() - started) / (STEPS - 1)
    moved = np.mean([not old.equal(new) for old, new in zip(before, learner.model.parameters(), strict=True)])
    size = sum(parameter.numel() for parameter in before) / 1e6
    print(
        f"  {name:62}{size:6.1f} M {seconds:6.2f} s a step, loss {value:.3f}, {moved:.0%} of tensors moved", flush=True
    )
    return math.isfinite(value) and moved > 0.9


def main():
    configure_process(joblib.cpu_count())
    device, random, passed = Device.find(), np.random.default_rng(0), []
    print(f"{SLICES} slices of {SIZE} px a step, and 10 of {UNET_SIZE} px for the U-Net ({device})")
    for settings in named_recipes():
        channels = settings.channels(planes=1)
        try:
            weights = store_weights(settings.backbone, SIZE, channels, None)
        except UserError:
            weights = None
        batch = Batch(random.integers(256, size=(SLICES, channels, SIZE, SIZE), dtype=np.uint8), [SLICES])
        name = f"{settings.backbone} ({'pretrained' if weights else 'weights not reachable'})"
        learner = Learner(settings, 1, 1, weights, device)
        passed.append(train(name, learner, batch, np.ones((1, 2, 1), np.float32), weighted_loss))
    settings = Settings(network="unet", image_size=UNET_SIZE, boundary=True, lr=1e-3, weight_decay=0)
    classes = np.kron(random.integers(5, size=(10, 6, 6), dtype=np.uint8), np.ones((1, 64, 64), np.uint8))
    batch, learner = Batch(classes[:, None] * 60, [1] * 10), Learner(settings, 5, 1, None, device)
    passed.append(train("U-Net", learner, batch, encode(classes), lambda *pair: segmentation_loss(settings, *pair)))
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())

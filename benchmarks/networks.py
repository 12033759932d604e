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
from kneetune.trainables.tasks.classification.training import LabelTraining
from kneetune.trainables.tasks.segmentation.targets import encode
from kneetune.trainables.tasks.segmentation.training import SegmentationTraining

STEPS, SLICES, SIZE, UNET_SIZE = 3, 16, 256, 384


def named_recipes():
    """Return, for each pretrained backbone, the first recipe of the built-in spaces that has it."""
    recipes = {}
    whole_network = {"image_size": SIZE, "frozen_share": 0, "depth": "B1-B5"}
    for space in built_in_spaces():
        config, _ = load_config([f"space={space}", "data=none"])
        for point in Space(config.vary).grid():
            settings = config.trial.model_copy(update=point.values | whole_network)
            if settings.applies("backbone") and settings.pretrained:
                recipes.setdefault(settings.backbone, settings)
    return list(recipes.values())


def trains(name, learner, batch, targets, loss):
    """Print the figures of a few steps, and return whether the loss stayed finite and the weights moved."""
    weights = list(learner.network.parameters())
    before = [weight.detach().clone() for weight in weights]
    train_one_epoch(learner, [(batch, targets)], loss, STEPS)
    started = time.perf_counter()
    mean_loss = train_one_epoch(learner, [(batch, targets)] * (STEPS - 1), loss, STEPS)
    seconds = (time.perf_counter() - started) / (STEPS - 1)
    moved = np.mean([not old.equal(new) for old, new in zip(before, weights, strict=True)])
    millions = sum(weight.numel() for weight in weights) / 1e6
    figures = f"{millions:6.1f} M {seconds:6.2f} s a step, loss {mean_loss:.3f}, {moved:.0%} of tensors moved"
    print(f"  {name:62}{figures}", flush=True)
    return math.isfinite(mean_loss) and moved > 0.9


def classifier_trains(settings, device):
    training = LabelTraining()
    network = training.network(settings, outputs=1)
    channels = settings.channels(planes=1)
    try:
        network.start_from(store_weights(settings.backbone, SIZE, channels, None))
        name = f"{settings.backbone} (pretrained)"
    except UserError:
        name = f"{settings.backbone} (weights not reachable)"
    pixels = np.random.default_rng(0).integers(256, size=(SLICES, channels, SIZE, SIZE), dtype=np.uint8)
    targets = training.made_up_targets(settings, width=1, samples=1)
    return trains(name, Learner(network, device), Batch(pixels, [SLICES]), targets, training.loss)


def unet_trains(device):
    training = SegmentationTraining()
    settings = Settings(network="unet", image_size=UNET_SIZE, boundary=True, lr=1e-3, weight_decay=0)
    squares = np.random.default_rng(0).integers(5, size=(10, 6, 6), dtype=np.uint8)
    classes = np.kron(squares, np.ones((1, 64, 64), np.uint8))  # (10, 384, 384)
    batch = Batch(classes[:, None] * 60, [1] * 10)
    learner = Learner(training.network(settings, outputs=5), device)
    return trains("U-Net", learner, batch, encode(classes), training.loss)


def main():
    configure_process(joblib.cpu_count())
    device = Device.find()
    print(f"{SLICES} slices of {SIZE} px a step, and 10 of {UNET_SIZE} px for the U-Net ({device})")
    passed = [classifier_trains(settings, device) for settings in named_recipes()]
    passed.append(unet_trains(device))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())

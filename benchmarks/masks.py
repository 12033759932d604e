"""Segmentation at OAI-ZIB's size: scoring one volume, and training memory against the number of volumes. No Ray."""

import os
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measure import apart, measured
from kneetune.data.phantom_volumes import draw_mask, write_volumes
from kneetune.trainables.tasks.segmentation.metrics import compare

SHAPE, SPACING = (160, 384, 384), (0.7, 0.365, 0.365)


def score(kind):
    random = np.random.default_rng(0)
    truth = draw_mask(SHAPE, random)
    predicted = draw_mask(SHAPE, random) if kind == "another knee" else np.roll(truth, (1, 2, 1), (0, 1, 2))
    share = {"stray voxels": 1e-5, "5% speckled": 0.05, "all noise": 1}.get(kind, 0)
    wrong = random.random(SHAPE, dtype=np.float32) < share
    predicted[wrong] = random.integers(5, size=wrong.sum(), dtype=np.uint8)
    return measured(lambda: compare(predicted, truth, 4, SPACING))


def train(volumes):
    from benchmarks.jobs import first_trial  # scoring is measured without torch

    with tempfile.TemporaryDirectory() as folder:
        os.environ["KNEETUNE_CACHE"] = f"{folder}/cache"
        write_volumes(Path(folder) / "data", volumes, slices=16, size=384)
        keys = "space=segmentation planes=[sagittal] trial.unet_width=2 trial.unet_depth=1"
        return measured(first_trial([*keys.split(), f"data={folder}/data"]).step)


def main():
    print(f"Dice and distances of four labels in {' × '.join(map(str, SHAPE))} voxels")
    for kind in ("close", "stray voxels", "another knee", "5% speckled", "all noise"):
        print("  {:14}{:5.1f} s {:5.2f} GB".format(kind, *apart(score, kind)), flush=True)
    print("An epoch of a tiny U-Net on volumes of 16 × 384 × 384")
    for volumes in (48, 192):
        print("  {:3} volumes   {:5.1f} s {:5.2f} GB".format(volumes, *apart(train, volumes)))


if __name__ == "__main__":
    main()

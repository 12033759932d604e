"""Segmentation at OAI-ZIB's size: scoring one volume, and training memory against the number of volumes. No Ray."""

import os
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measure import apart, measured
from kneetune.data.phantom_volumes import draw_mask, write_volumes
from kneetune.trainables.tasks.segmentation.metrics import compare

SHAPE = (160, 384, 384)
SPACING = (0.7, 0.365, 0.365)
# Each case of prediction, with the share of its voxels that get a label at random.
NOISE = {"close": 0, "stray voxels": 1e-5, "another knee": 0, "5% speckled": 0.05, "all noise": 1}


def score(case):
    random = np.random.default_rng(0)
    truth = draw_mask(SHAPE, random)
    predicted = draw_mask(SHAPE, random) if case == "another knee" else np.roll(truth, (1, 2, 1), (0, 1, 2))
    wrong = random.random(SHAPE, dtype=np.float32) < NOISE[case]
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
    for case in NOISE:
        seconds, gigabytes = apart(score, case)
        print(f"  {case:14}{seconds:5.1f} s {gigabytes:5.2f} GB", flush=True)
    print("An epoch of a tiny U-Net on volumes of 16 × 384 × 384")
    for volumes in (48, 192):
        seconds, gigabytes = apart(train, volumes)
        print(f"  {volumes:3} volumes   {seconds:5.1f} s {gigabytes:5.2f} GB")


if __name__ == "__main__":
    main()

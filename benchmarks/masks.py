"""Segmentation at OAI-ZIB's size: scoring one volume, and training memory against the number of volumes. No Ray."""

import multiprocessing
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import psutil

from benchmarks.measure import measured
from trainables.data.phantom_volumes import draw_mask, write_volumes
from trainables.segmentation.metrics import compare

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
    from search.config.load import load_config
    from search.planning.inputs import Inputs
    from search.planning.plan import make_plan
    from search.planning.study import load_study
    from trainables.device import Device, configure_process
    from trainables.trial import Trial

    with tempfile.TemporaryDirectory() as folder:
        os.environ["KNEETUNE_CACHE"] = f"{folder}/cache"
        write_volumes(Path(folder) / "data", volumes, slices=16, size=384)
        keys = [
            "space=segmentation",
            f"data={folder}/data",
            "planes=[sagittal]",
            "trial.unet_width=2",
            "trial.unet_depth=1",
        ]
        config, _ = load_config(keys)
        plan = make_plan(config, load_study(config))
        (part,) = plan.cells.values()
        spec = Inputs(plan).spec(part.trials[0])
        configure_process(psutil.cpu_count())
        return measured(Trial(spec, Device.find()).step)


def main():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        print(f"Dice and distances of four labels in {' × '.join(map(str, SHAPE))} voxels")
        for kind in ("close", "stray voxels", "another knee", "5% speckled", "all noise"):
            print("  {:14}{:5.1f} s {:5.2f} GB".format(kind, *pool.submit(score, kind).result()), flush=True)
        print("An epoch of a tiny U-Net on volumes of 16 × 384 × 384")
        for volumes in (48, 192):
            print("  {:3} volumes   {:5.1f} s {:5.2f} GB".format(volumes, *pool.submit(train, volumes).result()))


if __name__ == "__main__":
    main()

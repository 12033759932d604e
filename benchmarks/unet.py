"""Slices a second, with loading and augmentation: kneetune's U-Net against nnU-Net v2's 2D trainer. No Ray.

Both train on batches of 10 generated slices of 384 px; the median of three steps, after three in which nnU-Net's
loaders fill their queues.
"""

import contextlib
import io
import os
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import joblib
import numpy as np

from benchmarks.baselines.nnunet import trainer_for
from benchmarks.jobs import first_trial
from benchmarks.measure import apart, command_line
from kneetune.data.phantom_volumes import write_volumes
from kneetune.trainables.device import Device
from kneetune.trainables.learner import Learner
from kneetune.trainables.loop import train_one_epoch

NAME = "Dataset001_Knee"
BATCH = 10  # slices
WIDTHS = [16, 32, 64, 128, 256, 512, 640]  # the channels of each level, as in kneetune's U-Net


def pace(network, step):
    """Return the network's millions of weights, and the slices a second that `step` trains on."""
    times = []
    for _ in range(6):
        started = time.perf_counter()
        step()
        times.append(time.perf_counter() - started)
    millions = sum(weight.numel() for weight in network.parameters()) / 1e6
    return millions, BATCH / statistics.median(times[3:])


def nnunet(root):
    with contextlib.redirect_stdout(io.StringIO()):
        trainer = trainer_for(root, NAME, WIDTHS, BATCH)
        found = pace(trainer.network, lambda: trainer.train_step(next(trainer.dataloader_train)))
        trainer.on_train_end()
    return found


def kneetune(root, precision):
    keys = ["space=segmentation", f"data={root / 'raw' / NAME}", "planes=[sagittal]", f"trial.precision={precision}"]
    trial = first_trial(keys)
    task = trial.task
    training = trial.training
    learner = Learner(training.network(trial.spec.settings, task.width), trial.device)
    batches = task.training_set(np.flatnonzero(task.usable)).epoch(0)
    return pace(learner.network, lambda: train_one_epoch(learner, [next(batches)], training.loss, 1))


def main():
    sides = {"nnU-Net v2": nnunet, f"kneetune ({Device.find()})": partial(kneetune, precision="auto")}
    if Device.find() != Device.find("float32"):
        sides["kneetune in float32"] = partial(kneetune, precision="float32")
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        os.environ["KNEETUNE_CACHE"] = str(root / "cache")
        write_volumes(root / "raw" / NAME, count=10, slices=10, size=384)
        print(f"A U-Net on {joblib.cpu_count()} cores")
        paces = []
        for side, work in sides.items():
            weights, slices = apart(work, root)
            paces.append(slices)
            print(f"  {side:28}{weights:5.1f} M weights {slices:7.2f} slices a second  {slices / paces[0]:.2f}×")


if __name__ == "__main__":
    main(**command_line(__doc__))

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

NAME, BATCH, WIDTHS = "Dataset001_Knee", 10, [16, 32, 64, 128, 256, 512, 640]


def pace(network, step):
    times = []
    for _ in range(6):
        started = time.perf_counter()
        step()
        times.append(time.perf_counter() - started)
    return sum(weight.numel() for weight in network.parameters()) / 1e6, BATCH / statistics.median(times[3:])


def nnunet(root):
    with contextlib.redirect_stdout(io.StringIO()):
        trainer = trainer_for(root, NAME, WIDTHS, BATCH)
        found = pace(trainer.network, lambda: trainer.train_step(next(trainer.dataloader_train)))
        trainer.on_train_end()
    return found


def kneetune(root, precision):
    keys = ["space=segmentation", f"data={root / 'raw' / NAME}", "planes=[sagittal]", f"trial.precision={precision}"]
    trial = first_trial(keys)
    task, training = trial.task, trial.training
    learner = Learner(training.network(trial.spec.settings, task.width), trial.device)
    batches = task.training_set(np.flatnonzero(task.usable)).epoch(0)
    return pace(learner.network, lambda: train_one_epoch(learner, [next(batches)], training.loss, 1))


def main():
    sides = {"nnU-Net v2": (nnunet,), f"kneetune ({Device.find()})": (kneetune, "auto")}
    if Device.find() != Device.find("float32"):
        sides["kneetune in float32"] = (kneetune, "float32")
    with tempfile.TemporaryDirectory() as folder:
        root, paces = Path(folder), []
        os.environ["KNEETUNE_CACHE"] = str(root / "cache")
        write_volumes(root / "raw" / NAME, count=10, slices=10, size=384)
        print(f"A U-Net on {joblib.cpu_count()} cores")
        for side, (function, *arguments) in sides.items():
            weights, slices = apart(function, root, *arguments)
            paces.append(slices)
            print(f"  {side:28}{weights:5.1f} M weights {slices:7.2f} slices a second  {slices / paces[0]:.2f}×")


if __name__ == "__main__":
    main(**command_line(__doc__))

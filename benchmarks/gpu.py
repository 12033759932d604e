"""Epochs on a GPU, with their augmentation and validation: against plain loops, and with several trials on the card.

It needs no Ray, no data and no download. `mrnet` is noise of MRNet's size, and `small` noise in the `knee` job's shape.
Every side trains a ResNet18 at augment_p=0.5. Its time is the median of some epochs after the first.
"""

import json
import multiprocessing
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from unittest import mock

import joblib
import torch

from benchmarks import jobs
from benchmarks.baselines import plain, tuned
from benchmarks.measure import apart, command_line
from kneetune.search.execution.resources import MAX_GPU_THREADS, MAX_PER_GPU
from kneetune.trainables.device import Device

EPOCHS = {"mrnet": 3, "small": 9}  # that are timed
SHARERS = [1, 2, 4, MAX_PER_GPU]


def seconds(epoch, count):
    """Return the time of the first epoch, and the median of so many more."""
    times = []
    for _ in range(count + 1):
        started = time.perf_counter()
        epoch()
        times.append(time.perf_counter() - started)
    return times[0], statistics.median(times[1:])


def trial_of(job, threads):
    return jobs.first_trial([*job["keys"], f"data={job['data']}", "vary.augment_p=[0.5]", "trial.epochs=999"], threads)


def alone(job, count):
    """Print each side's times. The plain loops come first, since kneetune changes settings of the process."""

    def show(side, epoch):
        first, later = seconds(epoch, count)
        print(f"  {side:38}{first:7.2f} s{later:7.3f} s", flush=True)

    torch.set_num_threads(MAX_GPU_THREADS)
    # Its loaders are forked, which is safe only before OpenCV has started its threads.
    show("a loop tuned for a GPU", tuned.Training(job, 0.5, loaders=MAX_GPU_THREADS).epoch)
    show("the papers' loop", plain.Training(job, 0.5).epoch)
    for side, switches in (
        ("kneetune, without graphs or threads", {"replays": False, "batch_threads": 0}),
        ("+ batches prepared ahead", {"replays": False}),
        ("+ CUDA graphs", {"replays": True}),
    ):
        with mock.patch.multiple(Device, **switches):
            show(side, trial_of(job, MAX_GPU_THREADS).step)


def share_the_card(barrier, job, count, place):
    """Train in each round that has room for this place. Return the seconds of an epoch, by number of sharers."""
    found = {}
    trial = trial_of(job, threads=1)
    trial.step()
    for sharers in SHARERS:
        torch.set_num_threads(max(1, min(MAX_GPU_THREADS, joblib.cpu_count() // sharers)))
        barrier.wait()
        if place < sharers:
            _, found[sharers] = seconds(trial.step, count)
    return found


def main(names):
    if not torch.cuda.is_available():
        sys.exit("This benchmark needs a GPU.")
    print(f"{torch.cuda.get_device_name()}; {joblib.cpu_count()} cores; torch {torch.__version__}; {Device.find()}")
    spawn = multiprocessing.get_context("spawn")
    with spawn.Manager() as manager, ProcessPoolExecutor(MAX_PER_GPU, spawn) as pool:
        for name in names or EPOCHS:
            job = json.loads(getattr(jobs, name)().read_text())
            print(f"{name:40}first epoch, and later ones", flush=True)
            apart(alone, job, EPOCHS[name])
            work = partial(share_the_card, manager.Barrier(MAX_PER_GPU, timeout=120), job, EPOCHS[name])
            by_place = list(pool.map(work, range(MAX_PER_GPU)))
            for sharers in SHARERS:
                rate = sum(1 / found[sharers] for found in by_place[:sharers])
                print(f"  {sharers} on the card: {rate:.2f} epochs a second in all", flush=True)


if __name__ == "__main__":
    main(**command_line(__doc__, names={"nargs": "*", "metavar": "JOB"}))

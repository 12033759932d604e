"""How busy one driver keeps many simulated workers, in real time. It takes about three minutes for each storage.

The dispatcher, the ledger and the files are real, and Ray is left out. A worker's epoch is a wait of about 30 s.
Its checkpoints are empty, but deleting one is made to take as long as deleting a ViT-B's does on this disk.
`bucket` is a shared folder that takes 50 ms more for each request. The check that workers stay busy is the folder's.
"""

import heapq
import itertools
import os
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from unittest import mock

import numpy as np
from scipy.special import expit

from benchmarks.measure import command_line
from benchmarks.overhead import SIZES, TUNING_EXAMS, save_blank
from kneetune.data.exams import PLANES
from kneetune.runs.checkpoints import Destination
from kneetune.runs.curves import Curves
from kneetune.runs.mirror import Mirror
from kneetune.runs.storage import Storage
from kneetune.search.scheduling.course import Leg
from kneetune.trainables.trial import SAVE_SECONDS
from tests.made_up import MadeUpRun, noise

EPOCH_SECONDS = 30
SECONDS = 150  # that are timed, from the moment at which every worker has begun
VIT_BYTES, _ = SIZES["1.4 GB, a ViT-B's"]
REQUEST_SECONDS = 0.05
REQUESTS = {"put": 1, "delete": 3}  # to delete a folder is to look at it, list it and delete what it holds
LEAST_BUSY = 0.95


@dataclass
class Worker:
    leg: Leg
    epoch: int  # the one that it is training
    unsaved_seconds: float = 0


class Crowd:
    """Simulated workers. Each is idle from the end of its epoch until the driver has given it the next."""

    def __init__(self, run, workers):
        self.run, self.workers = run, workers
        self.dispatcher = run.dispatcher(views=[Curves(run.folder).update])
        self.random = np.random.default_rng(0)
        self.training = []  # a heap of (the end of the epoch, a tie-breaker, its seconds, the worker)
        self.epochs = []  # the start and end of each
        self.numbers = itertools.count()

    def busy_share(self):
        self.fill()
        began = time.monotonic()
        while self.training[0][0] < began + SECONDS and time.monotonic() < began + SECONDS:
            end, _, seconds, worker = heapq.heappop(self.training)
            time.sleep(max(0, end - time.monotonic()))
            self.end_epoch(worker, seconds)
            self.fill()
        self.dispatcher.close()
        return np.diff(np.clip(self.epochs, began, began + SECONDS)).sum() / (self.workers * SECONDS)

    def fill(self):
        while len(self.training) < self.workers and (leg := self.dispatcher.start_leg()):
            self.begin_epoch(Worker(leg, len(self.dispatcher.records[leg.spec.key].epochs)))

    def begin_epoch(self, worker):
        worker.epoch += 1
        start, seconds = time.monotonic(), EPOCH_SECONDS * self.random.uniform(0.8, 1.2)
        self.epochs.append((start, start + seconds))
        heapq.heappush(self.training, (start + seconds, next(self.numbers), seconds, worker))

    def end_epoch(self, worker, seconds):
        """Do what `RemoteLeg.advance` does."""
        key = worker.leg.spec.key
        worker.unsaved_seconds += seconds
        result = self.run.result(worker.leg.spec, worker.epoch)
        result = replace(result, save_due=worker.unsaved_seconds + seconds > SAVE_SECONDS)
        goes_on = self.dispatcher.report(key, result)
        if result.save_due or not goes_on:
            worker.unsaved_seconds = 0
            with mock.patch("kneetune.runs.checkpoints.sync"):  # a real worker would wait for that, not the driver
                self.dispatcher.commit(key, worker.leg.destination.write(worker.epoch, save_blank(0)))
        if goes_on:
            self.begin_epoch(worker)
        else:
            self.dispatcher.end_leg(key)


def seconds_to_delete(root):
    storage = Storage(str(root / "timed"))
    Destination("trial", storage).write(1, save_blank(VIT_BYTES))
    started = time.perf_counter()
    storage.delete("trial")
    return time.perf_counter() - started


def made_up_run(root, workers):
    """MRNet's nine cells, each with a grid that is large enough to give every worker trials."""
    labels = {task: np.arange(2 * TUNING_EXAMS) % 2.0 for task in ("abnormal", "acl", "meniscus")}

    def outputs(spec, epoch):
        return expit(labels[spec.cell.task] + noise(spec, epoch, 2 * TUNING_EXAMS))

    values = np.linspace(0, 1, workers // 2).tolist()
    run = MadeUpRun(root / "run", labels, list(PLANES), "augment_p", values, outputs, epochs=20, rungs=(3, 9))
    run.folder.mirror = Mirror.of(root / "run", run.folder.description, Storage(str(root / "shared")))
    return run


def delayed(name, seconds):
    call = getattr(Storage, name)

    def slow(*arguments):
        time.sleep(seconds)
        return call(*arguments)

    return mock.patch.object(Storage, name, slow)


def main(places, workers):
    shares = {}
    for place in places or ["folder", "bucket"]:
        with tempfile.TemporaryDirectory() as folder:
            root = Path(folder)
            os.environ["KNEETUNE_CACHE"] = str(root / "cache")
            delays = {name: count * REQUEST_SECONDS for name, count in REQUESTS.items()}
            if place == "folder":
                delays = {"put": 0, "delete": seconds_to_delete(root)}
            with delayed("put", delays["put"]), delayed("delete", delays["delete"]):
                crowd = Crowd(made_up_run(root, workers), workers)
                started, cpu = time.monotonic(), time.process_time()
                shares[place] = crowd.busy_share()
                seconds, cpu = time.monotonic() - started, time.process_time() - cpu
        print(
            f"{place}: {workers} workers are {shares[place]:.1%} busy. The driver takes {cpu / seconds:.0%} of a core, "
            f"and {1000 * delays['delete']:.0f} ms to delete a checkpoint.",
            flush=True,
        )
    return int(shares.get("folder", 1) < LEAST_BUSY)


if __name__ == "__main__":
    places = {"nargs": "*", "choices": ["folder", "bucket"]}
    sys.exit(main(**command_line(__doc__, places=places, **{"--workers": {"type": int, "default": 500}})))

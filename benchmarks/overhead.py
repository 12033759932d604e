"""What the driver spends on a checkpoint, and what a trial costs besides its training.

Name a part to run it alone. `checkpoints` takes under two minutes; its S3 is moto, on loopback.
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
import psutil

from benchmarks.data import generate
from benchmarks.measure import apart, command_line
from kneetune.cli import main as cli
from kneetune.runs.folder import RunFolder
from kneetune.runs.ledger import Ledger
from kneetune.runs.mirror import Mirror
from kneetune.runs.storage import Storage
from kneetune.search.execution.cluster.embedded import ENVIRONMENT
from kneetune.trainables.results import STATE, WEIGHTS
from tests.made_up import MadeUpRun, noise
from tests.runs.bucket import mock_bucket

# A checkpoint's bytes, and how many are timed. A ViT-B's holds its best and current weights, and Adam's two moments.
SIZES = {"1 MB": (10**6, 20), "180 MB, a ResNet18's": (180 * 10**6, 5), "1.4 GB, a ViT-B's": (4 * 4 * 86_000_000, 3)}
TUNING_EXAMS = 250
TRIVIAL = """
    cluster=none planes=[axial] trial.backbone=test_resnet trial.pretrained=false trial.epochs=1 trial.image_size=16
    trial.batch_size=32 trial.augmentation=flip scheduler=none
"""


def save_blank(size):
    """Return what stands in for a trial's `save`. The bytes are written for real, and are of no interest."""

    def save(folder):
        for name, share in ((WEIGHTS, 0.25), (STATE, 0.75)):
            with (folder / name).open("wb") as file:
                for _ in range(100):
                    file.write(bytes(int(size * share / 100)))

    return save


def time_checkpoints(path, storage, size, count):
    """Run one trial in legs of an epoch, and time the real dispatcher on all that the end of a leg asks of it.

    Return the medians of the seconds of the driver's loop, and of the CPU and wall seconds of its background thread.
    """
    labels = np.arange(2 * TUNING_EXAMS) % 2.0

    def outputs(spec, epoch):
        return 1 / (1 + np.exp(noise(spec, epoch, len(labels))))

    run = MadeUpRun(path, {"acl": labels}, ["axial"], "augment_p", [0.5], outputs, epochs=count + 2)
    if storage:
        run.folder.mirror = Mirror.of(path, run.folder.description, Storage.at(storage))
    dispatcher = run.dispatcher()
    timings = []
    for epoch in range(1, count + 2):
        leg = dispatcher.start_leg()
        dispatcher.ledger.flush()
        result = run.result(leg.spec, epoch)
        saved = leg.destination.write(epoch, save_blank(size))  # a worker's time, not the driver's
        with background_cpu() as cpu:
            started = time.perf_counter()
            dispatcher.report(leg.spec.key, result)
            dispatcher.commit(leg.spec.key, saved)
            dispatcher.end_leg(leg.spec.key)
            returned = time.perf_counter()
            dispatcher.ledger.flush()
        timings.append((returned - started, sum(cpu), time.perf_counter() - started))
    return np.median(timings[1:], axis=0)  # the first has no older checkpoint to delete


@contextlib.contextmanager
def background_cpu():
    """Yield a list that receives the CPU seconds of each of the ledger's jobs."""
    seconds = []
    run = Ledger._run

    def timed(ledger, job):
        started = time.thread_time()
        run(ledger, job)
        seconds.append(time.thread_time() - started)

    Ledger._run = timed
    try:
        yield seconds
    finally:
        Ledger._run = run


def checkpoints(root):
    print("A checkpoint, in ms:                 the driver's loop   its background thread: CPU     wall")
    with mock_bucket() as bucket:
        places = {"the run folder": None, "a shared folder": str(root / "shared"), "S3": bucket}
        for place, storage in places.items():
            for name, (size, count) in SIZES.items():
                with tempfile.TemporaryDirectory(dir=root) as run:
                    loop, cpu, wall = 1000 * time_checkpoints(Path(run), storage, size, count)
                if storage:
                    Storage.at(storage).delete("runs")
                print(f"{place:17}{name:21}{loop:16.1f}{cpu:29.1f}{wall:9.1f}", flush=True)


def watch_search(root, count, keys):
    """Run one search on real Ray, with this process as its driver, and watch it at each checkpoint."""
    os.environ.update(ENVIRONMENT)
    from kneetune.search.scheduling.dispatcher import Dispatcher

    notes = []
    commit = Dispatcher.commit

    def noting(*arguments):
        commit(*arguments)
        notes.append((time.perf_counter(), time.process_time(), psutil.Process().memory_info().rss / 1e6))

    Dispatcher.commit = noting
    out = tempfile.mkdtemp(dir=root)
    given = dict(key.split("=") for key in [*TRIVIAL.split(), *keys]) | {"data": root / "data", "out": out}
    given["vary.augment_p"] = f"{{low: {1 / count}, high: 1, step: {1 / count}}}"
    with contextlib.redirect_stdout(io.StringIO()):
        assert cli.main(["search", *(f"{key}={value}" for key, value in given.items())]) == 0
    ended = time.perf_counter()
    records = RunFolder(out).records()
    assert len(records) == count
    clock, cpu, memory = np.transpose(notes[max(2, count // 10) :])  # once the workers are up
    training = statistics.median(sum(epoch.seconds for epoch in record.epochs) for record in records)
    return {
        "ended": ended,
        "waiting": np.diff(clock).mean() * joblib.cpu_count() - training,
        "cpu": np.diff(cpu).mean(),
        "memory": memory,
    }


def trials(root):
    generate(root / "data", 50, 16, slices=1)
    cpu = {}
    for count in (200, 2000):
        started = time.perf_counter()
        run = apart(watch_search, root, count, [])
        cpu[count] = run["cpu"]
        print(
            f"{count} trivial trials: {run['ended'] - started:.0f} s. A worker waits {run['waiting']:.3f} s a "
            f"trial. The driver takes {run['cpu']:.3f} s of CPU a trial, and holds {run['memory'][0]:.0f} MB after "
            f"a tenth of them and {run['memory'][-1]:.0f} MB at the end.",
            flush=True,
        )
    with_ten_more_reports = apart(watch_search, root, 10, ["trial.epochs=11"])["cpu"]
    print(f"The driver takes {(with_ten_more_reports - cpu[200]) / 10 * 1000:.1f} ms of CPU for a report.")


PARTS = {"checkpoints": checkpoints, "trials": trials}


def main(part):
    with tempfile.TemporaryDirectory() as folder:
        os.environ["KNEETUNE_CACHE"] = str(Path(folder, "cache"))
        for name, measure in PARTS.items():
            if part in (None, name):
                measure(Path(folder))


if __name__ == "__main__":
    main(**command_line(__doc__, part={"nargs": "?", "choices": list(PARTS)}))

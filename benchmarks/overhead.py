"""What a trial costs besides its training, and what the driver spends on a report and a checkpoint.

python -m benchmarks.overhead [TRIALS ...]
"""

import contextlib
import io
import os
import sys
import tempfile
import time
from pathlib import Path

import joblib
import psutil

from benchmarks.data import generate
from benchmarks.measure import apart
from search import cli
from search.runs.folder import RunFolder
from search.tuning.dispatch import Dispatcher

TRIVIAL = """
    cluster=none planes=[axial] scheduler=none trial.pretrained=false trial.image_size=16 trial.batch_size=32
    trial.augmentation=flip
"""


def drive(root, trials, epochs, backbone):
    """One search, with this process as its driver. Notes its time, CPU time and memory at the end of each leg."""
    process, notes, end_leg = psutil.Process(), [], Dispatcher.end_leg

    def noting(*arguments):
        end_leg(*arguments)
        notes.append((time.perf_counter(), time.process_time(), process.memory_info().rss / 1e6))

    Dispatcher.end_leg = noting
    out = root / f"{trials}-{epochs}-{backbone}"
    grid = f"vary.augment_p={{low: {1 / trials}, high: 1, step: {1 / trials}}}"
    keys = [f"data={root / 'data'}", f"out={out}", f"trial.epochs={epochs}", f"trial.backbone={backbone}", grid]
    with contextlib.redirect_stdout(io.StringIO()):
        assert cli.main(["search", *keys, *TRIVIAL.split()]) == 0
    ended, records = time.perf_counter(), RunFolder(out).records()
    assert len(records) == trials
    warm = len(notes) // 10
    wall, cpu, _ = (
        (last - first) / (len(notes) - 1 - warm) for first, last in zip(notes[warm], notes[-1], strict=True)
    )
    training = sorted(sum(epoch.seconds for epoch in record.epochs) for record in records)[trials // 2]
    return ended, wall * joblib.cpu_count() - training, cpu, notes[warm][2], notes[-1][2]


def search(root, trials, epochs=1, backbone="test_resnet"):
    """Seconds in all; a worker's seconds a trial outside its epochs; the driver's CPU seconds a trial; its MB."""
    started = time.perf_counter()
    ended, *figures = apart(drive, root, trials, epochs, backbone)
    return ended - started, *figures


def main(counts):
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        os.environ["KNEETUNE_CACHE"] = str(root / "cache")
        generate(root / "data", 50, 16, slices=1)
        legs = []
        for trials in counts:
            seconds, overhead, leg, early, late = search(root, trials)
            legs.append(leg)
            print(
                f"{trials} trivial trials: {seconds:.0f} s; a worker waits {overhead:.3f} s a trial; the driver takes "
                f"{leg * 1000:.0f} ms a trial, and {early:.0f} MB after a tenth of them and {late:.0f} MB at the end",
                flush=True,
            )
        longer = search(root, 10, epochs=21)[2]
        print(f"The driver's CPU time for a report: {(longer - legs[0]) / 20 * 1000:.1f} ms")
        _, overhead, leg, _, _ = search(root, 20, backbone="resnet18")
        print(f"With a ResNet18's weights to save, a worker waits {overhead:.3f} s and the driver takes {leg:.3f} s")


if __name__ == "__main__":
    main([int(count) for count in sys.argv[1:]] or [200, 2000])

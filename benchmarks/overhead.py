"""What a trial costs besides its training, and what the driver spends on a report and on a checkpoint."""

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
from kneetune.search.execution.cluster.embedded import ENVIRONMENT

TRIVIAL = """
    cluster=none planes=[axial] trial.backbone=test_resnet trial.pretrained=false trial.epochs=1 trial.image_size=16
    trial.batch_size=32 trial.augmentation=flip scheduler=none
"""


def watch_search(root, trials, keys):
    """One search on real Ray, with this process as its driver, watched at each checkpoint."""
    os.environ.update(ENVIRONMENT)
    from kneetune.search.execution.tune.experiment import Recorder

    process, notes, save = psutil.Process(), [], Recorder.on_trial_save

    def noting(*arguments, **info):
        started = time.perf_counter()
        save(*arguments, **info)
        notes.append((started, time.process_time(), time.perf_counter() - started, process.memory_info().rss / 1e6))

    Recorder.on_trial_save = noting
    out = tempfile.mkdtemp(dir=root)
    given = dict(key.split("=") for key in [*TRIVIAL.split(), *keys]) | {"data": root / "data", "out": out}
    given["vary.augment_p"] = f"{{low: {1 / trials}, high: 1, step: {1 / trials}}}"
    with contextlib.redirect_stdout(io.StringIO()):
        assert cli.main(["search", *(f"{key}={value}" for key, value in given.items())]) == 0
    ended, records = time.perf_counter(), RunFolder(out).records()
    assert len(records) == trials
    clock, cpu, saving, memory = np.transpose(notes[max(2, trials // 10) :])  # once the workers are up
    training = statistics.median(sum(epoch.seconds for epoch in record.epochs) for record in records)
    return {
        "ended": ended,
        "waiting": np.diff(clock).mean() * joblib.cpu_count() - training,
        "cpu": np.diff(cpu).mean(),
        "saving": np.median(saving),
        "memory": memory,
    }


def main():
    with tempfile.TemporaryDirectory() as folder:
        root, cpu = Path(folder), {}
        os.environ["KNEETUNE_CACHE"] = str(root / "cache")
        generate(root / "data", 50, 16, slices=1)
        for trials in (200, 2000):
            started = time.perf_counter()
            run = apart(watch_search, root, trials, [])
            cpu[trials] = run["cpu"]
            print(
                f"{trials} trivial trials: {run['ended'] - started:.0f} s. A worker waits {run['waiting']:.3f} s a "
                f"trial. The driver takes {run['cpu']:.3f} s of CPU a trial, and holds {run['memory'][0]:.0f} MB after "
                f"a tenth of them and {run['memory'][-1]:.0f} MB at the end.",
                flush=True,
            )
        report = (apart(watch_search, root, 10, ["trial.epochs=11"])["cpu"] - cpu[200]) / 10
        print(f"The driver takes {report * 1000:.1f} ms of CPU for a report.")
        paused = ["trial.backbone=resnet18", "trial.epochs=2", "scheduler=asha", "asha.first_rung=1", "asha.factor=10"]
        for name, keys in (("the run folder", []), ("storage, a folder on the same disk", [f"storage={root}/shared"])):
            saving = apart(watch_search, root, 10, [*paused, *keys])["saving"]
            print(f"The driver takes {saving:.2f} s for a ResNet18's checkpoint in {name}.", flush=True)


if __name__ == "__main__":
    main(**command_line(__doc__))

"""Each command that does not train, as a whole process, on a small and a large input; the median of three.
The Python calls are timed once each.

It needs about 10 GB in the temporary folder.
"""

import itertools
import os
import shutil
import statistics
import sys
import tempfile
import time
import warnings
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import kneetune
from benchmarks.data import generate
from benchmarks.measure import KNEETUNE, apart, command_line, whole_process
from kneetune.data.exams import PLANES
from tests.made_up import MadeUpRun, noise

PREVALENCE = {"abnormal": 0.81, "acl": 0.18, "meniscus": 0.35}
REPEATS = 3
PREDICTED = (1, 5)  # exams


def seconds_of(command, code=0):
    shutil.rmtree(os.environ["KNEETUNE_CACHE"], ignore_errors=True)
    return whole_process(command, code=code).seconds


def timed(name, *arguments, code=0):
    seconds = statistics.median(seconds_of([KNEETUNE, *arguments], code) for _ in range(REPEATS))
    print(f"{seconds:6.1f} s  {name}", flush=True)


def made_up_run(folder, tasks, planes, tuning):
    """21 finished trials of 20 epochs for each task and plane."""
    random, exams = np.random.default_rng(0), 2 * tuning
    labels = {task: (random.random(exams) < PREVALENCE[task]).astype(float) for task in tasks}

    def outputs(spec, epoch):
        return expit(labels[spec.cell.task] + noise(spec, epoch, exams))

    values = [step / 20 for step in range(21)]
    return MadeUpRun(folder, labels, planes, "augment_p", values, outputs, epochs=20).finish()


@cache
def export(root):
    """A ResNet18 at 256 px for each plane. What it has learnt makes no difference to its speed."""
    generate(root / "tiny", 50, 256, slices=2)
    keys = "trial.augment_p=0 trial.epochs=1 trial.pretrained=false folds=1 cluster=none"
    whole_process([KNEETUNE, "search", f"data={root / 'tiny'}", f"out={root / 'trained'}", *keys.split()])
    return root / "trained" / "export"


def new_exams(folder, exams):
    generate(folder, exams, 256, slices=30)
    files = {plane: sorted(folder.glob(f"*/{plane}/*.npy")) for plane in PLANES}
    pd.DataFrame(files).to_csv(folder / "exams.csv", index_label="id")
    return folder / "exams.csv"


def time_predict(root):
    """A further exam's time is the slope between two sizes, and the start is what that leaves of the smaller.

    The sides take turns, so that both meet the same changes in the machine's speed.
    """
    model = export(root)
    manifests = {exams: new_exams(root / f"new{exams}", exams) for exams in PREDICTED}
    commands = {
        "predict": lambda file: [KNEETUNE, "predict", model, f"data={file}", f"out={file.parent}.csv"],
        "a plain timm loop": lambda file: [sys.executable, "-m", "benchmarks.baselines.plain_predict", file],
    }
    times = defaultdict(list)
    for _, exams, side in itertools.product(range(REPEATS), PREDICTED, commands):
        times[side, exams].append(seconds_of(commands[side](manifests[exams])))
    for side in commands:
        each, start = np.polyfit(PREDICTED, [statistics.median(times[side, exams]) for exams in PREDICTED], 1)
        runs = "; ".join(f"{exams}: {np.round(times[side, exams], 1)}" for exams in PREDICTED)
        print(f"{start:6.1f} s  {side}, to start; and {each:.2f} s an exam ({runs})")


def python_calls(model, manifest):
    """In a fresh process. The first prediction also builds the networks."""
    started = time.perf_counter()
    model = kneetune.load(model)
    print(f"{time.perf_counter() - started:6.1f} s  kneetune.load, with its imports")
    exam = {plane: np.load(manifest.parent / pd.read_csv(manifest)[plane][0]) for plane in PLANES}
    warnings.simplefilter("ignore", kneetune.UnfamiliarExams)
    for name, call in (
        ("predict_exam, the first", lambda: model.predict_exam(exam)),
        ("predict_exam, again", lambda: model.predict_exam(exam)),
        ("Model.predict, the same exam", lambda: model.predict(manifest)),
    ):
        started = time.perf_counter()
        call()
        print(f"{time.perf_counter() - started:6.1f} s  {name}", flush=True)


def time_python(root):
    apart(python_calls, export(root), new_exams(root / "one", 1))


def time_others(root):
    timed("--help", "--help")
    timed("a misspelt key", "search", "trial.epocs=3", code=2)
    for exams in (50, 1250):
        generate(data := root / f"data{exams}", exams, 256)
        timed(f"check, {exams} MRNet-sized exams", "check", f"data={data}", f"out={root / 'check'}")
        shutil.rmtree(data)
    for name, run in (
        ("21 trials and 60 tuning exams", made_up_run(root / "small", ["acl"], PLANES[:1], 60)),
        ("189 trials and 226 tuning exams", made_up_run(root / "large", PREVALENCE, PLANES, 226)),
    ):
        for command in ("select", "report", "status"):
            timed(f"{command}, {name}", command, run)


PARTS = {"others": time_others, "predict": time_predict, "python": time_python}


def main(part):
    with tempfile.TemporaryDirectory() as folder:
        os.environ["KNEETUNE_CACHE"] = str(Path(folder, "cache"))
        for name, measure in PARTS.items():
            if part in (None, name):
                measure(Path(folder))


if __name__ == "__main__":
    main(**command_line(__doc__, part={"nargs": "?", "choices": list(PARTS)}))

"""Whole searches as whole processes: kneetune against the papers' loop (A) and stock Ray Tune (B).

Naming sides (serial, stock_tune, kneetune, float32, grid) runs only those, and shows the others' stored results.
"""

import json
import os
import shutil
import sys

import joblib
import numpy as np
import pandas as pd

from benchmarks import jobs
from benchmarks.measure import KNEETUNE, command_line, whole_process
from kneetune.data.targets import Target
from kneetune.kinds.classification.bootstrap import Bootstrap, Calls
from kneetune.runs.folder import RunFolder
from kneetune.runs.held_out import Source, read_held_out
from kneetune.runs.record import winners
from kneetune.trainables.device import Device
from kneetune.trainables.tasks.binary.metrics import WeightedExams
from kneetune.trainables.tasks.classification.coding import coding_of

NAMES = {
    "serial": "A: the papers' loop",
    "stock_tune": "B: stock Ray Tune",
    "kneetune": "kneetune",
    "float32": "kneetune, bf16 off",
    "grid": "kneetune, full grid",
}
KEYS = {"kneetune": [], "float32": ["trial.precision=float32"], "grid": ["scheduler=none"]}
REPEAT_BELOW = 300  # seconds


def baseline(side, file, out):
    ran = whole_process([sys.executable, "-m", f"benchmarks.baselines.{side}", file, out])
    return ran, json.loads((out / "result.json").read_text())


def product(side, file, out):
    """With an empty cache, so that preparing the images is part of the time."""
    job = json.loads(file.read_text())
    keys = [*job["keys"], *KEYS[side], f"data={job['data']}", f"out={out / 'run'}", "cluster=none"]
    ran = whole_process([KNEETUNE, "search", *keys], os.environ | {"KNEETUNE_CACHE": str(out / "cache")})
    folder = RunFolder(out / "run")
    records = folder.records()
    (winner,) = winners(records).values()
    epochs = [epoch for record in records for epoch in record.epochs[record.shared_epochs :]]
    return ran, {
        "epochs": len(epochs),
        "epoch_seconds": sum(epoch.seconds for epoch in epochs),
        "training": ran.when("Training is over") - ran.when("Ray is running"),
        "test": read_held_out(folder, "test")[Source.of([winner])].sort_values("exam")["value"].tolist(),
    }


def run(side, file):
    """The median of three runs, or one long one. The full grid is there for its score alone."""
    out, results = file.parent / side, []
    while not results or (len(results) < 3 and results[0]["seconds"] < REPEAT_BELOW and side != "grid"):
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir()
        ran, result = (product if side in KEYS else baseline)(side, file, out)
        results.append(result | {"seconds": ran.seconds + result.get("extrapolated", 0), "gigabytes": ran.gigabytes})
    median = sorted(results, key=lambda result: result["seconds"])[len(results) // 2]
    out.with_suffix(".json").write_text(json.dumps(median | {"runs": [result["seconds"] for result in results]}))


def show(results, test):
    labels, ours = test["label"].to_numpy(float), results["kneetune"]
    print(f"{'':22}{'seconds':>8}{'ratio':>8}{'epochs':>8}{'peak GB':>9}  AUC on {len(test)} test exams")
    for side, result in results.items():
        row = f"{NAMES[side]:22}{result['seconds']:8.0f}{result['seconds'] / ours['seconds']:8.2f}"
        row += f"{result['epochs']:8}{result['gigabytes']:9.1f}"
        row += f"  {WeightedExams(labels).score('auc', np.array(result['test']))[0]:.3f}" if "test" in result else "  -"
        row += "  extrapolated from three full trials" if result.get("extrapolated") else ""
        if len(result["runs"]) > 1:
            row += f"  median of {len(result['runs'])}"
        print(row)
    bootstrap = Bootstrap.of(coding_of(Target()), labels, pd.factorize(test["patient"])[0])
    for side in sorted(results.keys() & {"grid", "stock_tune"}):
        gap = bootstrap.difference("auc", *(Calls(np.c_[result["test"]]) for result in (ours, results[side])))
        low, high = gap.interval
        print(f"kneetune's AUC minus that of {NAMES[side]}: {gap.difference:+.3f} ({low:+.3f} to {high:+.3f})")
    busy = ours["epoch_seconds"] / joblib.cpu_count()
    print(f"Workers train or validate for {busy / ours['training']:.1%} of the time from Ray's start to the last epoch")
    for side in sorted(results.keys() & {"serial", "stock_tune"}):
        theirs = results[side]
        fewer, faster = (
            theirs["epochs"] / ours["epochs"],
            theirs["seconds"] / theirs["epochs"] / (busy / ours["epochs"]),
        )
        print(
            f"Against {NAMES[side]}: {fewer:.2f}× fewer epochs, {faster:.2f}× less time an epoch "
            f"(theirs with its overhead), and {busy / ours['seconds']:.2f}× for the time outside them"
        )


def main(name, asked):
    if unknown := set(asked) - NAMES.keys():
        sys.exit(f"There is no side {unknown.pop()}; choose from {', '.join(NAMES)}.")
    file = getattr(jobs, name)()
    sides = ["serial", "kneetune"] if name == "depth" else list(NAMES)
    if Device.find() == Device.find("float32"):
        sides = [side for side in sides if side != "float32"]
    print(f"{name}: {joblib.cpu_count()} cores; {Device.find()}", flush=True)
    for side in asked or sides:
        run(side, file)
    stored = {side: file.with_name(f"{side}.json") for side in sides}
    results = {side: json.loads(path.read_text()) for side, path in stored.items() if path.exists()}
    if "kneetune" in results:
        if earlier := [side for side in results if asked and side not in asked]:
            print(f"From earlier runs: {', '.join(earlier)}")
        show(results, pd.read_csv(file.parent / "data" / "exams.csv").query("split == 'test'"))


if __name__ == "__main__":
    main(
        **command_line(__doc__, name={"choices": ["knee", "adrenal", "depth"]}, asked={"nargs": "*", "metavar": "SIDE"})
    )

"""Whole searches as whole processes: kneetune against the papers' loop (A) and stock Ray Tune (B).

kneetune and B take turns under three seeds. Naming runs, such as `kneetune:1` or `serial:0`, makes only those, and
shows them with the stored ones. The sides are serial, stock_tune, kneetune, float32 and grid.
"""

import json
import os
import re
import shutil
import sys

import joblib
import numpy as np
import pandas as pd

from benchmarks import jobs
from benchmarks.measure import KNEETUNE, command_line, whole_process
from kneetune.data.targets import Target
from kneetune.kinds.classification.bootstrap import Bootstrap
from kneetune.runs.folder import RunFolder
from kneetune.runs.held_out import Source, read_held_out
from kneetune.runs.record import winners
from kneetune.search.selection.uncertainty import Difference
from kneetune.trainables.device import Device
from kneetune.trainables.tasks.classification.coding import coding_of

NAMES = {
    "serial": "A: the papers' loop",
    "stock_tune": "B: stock Ray Tune",
    "kneetune": "kneetune",
    "float32": "kneetune, bf16 off",
    "grid": "kneetune, full grid",
}
KEYS = {"kneetune": [], "float32": ["trial.precision=float32"], "grid": ["scheduler=none"]}
RUNS = [
    "serial:0",
    *(f"{side}:{seed}" for seed in range(3) for side in ("kneetune", "stock_tune")),
    "float32:0",
    "grid:0",
]


def baseline(side, file, out):
    """A baseline is unseeded, as such scripts are, so each of its runs has other luck."""
    ran = whole_process([sys.executable, "-m", f"benchmarks.baselines.{side}", file, out])
    return ran, json.loads((out / "result.json").read_text())


def product(side, seed, file, out):
    """With an empty cache, so that preparing the images is part of the time."""
    job = json.loads(file.read_text())
    keys = [*job["keys"], *KEYS[side], f"seed={seed}", f"data={job['data']}", f"out={out / 'run'}", "cluster=none"]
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


def run(side, seed, file):
    out = file.parent / f"{side}-{seed}"
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir()
    ran, result = product(side, seed, file, out) if side in KEYS else baseline(side, file, out)
    result |= {"seconds": ran.seconds + result.get("extrapolated", 0), "gigabytes": ran.gigabytes}
    out.with_suffix(".json").write_text(json.dumps(result))


def stored_runs(folder, test):
    """Return a row for each run that the job's folder holds. `draws` is its AUC in each resample of the patients."""
    exams = Bootstrap.of(coding_of(Target()), test["label"].to_numpy(float), pd.factorize(test["patient"])[0])
    rows = []
    for side in NAMES:
        for path in sorted(folder.glob(f"{side}-*.json")):
            row = json.loads(path.read_text()) | {"side": NAMES[side], "seed": path.stem.rpartition("-")[2]}
            row["auc"] = np.nan
            if "test" in row:
                outputs = np.c_[row.pop("test")]
                row |= {"auc": exams.whole.score("auc", outputs)[0], "draws": exams.drawn.score("auc", outputs)}
            rows.append(row)
    return pd.DataFrame(rows)


def show_auc_gaps(runs):
    """Compare the sides' mean AUCs on the same resamples. The intervals cover other patients, but not other seeds."""
    sides = dict(list(runs.dropna(subset="auc").groupby("side", sort=False)))
    ours = sides.pop("kneetune")
    for name, theirs in sides.items():
        gap = Difference.of(
            np.array([ours["auc"].mean() - theirs["auc"].mean()]),
            np.mean(list(ours["draws"]), axis=0) - np.mean(list(theirs["draws"]), axis=0),
        )
        low, high = gap.interval
        print(f"kneetune's AUC minus that of {name}: {gap.difference:+.3f} ({low:+.3f} to {high:+.3f})")


def show(runs):
    print(runs[["side", "seed", "seconds", "epochs", "gigabytes", "auc"]].round(3).to_string(index=False))
    if "extrapolated" in runs and runs["extrapolated"].any():
        print("A's seconds are extrapolated from three full trials.")
    means = runs.groupby("side", sort=False).mean(numeric_only=True)
    if "kneetune" not in means.index:
        return
    ours = means.loc["kneetune"]
    means["ratio"] = means["seconds"] / ours["seconds"]
    print(f"\nMeans:\n{means[['seconds', 'ratio', 'epochs', 'auc']].round(3)}")
    show_auc_gaps(runs)
    busy = ours["epoch_seconds"] / joblib.cpu_count()
    print(f"Workers train or validate for {busy / ours['training']:.1%} of the time from Ray's start to the last epoch")
    for name in means.index.intersection([NAMES["serial"], NAMES["stock_tune"]]):
        theirs = means.loc[name]
        fewer = theirs["epochs"] / ours["epochs"]
        faster = theirs["seconds"] / theirs["epochs"] / (busy / ours["epochs"])
        print(
            f"Against {name}: {fewer:.2f}× fewer epochs, {faster:.2f}× less time an epoch "
            f"(theirs with its overhead), and {busy / ours['seconds']:.2f}× for the time outside them"
        )


def main(name, asked):
    if unknown := [one for one in asked if not re.fullmatch(rf"({'|'.join(NAMES)}):\d+", one)]:
        sys.exit(f"{unknown[0]} is no SIDE:SEED; the sides are {', '.join(NAMES)}.")
    file = getattr(jobs, name)()
    usual = ["serial:0", "kneetune:0"] if name == "depth" else RUNS
    if Device.find() == Device.find("float32"):
        usual = [one for one in usual if one != "float32:0"]
    print(f"{name}: {joblib.cpu_count()} cores; {Device.find()}", flush=True)
    for one in asked or usual:
        run(*one.split(":"), file)
    if asked:
        print(f"Any run but {', '.join(asked)} is an earlier one, perhaps of other code or on another machine.")
    show(stored_runs(file.parent, pd.read_csv(file.parent / "data" / "exams.csv").query("split == 'test'")))


if __name__ == "__main__":
    main(
        **command_line(
            __doc__, name={"choices": ["knee", "adrenal", "depth"]}, asked={"nargs": "*", "metavar": "SIDE:SEED"}
        )
    )

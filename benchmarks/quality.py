"""The held-out score that `space=joint` reaches within a budget, against baselines that have the same exams.

python -m benchmarks.quality [SIDE[:MINUTES[:SEED]] ...]

kneetune's sides are knee, grades, adrenal and hippocampus. The baselines are stock (baseline C) and automl (AutoGluon)
on the knees, and plain on adrenal.
Minutes are those of 2 cores with bf16, and are doubled on a CPU without it. With no side, all run, for over two
hours with bf16. Results are kept, so the table, the checks and quality.html include those of earlier calls.
"""

import json
import os
import shutil
import sys
from pathlib import Path
from statistics import mean

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from huggingface_hub import hf_hub_download

from benchmarks import jobs
from benchmarks.jobs import real_data
from benchmarks.measure import KNEETUNE, command_line, whole_process
from kneetune.search.config.load import load_config
from kneetune.search.planning.cohort import load_cohort
from kneetune.trainables.device import Device

OUT = jobs.OUT / "quality"
AUTOML = jobs.OUT / "automl" / "bin" / "python"  # of an environment that holds AutoGluon
SLOWNESS = 2 if str(Device.find()) == "cpu, float32" else 1
EVERY = """
    knee:2:0 knee:4:0 knee:4:1 knee:20:0 knee:20:1 grades:20:0 stock:20:0 stock:20:1 adrenal:10:0 plain:0:0
    hippocampus:10:0 automl:4:0
""".split()  # noqa: SIM905
ADRENAL_TEST = 320  # exams, cut from the published training set
SEED_NOISE = 0.01  # of an AUC on the knees: two deviations between seeds


def joint(out, data, minutes, seed, *keys):
    """With an empty cache, so that preparing the images is part of the time. Returns the seconds, and the summary."""
    keys = [f"data={data}", f"budget={minutes * SLOWNESS}m", f"seed={seed}", f"out={out / 'run'}", *keys]
    environment = os.environ | {"KNEETUNE_CACHE": str(out / "cache")}
    ran = whole_process([KNEETUNE, "search", "space=joint", "cluster=none", *keys], environment)
    (out / "log.txt").write_text("".join(f"{seconds:6.0f} {line}" for seconds, line in ran.lines))
    (found,) = json.loads((out / "run" / "summary.json").read_text())["tasks"].values()
    return ran.seconds, found


def on_other_knees(out, seconds):
    holdout = real_data("knee_grades/holdout.csv")
    whole_process([KNEETUNE, "evaluate", out / "run", f"data={holdout}", f"out={out / 'holdout'}"])
    (found,) = json.loads((out / "holdout" / "summary.json").read_text())["tasks"].values()
    return {"seconds": seconds, "score": found["test"]["auc"]}


def knee(out, minutes, seed):
    seconds, _ = joint(out, real_data("knee_xray"), minutes, seed)
    return on_other_knees(out, seconds)


def grades(out, minutes, seed):
    seconds, _ = joint(out, real_data("knee_grades/exams.csv"), minutes, seed, "tasks=[kl]", "positive_from.kl=2")
    return on_other_knees(out, seconds)


def knee_arguments(out, minutes, seed):
    """For a baseline on the knees, which gets kneetune's own splits."""
    data = real_data("knee_xray")
    cohort = load_cohort(load_config([f"data={data}"])[0])
    table = pd.read_csv(data / "exams.csv").set_index("id").loc[cohort.exams.ids]
    table = table.assign(split=cohort.splits.names, coronal=[data.absolute() / name for name in table["coronal"]])
    table.to_csv(out / "exams.csv")
    return map(str, [out / "exams.csv", real_data("knee_grades/holdout.csv"), 60 * minutes * SLOWNESS, seed, out])


def stock(out, minutes, seed):
    whole_process([sys.executable, "-m", "benchmarks.baselines.optuna_tune", *knee_arguments(out, minutes, seed)])
    points = json.loads((out / "result.json").read_text())["points"]
    return {"seconds": 60 * minutes * SLOWNESS, "score": points[-1]["auc"], "points": points}


def automl(out, minutes, seed):
    if not AUTOML.exists():
        sys.exit(f"{AUTOML} does not exist; `make bench-automl` installs AutoGluon there.")
    hf_hub_download("timm/convnext_tiny.fb_in22k_ft_in1k", "model.safetensors")
    script = Path(__file__).parent / "baselines" / "automl.py"
    whole_process([AUTOML, script, *knee_arguments(out, minutes, seed)], os.environ | {"HF_HUB_OFFLINE": "1"})
    return json.loads((out / "result.json").read_text())


def adrenal_file(out):
    data = dict(np.load(real_data("adrenalmnist3d_64.npz")))
    order = np.random.default_rng(0).permutation(len(data["train_labels"]))
    for part in ("images", "labels"):
        data[f"test_{part}"], data[f"train_{part}"] = np.split(data[f"train_{part}"][order], [ADRENAL_TEST])
    np.savez_compressed(out / "adrenal.npz", **data)
    return out / "adrenal.npz"


def adrenal(out, minutes, seed):
    seconds, found = joint(out, adrenal_file(out), minutes, seed)
    return {"seconds": seconds, "score": found["test"]["auc"]}


def plain(out, _, seed):
    module = "benchmarks.baselines.plain_ensemble"
    ran = whole_process([sys.executable, "-m", module, adrenal_file(out), str(seed), out / "result.json"])
    return {"seconds": ran.seconds, "score": json.loads((out / "result.json").read_text())["auc"]}


def hippocampus(out, minutes, seed):
    seconds, found = joint(out, real_data("hippocampus"), minutes, seed)
    return {"seconds": seconds, "score": found["test"]["dice"]}


SIDES = {side.__name__: side for side in (knee, grades, stock, automl, adrenal, plain, hippocampus)}
DATA_SETS = {
    "knees": ("knee", "grades", "stock", "automl"),
    "adrenal": ("adrenal", "plain"),
    "hippocampus": ("hippocampus",),
}


def run(name):
    side, minutes, seed = (*name.split(":"), "0", "0")[:3]
    if side not in SIDES:
        sys.exit(f"There is no side {side}; choose from {', '.join(SIDES)}.")
    minutes = int(minutes) or next(int(own.split(":")[1]) for own in EVERY if own.startswith(side))
    out = OUT / f"{side}-{minutes}-{seed}"
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir(parents=True)
    result = {"side": side, "minutes": minutes, "seed": int(seed)} | SIDES[side](out, minutes, int(seed))
    shutil.rmtree(out / "cache", ignore_errors=True)
    out.with_suffix(".json").write_text(json.dumps(result))


def checks(results):
    """Yield each check whose runs there are, and whether it has passed."""

    def score(side, minutes):
        scores = [result["score"] for result in results if (result["side"], result["minutes"]) == (side, minutes)]
        return mean(scores) if scores else None

    def at_least(name, found, wanted, margin=0.0):
        if found is not None and wanted is not None:
            yield f"{name}: {found:.3f} against {wanted + margin:.3f}", found >= wanted + margin

    yield from at_least("knees in 20 minutes", score("knee", 20), 0.91)
    yield from at_least("knees in 20 minutes, from their grades", score("grades", 20), score("knee", 20), 0.01)
    yield from at_least("knees in 4 minutes, against baseline C in 20", score("knee", 4), score("stock", 20))
    yield from at_least("adrenal in 10 minutes, against the plain ensemble", score("adrenal", 10), score("plain", 0))
    yield from at_least("hippocampus in 10 minutes", score("hippocampus", 10), 0.89)
    for less, more in ((2, 4), (4, 20)):
        name = f"knees in {more} minutes, against {less} less the noise"
        yield from at_least(name, score("knee", more), score("knee", less), -SEED_NOISE)
    for result in results:
        if result["side"] not in ("stock", "automl", "plain"):
            share = result["seconds"] / (60 * result["minutes"] * SLOWNESS)
            yield f"{result['side']}:{result['minutes']}:{result['seed']} took {share:.0%} of its budget", share <= 1.1


def chart(results, title, sides):
    figure = go.Figure(layout={"title": title, "xaxis": {"title": "minutes", "type": "log"}, "yaxis_title": "held out"})
    for side in sides:
        own = [result for result in results if result["side"] == side]
        figure.add_scatter(x=[r["seconds"] / 60 for r in own], y=[r["score"] for r in own], name=side, mode="markers")
        for points in (result["points"] for result in own if "points" in result):
            minutes, scores = [point["seconds"] / 60 for point in points], [point["auc"] for point in points]
            figure.add_scatter(x=minutes, y=scores, name=f"{side}, its leader so far", line_shape="hv")
    return figure


def main(names):
    for name in names or EVERY:
        run(name)
    results = [json.loads(file.read_text()) for file in sorted(OUT.glob("*.json"))]
    print(
        pd.DataFrame(results, columns=["side", "minutes", "seed", "seconds", "score"]).round(3).to_string(index=False)
    )
    charts = [chart(results, title, sides) for title, sides in DATA_SETS.items()]
    pages = [figure.to_html(full_html=False, include_plotlyjs=figure is charts[0]) for figure in charts]
    (OUT / "quality.html").write_text("".join(pages), encoding="utf-8")
    outcomes = list(checks(results))
    for check, passed in outcomes:
        print(f"{'ok' if passed else 'FAILED':8}{check}")
    return int(not all(passed for _, passed in outcomes))


if __name__ == "__main__":
    sys.exit(main(**command_line(__doc__, names={"nargs": "*", "metavar": "SIDE"})))

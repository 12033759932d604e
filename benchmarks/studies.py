"""Whole searches on the demo and on public data, each against what it should reach.

python -m benchmarks.studies [NAME ...]     # all of them take about two hours on 2 cores
"""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import yaml

from benchmarks import jobs
from benchmarks.jobs import real_data
from benchmarks.measure import KNEETUNE
from kneetune.search.config.load import built_in_spaces

RUN = Path(__file__).resolve().parents[1] / "search" / "run.py"
OUT = Path("runs/acceptance")
SEEDS = (0, 1, 2)


def search(name, data, keys):
    """A fresh run. Returns its summary, and its minutes as a whole process."""
    shutil.rmtree(OUT / name, ignore_errors=True)
    started = time.monotonic()
    arguments = [f"out={OUT / name}", "cluster=none", *([f"data={real_data(data)}"] if data else []), *keys.split()]
    subprocess.run([sys.executable, RUN, *arguments], check=True)
    return json.loads((OUT / name / "summary.json").read_text()), (time.monotonic() - started) / 60


def demos():
    for space in built_in_spaces():
        _, minutes = search(f"demo-{space}", None, f"space={space}")
        yield f"the demo of {space} in at most 5 minutes: {minutes * 60:.0f} s", minutes <= 5


def demo_effect():
    """Flips harm the demo's phantoms. A few do no harm that shows, and the default has too many."""
    for seed in SEEDS:
        summary, _ = search(f"demo-effect-{seed}", None, f"seed={seed}")
        for plane, winner in summary["tasks"]["acl"]["planes"].items():
            found = winner["recommendation"]
            value, (left, middle, right) = found["settings"]["augment_p"], ends_and_middle(found["curve"])
            name = f"seed {seed}, {plane}"
            yield f"{name}: {value} is {found['verdict']}", found["verdict"] == "better" and value <= 0.3
            yield f"{name}: the curve falls: {left:.2f}, {middle:.2f}, {right:.2f}", left > middle > right
            yield f"{name}: the flat top is as good", {0, 0.05, 0.1, 0.15, 0.2} <= set(found["as_good"]["augment_p"])


def adrenal():
    # The gland fills only the middle of its 64³ volume. A small pretrained network leaves time for folds, which the
    # declared tuning split (22 positives) is too small to choose without.
    keys = """
        space=augmentation trial.backbone=test_resnet.r160_in1k trial.pooling=feature_max
        trial.centre_slices=40 trial.slices=5 trial.centre_crop=0.75 trial.image_size=48
        trial.epochs=6 trial.batch_size=16 trial.lr=1e-2 trial.weight_decay=0 trial.schedule=cosine
        trial.warmup_steps=40 folds=4 asha.first_rung=1 asha.factor=3
    """
    summary, _ = search("adrenal", "adrenalmnist3d_64.npz", keys)
    test, effort = summary["tasks"]["label"]["test"], summary["search"]
    share = effort["epochs_run"] / effort["epochs_without_stopping"]
    yield f"63 trials: {sum(effort['trials'].values())}", sum(effort["trials"].values()) == 63
    yield f"at least 250 test exams: {test['exams']}", test["exams"] >= 250
    yield f"test AUC at least 0.85: {test['auc']:.3f}", test["auc"] >= 0.85
    yield f"at most half of the grid's epochs: {share:.0%}", share <= 0.5


def recovery():
    space = yaml.safe_load(built_in_spaces()["joint"].read_text())
    space |= {"portfolio": None, "members": 1, "refits": 0}
    space["vary"]["backbone"] = ["resnet18.tv_in1k", "resnet34.tv_in1k", "efficientnet_b0.ra_in1k"]
    space["trial"] |= {"optimizer": "sgd", "lr": 1e-5, "depth": "B4-B5"}
    OUT.mkdir(parents=True, exist_ok=True)
    (OUT / "bad_default.yaml").write_text(yaml.safe_dump(space, sort_keys=False))
    summary, _ = search("recovery", "knee_xray", f"space={OUT / 'bad_default.yaml'} trials=10 trial.epochs=5")
    gain = summary["tasks"]["oa"]["comparisons"]["default"]["test"]
    yield f"better than a bad default, on test: {gain['difference']:+.3f}", gain["interval"][0] > 0


def depth():
    keys = "space=finetune_depth trial.epochs=6 trial.batch_size=16 trial.lr=1e-4 scheduler=none"
    rows = search("depth", "knee_xray", keys)[0]["tasks"]["oa"]["table"]
    yield f"a row for each of five depths: {len(rows)}", len(rows) == 5


def hippocampus():
    keys = """
        space=segmentation vary.activation=[sigmoid,softmax]
        trial.epochs=6 trial.batch_size=16 trial.lr=3e-3 trial.schedule=cosine
    """
    summary, minutes = search("hippocampus", "hippocampus", keys)
    dice = summary["tasks"]["mask"]["test"]["dice"]
    yield f"test Dice at least 0.87: {dice:.3f}", dice >= 0.87
    yield f"in at most 30 minutes: {minutes:.1f}", minutes <= 30


def grades():
    search("grades", "knee_grades/exams.csv", "space=joint tasks=[kl] budget=10m")
    out = OUT / "grades" / "holdout"
    subprocess.run(
        [KNEETUNE, "evaluate", OUT / "grades", f"data={real_data('knee_grades/holdout.csv')}", f"out={out}"], check=True
    )
    test = json.loads((out / "summary.json").read_text())["tasks"]["kl"]["test"]
    yield f"weighted kappa at least 0.74 on {test['exams']} other knees: {test['qwk']:.3f}", test["qwk"] >= 0.74


def knee_search(name, keys):
    """A search on the `knee` job. Returns its recommendation, and the epochs that it trained."""
    job = json.loads(jobs.knee().read_text())
    summary, _ = search(name, None, " ".join([*job["keys"], f"data={job['data']}", keys]))
    return summary["tasks"]["label"]["planes"][job["plane"]]["recommendation"], summary["search"]["epochs_run"]


def ends_and_middle(curve):
    return [curve["mean"][curve["values"].index(value)] for value in (0, 0.5, 1)]


def curve():
    for seed in SEEDS:
        found, epochs = knee_search(f"curve-{seed}", f"seed={seed}")
        value, (left, middle, right) = found["settings"]["augment_p"], ends_and_middle(found["curve"])
        yield f"seed {seed}: at most 155 epochs: {epochs}", epochs <= 155
        yield f"seed {seed}: a recommendation from 0.2 to 0.8: {value}, {found['verdict']}", 0.2 <= value <= 0.8
        yield (
            f"seed {seed}: the curve's ends below its middle: {left:.3f}, {middle:.3f}, {right:.3f}",
            max(left, right) < middle,
        )


def alike():
    rates = ",".join(f"3.000{digit}e-4" for digit in range(6))
    for seed in SEEDS:
        found, _ = knee_search(
            f"alike-{seed}",
            f"trial.augment_p=0.5 trial.lr=3e-4 vary.lr=[{rates}] trial.epochs=6 scheduler=none seed={seed}",
        )
        yield (
            f"seed {seed}: none of six near-identical rates is better: {found['verdict']}",
            found["verdict"] != "better",
        )


def main():
    every = (demos, demo_effect, adrenal, recovery, depth, hippocampus, grades, curve, alike)
    studies = {study.__name__: study for study in every}
    checks = [check for name in sys.argv[1:] or studies for check in studies[name]()]
    for check, passed in checks:
        print(f"{'ok' if passed else 'FAILED':8}{check}")
    return int(not all(passed for _, passed in checks))


if __name__ == "__main__":
    sys.exit(main())

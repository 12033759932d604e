"""Small data and short runs that several tests share."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from kneetune.search.config.load import load_config
from kneetune.search.driver import drive
from kneetune.search.execution.in_process import Workers
from kneetune.search.planning.inputs import Inputs
from kneetune.search.planning.resume import plan_run

ROOT = Path(__file__).resolve().parents[1]
TINY = [
    "trial.backbone=test_resnet", "trial.pretrained=false", "trial.epochs=3", "trial.batch_size=8",
    "trial.lr=0.003", "trial.weight_decay=0", "folds=1", "resources.cpus=1", "resources.gpus=0",
]  # fmt: skip
GRID = ["tasks=[acl]", "planes=[axial,coronal]", "vary.augment_p=[0,0.1,0.2,0.3,0.5,1]"]
ONE_TRIAL = ["tasks=[acl]", "planes=[axial]", "trial.augment_p=0.5"]


UNET = [
    "space=segmentation", "trial.unet_width=4", "trial.unet_depth=2", "trial.epochs=2", "trial.lr=0.02",
    "resources.cpus=1", "resources.gpus=0",
]  # fmt: skip
ONE_UNET = ["trial.loss=cross_entropy", "trial.boundary=true", "trial.activation=softmax"]


def plan_for(data, *arguments):
    """With a tiny network. A setting that the arguments vary is left to them."""
    varied = tuple(f"trial.{a.partition('=')[0].split('.')[1]}=" for a in arguments if a.startswith("vary."))
    small = [] if "space=segmentation" in arguments else [a for a in TINY if not a.startswith(varied)]
    config, _ = load_config([f"data={data}", *small, *arguments])
    return plan_run(config)


def specs_for(data, *arguments):
    plan = plan_for(data, *arguments)
    return [Inputs(plan).spec(record) for part in plan.cells.values() for record in part.trials]


def search_without_ray(data, out, *arguments, refresh=lambda: None):
    """The whole job, with its legs run in this process. Returns the summary."""

    class Watched(Workers):
        def train(self, dispatcher, share, _):
            super().train(dispatcher, share, refresh)

    drive(plan_for(data, f"out={out}", *arguments), Watched())
    return summary_of(out)


def interrupt_after(epochs):
    left = iter(range(epochs))

    def refresh():
        if next(left, None) is None:
            raise KeyboardInterrupt

    return refresh


def trials_of(run):
    return pd.read_csv(run / "trials.csv", dtype={"trial": str})


def summary_of(folder):
    return json.loads((folder / "summary.json").read_text())


def recommendation_of(run):
    return summary_of(run)["tasks"]["acl"]["planes"]["axial"]["recommendation"]


def epochs_of(run):
    return pd.read_csv(run / "epochs.csv", dtype={"trial": str}).drop(columns="seconds")


def command(*arguments):
    return [sys.executable, str(ROOT / "search" / "run.py"), *map(str, arguments)]


def python(code):
    return subprocess.run([sys.executable, "-c", code], cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout


def write_stack(path, seed=0, shape=(2, 16, 16)):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, np.random.default_rng(seed).integers(256, size=shape, dtype=np.uint8))

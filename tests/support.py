"""Small data and short runs that several tests share."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from search.cluster.resources import Share
from search.config.load import load_config
from search.job import run_job
from search.plan import make_plan, prepare
from search.study import load_study
from search.tuning.serial import run_serially

ROOT = Path(__file__).resolve().parents[1]
TINY = [
    "trial.backbone=test_resnet", "trial.pretrained=false", "trial.epochs=3", "trial.batch_size=8",
    "trial.lr=0.003", "trial.weight_decay=0", "folds=1", "resources.cpus=1", "resources.gpus=0",
]  # fmt: skip
GRID = ["tasks=[acl]", "planes=[axial,coronal]", "vary.augment_p=[0,0.1,0.2,0.3,0.5,1]"]
ONE_TRIAL = ["tasks=[acl]", "planes=[axial]", "trial.augment_p=0.5"]


def plan_for(data, *arguments):
    config, _ = load_config([f"data={data}", *TINY, *arguments])
    return make_plan(config, load_study(config))


def specs_for(data, *arguments):
    return prepare(plan_for(data, *arguments))


def search_without_ray(data, out, *arguments, refresh=lambda: None):
    """The whole job, with its legs run in this process. Returns the summary."""
    plan = plan_for(data, f"out={out}", *arguments)
    run_job(plan, Share(cpus=1, gpus=0, slots=1), lambda dispatcher, share: run_serially(dispatcher, share, refresh))
    return summary_of(out)


def summary_of(folder):
    return json.loads((folder / "summary.json").read_text())


def epochs_of(run):
    return pd.read_csv(run / "epochs.csv", dtype={"trial": str}).drop(columns="seconds")


def command(*arguments):
    return [sys.executable, str(ROOT / "search" / "run.py"), *map(str, arguments)]


def python(code):
    return subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True, check=True).stdout


def write_stack(path, seed=0, shape=(2, 16, 16)):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, np.random.default_rng(seed).integers(256, size=shape, dtype=np.uint8))

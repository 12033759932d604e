"""The work that kneetune and the baselines are each given: the same files, splits, weights, recipe and grid."""

import json
import os
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import torch
import yaml
from huggingface_hub import hf_hub_download

from kneetune.data.framing import Framing
from kneetune.data.preprocess import prepare
from kneetune.data.readers import read_exams
from kneetune.search.config.load import built_in_spaces, load_config
from kneetune.search.config.schema import Asha
from kneetune.search.planning.cohort import load_cohort
from kneetune.search.planning.inputs import Inputs
from kneetune.search.planning.plan import FIRST_RUNG, make_plan
from kneetune.trainables.device import Device, configure_process
from kneetune.trainables.trial import Trial

OUT = Path("runs/bench").absolute()
GRID = [step / 20 for step in range(21)]
RECIPE = {"batch_size": 32, "lr": 1e-4}  # MRNet's one exam a step would be a single image here


def real_data(name):
    source = Path(os.environ.get("KNEETUNE_TEST_DATA", "")) / name
    if not source.exists():
        sys.exit(f"Set KNEETUNE_TEST_DATA to a folder that holds {name}; see docs/architecture.md.")
    return source


def real_exams(name, task, plane, framing):
    """(slices, label) of each exam, at the size it trains at. A patient's exams follow one another."""
    exams = read_exams(str(real_data(name)))
    labels = exams.labels([task])[:, 0]
    for exam, label in zip(exams.rows, labels, strict=True):
        yield prepare(exam.images[plane].load(), framing), int(label)


def knee():
    """Both knees of a patient are in one split, since every count is even."""
    exams = real_exams("knee_xray", "oa", "coronal", Framing(image_size=64))
    return write_job("knee", exams, (512, 256, 800), "augmentation", RECIPE | {"image_size": 64}, per_patient=2)


def adrenal():
    framing = Framing(image_size=32, centre_crop=0.75, centre_slices=30, slices=3)
    exams = real_exams("adrenalmnist3d_64.npz", "label", "sagittal", framing)
    return write_job("adrenal", exams, (384, 256, 640), "augmentation", RECIPE | {"image_size": 32, "epochs": 12})


def depth():
    exams = real_exams("knee_xray", "oa", "coronal", Framing(image_size=64))
    return write_job("depth", exams, (96, 32, 32), "finetune_depth", {"image_size": 64, "batch_size": 16}, 2)


def mrnet():
    """Noise of MRNet's size, about 30 slices of 256 px, for a network that starts at random."""
    random, counts = np.random.default_rng(0), (200, 50, 50) if torch.cuda.is_available() else (8, 2, 2)
    exams = [(random.integers(256, size=(24 + i % 12, 256, 256), dtype=np.uint8), i % 2) for i in range(sum(counts))]
    recipe = {"image_size": 256, "batch_size": 1, "pretrained": False}
    return write_job("mrnet", exams, counts, "augmentation", recipe, per_patient=2)


def small():
    """Noise in the shape of the `knee` job, which needs no data and no download."""
    random = np.random.default_rng(0)
    exams = [(random.integers(256, size=(1, 64, 64), dtype=np.uint8), i % 2) for i in range(832)]
    recipe = RECIPE | {"image_size": 64, "pretrained": False}
    return write_job("small", exams, (512, 256, 64), "augmentation", recipe, per_patient=2)


def plan_of(keys):
    config, _ = load_config(keys)
    return make_plan(config, load_cohort(config))


def first_trial(keys, threads=None):
    """Of the search that these keys describe, ready to train in this process; by default on all cores."""
    plan = plan_of(keys)
    (part,) = plan.cells.values()
    spec = Inputs(plan).spec(part.trials[0])
    configure_process(threads or joblib.cpu_count())
    return Trial(spec, Device.find(spec.settings.precision))


def write_job(name, exams, counts, space, changes, per_patient=1):
    """Exams of each split in a seeded order, a file each. Returns the job's file."""
    folder, exams = OUT / name, list(exams)
    (folder / "data").mkdir(parents=True, exist_ok=True)
    patients = np.random.default_rng(0).permutation(len(exams) // per_patient)
    order = (patients[:, None] * per_patient + np.arange(per_patient)).ravel()
    rows = []
    for index, split in zip(order, np.repeat(["train", "tuning", "test"], counts), strict=False):
        np.save(folder / "data" / f"{index}.npy", exams[index][0])
        rows.append((f"e{index:05}", f"p{index // per_patient}", split, f"{index}.npy", exams[index][1]))
    table = pd.DataFrame(sorted(rows), columns=["id", "patient", "split", "sagittal", "label"])
    table.to_csv(folder / "data" / "exams.csv", index=False)
    built_in = yaml.safe_load(built_in_spaces()[space].read_text())
    trial = built_in["trial"] | changes
    if trial.get("pretrained", True):
        changes = changes | {"pretrained": hf_hub_download(f"timm/{trial['backbone']}", "model.safetensors")}
    job = {
        "data": str(folder / "data" / "exams.csv"),
        "plane": "sagittal",
        "trial": trial | changes,
        "vary": {"augment_p": GRID} if space == "augmentation" else built_in["vary"],
        "asha": {"first": round(FIRST_RUNG * trial["epochs"]), "factor": Asha().factor},
        "keys": [f"space={space}", *(f"trial.{key}={value}" for key, value in changes.items())],
    }
    (folder / "job.json").write_text(json.dumps(job, indent=1))
    return folder / "job.json"

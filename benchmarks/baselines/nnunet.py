"""nnU-Net v2's own 2D trainer, with its plan changed only to the size of kneetune's U-Net and batch."""

import json
import os
import subprocess
import sys
from pathlib import Path

import joblib
import torch


def trainer_for(root, name, widths, batch):
    """`root/raw/name` is the data. nnU-Net reads its folders from the environment as it is imported."""
    os.environ.update({f"nnUNet_{part}": str(root / part) for part in ("raw", "preprocessed", "results")})
    planner = Path(sys.executable).with_name("nnUNetv2_plan_and_preprocess")
    subprocess.run([planner, "-d", "1", "-c", "2d", "-np", "1", "-npfp", "1"], check=True, capture_output=True)
    file = root / "preprocessed" / name / "nnUNetPlans.json"
    plans = json.loads(file.read_text())
    plan = plans["configurations"]["2d"]
    assert plan["architecture"]["arch_kwargs"]["n_stages"] == len(widths)
    plan["architecture"]["arch_kwargs"]["features_per_stage"], plan["batch_size"] = widths, batch
    file.write_text(json.dumps(plans))

    from nnunetv2.run.run_training import get_trainer_from_args

    torch.set_num_threads(joblib.cpu_count())
    trainer = get_trainer_from_args("1", "2d", 0, device=torch.device("cuda" if torch.cuda.is_available() else "cpu"))
    trainer.on_train_start()
    trainer.on_train_epoch_start()
    return trainer

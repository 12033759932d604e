"""Run folders of format version 1, read as version 2. No other code knows of version 1, but the export's migration.

Each function takes what a file holds, and returns it unchanged if it is current. Reading changes no file, so a folder
may be read-only. A search that resumes writes each file in the current format when it next changes it.
"""

from pathlib import Path
from typing import Any

import pandas as pd
import yaml
from pydantic import TypeAdapter

from kneetune.kinds import KINDS, direction, family_trained_by
from kneetune.kinds.scores import Scores
from kneetune.outputs import OutputFolder, first_line

Content = dict[str, Any]

# The defaults of every version 1 release. A file of an early release lacks the settings that came later.
FIRST_DEFAULTS: Content = {
    "image_size": None, "slices": None, "slice_ranges": None, "centre_slices": None, "pad_slices": False,
    "centre_crop": 1.0, "crop_mm": None, "field_mm": None, "network": "classifier", "slice_input": "single",
    "batch_size": None, "epochs": 20, "optimizer": "adam", "lr": 1e-05, "weight_decay": 0.1, "schedule": "plateau",
    "warmup_steps": 0, "plateau_patience": 3, "plateau_factor": 0.3, "weight_averaging": 0.0,
    "augmentation": "full", "augment_p": 0.5, "precision": "auto", "backbone": "resnet18.tv_in1k",
    "pretrained": True, "sample": "exam", "sections": 1, "pooling": "logit_max", "flip_average": False,
    "head": "linear", "head_lr_factor": 1.0, "depth": "B1-B5", "frozen_share": 0.0, "join": "none", "unet_depth": 7,
    "unet_width": 16, "loss": "cross_entropy", "boundary": False, "activation": "softmax",
    "hidden_activation": "relu",
    "pixel_mean": 0.449, "pixel_deviation": 0.226, "whole_grade": False,
}  # fmt: skip
# Version 1 marked a command's whole folder, by one file: its name, its first line, and the files that it stood for.
FOLDER_MARKS = {
    "check": ("check.yaml", "# What was checked.", ["summary.json", "contact_sheet.png", "left_out.csv"]),
    "evaluate": (
        "evaluation.yaml",
        "# What was evaluated.",
        ["summary.json", "predictions.csv", "predictions.unfamiliar.txt", "exams.csv", "exams.unfamiliar.txt"],
    ),
    "predict": ("masks.yaml", "# Masks predicted by kneetune.", ["masks.unfamiliar.txt"]),
}


def upgrade_trial(cell: Content, settings: Content) -> tuple[Content, Content]:
    """Give a cell its family, and a recipe every setting."""
    settings = FIRST_DEFAULTS | settings
    return cell | {"family": family_trained_by(settings["network"]).name}, settings


def upgrade_description(content: Content) -> Content:
    """Upgrade `config.yaml`. Its identity already lists what differs from the defaults that it started with."""
    if "fitted_epochs" in content:  # up to 0.5.0, nothing else was fitted to a budget
        content = dict(content)
        content["fitted"] = {cell: {"epochs": epochs} for cell, epochs in content.pop("fitted_epochs").items()}
    if content.get("version") != 1:
        return content
    return content | {"version": 2, "defaults": FIRST_DEFAULTS, "pinned": {"multitask": False}, "complete": True}


def upgrade_record(content: Content) -> Content:
    """Upgrade a trial's `record.json`. Its weights have no checksum, so they are named by their trial and epoch."""
    if "version" in content:
        return content
    cell, settings = upgrade_trial(content["cell"], content["settings"])
    upgraded = content | {"version": 2, "cell": cell, "settings": settings}
    if content["checkpoint"]:
        sign = direction(content["objective"])
        best = max(content["epochs"], key=lambda epoch: (sign * epoch["score"], -epoch["tuning_loss"]))
        upgraded["weights_id"] = f"{content['key']}@{best['epoch']}"
    return upgraded


def upgrade_held_out(table: pd.DataFrame) -> pd.DataFrame:
    """Name the weights in `test.parquet` and its like, as `upgrade_record` does. A fusion's rows did so already."""
    if "weights" in table:
        return table
    with_epoch = table["trial"] + "@" + table["epoch"].astype(str)
    return table.assign(weights=table["trial"].where(table["epoch"] == 0, with_epoch))


def upgrade_summary(content: Content) -> Content:
    """Upgrade `summary.json`, whose models had one member a plane."""
    if content.get("version") != 1:
        return content
    objective = content["objective"]
    kind = next(kind for kind in KINDS.values() if objective in kind.objectives)
    tasks = {}
    for task, found in content["tasks"].items():
        members = {}
        for plane, winner in found["planes"].items():
            weights_id = f"{winner['trial']}@{winner['best_epoch']}"
            member = {"trial": winner["trial"], "plane": plane, "weight": winner["weight"], "weights_id": weights_id}
            if winner["weight"]:
                members[plane] = member
        corrected, test = (TypeAdapter(Scores | None).validate_python(found[key]) for key in ("corrected", "test"))
        cautions = kind.cautions(corrected, test)
        tasks[task] = found | {"kind": kind.name, "objective": objective, "cautions": cautions, "members": members}
    return content | {"version": 2, "tasks": tasks}


def upgrade_marks(outputs: OutputFolder) -> None:
    """Give each file its own mark, in a folder that version 1 of this command has marked as a whole."""
    marker, heading, names = FOLDER_MARKS[outputs.command]
    if outputs.is_ours(marker) or first_line(outputs.path / marker) != heading:
        return
    try:
        content = yaml.safe_load((outputs.path / marker).read_bytes())
    except yaml.YAMLError:
        return  # claiming the folder will name that file
    if not isinstance(content, dict) or content.get("version") != 1:
        return
    masks = [Path(name).name for name in content.get("files", [])]
    for name in [*names, *masks, marker]:
        if (outputs.path / name).is_file():
            outputs.mark(name, outputs.path / name)

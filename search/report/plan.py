"""What a run is about to do."""

from pathlib import Path

import numpy as np

from search.cluster.resources import Share
from search.config.parse import Tree
from search.plan import Plan
from search.report.console import assignments, counted, say
from trainables.data.splits import patients


def show_demo(shrunk: Tree) -> None:
    say("DEMO: no data= was given, so this runs on generated knee phantoms. Its scores prove no accuracy.")
    say(f"Shrunk to fit a laptop: small exams with few slices, and {assignments(shrunk)}")


def show_plan(plan: Plan, share: Share, folder: Path, disk: int) -> None:
    config, study = plan.config, plan.study
    names, folds = study.splits.names, study.splits.folds
    parts = [f"{(names == name).sum()} {name}" for name in ("train", "tuning", "test") if name in names]
    if folds > 1:
        why = ", as one tuning split would be too small; folds=1 overrides" * (config.folds is None)
        parts[0] = f"{(names == 'tuning').sum()} in {folds} folds{why}"
    lines = [("Data", f"{study.exams.path}: {len(study.exams)} exams ({'; '.join(parts)})")]
    if not any(patients(study.exams, study.survey)):
        lines.append(("", "No patients are named, so the split is by exam. A manifest takes a 'patient' column."))
    for task, labels in zip(study.tasks, study.exams.labels(study.tasks).T, strict=True):
        missing = f", {np.isnan(labels).sum()} without a label" * bool(np.isnan(labels).any())
        lines.append(("Task", f"{task}: {(labels == 1).sum()} positive, {(labels == 0).sum()} negative{missing}"))
    always = {"backbone", "pretrained", "image_size", "batch_size", "epochs", "lr"}
    recipes: dict[str, dict[str, None]] = {}
    for cell, settings in plan.defaults.items():
        shown = always | settings.model_dump(exclude_defaults=True).keys()
        recipe = assignments(settings.model_dump(include=shown - config.vary.keys()))
        recipes.setdefault(recipe, {})[cell.plane] = None
    lines += [("Recipe", f"{', '.join(planes)}: {recipe}") for recipe, planes in recipes.items()]
    varied = ", ".join(f"{len(values)} values of {key}" for key, values in config.vary.items()) or "nothing varied"
    rungs = sorted({rung for ladder in plan.ladders.values() for rung in ladder.rungs})
    stopping = f"ASHA rungs at epochs {', '.join(map(str, rungs))}" if rungs else "no early stopping"
    lines.append(
        ("Search", f"{counted(plan.count, 'trial')} in {counted(len(plan.trials), 'cell')} ({varied}); {stopping}")
    )
    gpus = f" and {share.gpus:g} GPU" * bool(share.gpus)
    lines.append(("Workers", f"{share.slots} at a time, each with {share.cpus} CPU{gpus}"))
    lines.append(("Folder", f"{folder} (up to about {disk / 1e9:.2g} GB)"))
    for title, text in lines:
        say(f"{title:8}{text}")

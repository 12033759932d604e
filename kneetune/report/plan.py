"""What a run is about to do."""

from pathlib import Path

import numpy as np

from kneetune.data.splits import patients
from kneetune.report.console import counted, duration, say
from kneetune.search.config.parse import Tree, assignments
from kneetune.search.config.schema import MAX_SAMPLED
from kneetune.search.execution.resources import Share
from kneetune.search.planning.cost import Clock, planned_epochs
from kneetune.search.planning.plan import Plan


def show_demo(shrunk: Tree) -> None:
    say("DEMO: no data= was given, so this runs on generated knee phantoms. Its scores prove no accuracy.")
    say(f"Shrunk to fit a laptop: small exams with few slices, and {assignments(shrunk)}")


def show_plan(plan: Plan, share: Share, clock: Clock | None, folder: Path, disk: int) -> None:
    config, cohort = plan.config, plan.cohort
    names, folds = cohort.splits.names, cohort.splits.folds
    parts = [f"{(names == name).sum()} {name}" for name in ("train", "tuning", "test") if name in names]
    if folds > 1:
        why = ", as one tuning split would be too small; folds=1 overrides" * (config.folds is None)
        parts[0] = f"{(names == 'tuning').sum()} in {folds} folds{why}"
    lines = [("Data", f"{cohort.exams.path}: {len(cohort.exams)} exams ({'; '.join(parts)})")]
    if not any(patients(cohort.exams, cohort.survey)):
        lines.append(("", "No patients are named, so the split is by exam. A manifest takes a 'patient' column."))
    for task, labels in zip(cohort.tasks, cohort.exams.labels(cohort.tasks).T, strict=True):
        missing = f", {np.isnan(labels).sum()} without a label" * bool(np.isnan(labels).any())
        lines.append(("Task", f"{task}: {(labels == 1).sum()} positive, {(labels == 0).sum()} negative{missing}"))
    if cohort.masks:
        lines.append(("Labels", ", ".join(cohort.masks.labels)))
    if config.roi.labels:
        finder = config.roi.segmenter or "each exam's mask"
        lines.append(
            ("Region", f"exams are cropped round the labels {', '.join(config.roi.labels)}, found by {finder}")
        )
    if config.base:
        lines.append(
            ("Base", f"{config.base}: each cell's winner there is its default config here, on the same splits")
        )
    lines += [("Recipe", f"{', '.join(planes)}: {recipe}") for recipe, planes in _recipes(plan).items()]
    lines.append(("Search", _search(plan)))
    gpus = f" and {share.gpus:g} GPU" * bool(share.gpus)
    lines.append(("Workers", f"{share.slots} at a time, each with {share.cpus} CPU{gpus}"))
    epochs = sum(planned_epochs(plan, cell) for cell in plan.cells)
    cost = [f"about {epochs} epochs"] * (plan.sampled != MAX_SAMPLED)
    if clock:
        whole = clock.search() == config.budget
        cost.append("the whole budget" if whole else f"about {duration(clock.search())} of training, from timed steps")
    lines.append(("Cost", "; ".join([*cost, f"memory up to about {plan.trial_memory / 1e9:.2g} GB a trial"])))
    lines.append(("Folder", f"{folder} (up to about {disk / 1e9:.2g} GB of disk)"))
    for title, text in lines:
        say(f"{title:8}{text}")


def _recipes(plan: Plan) -> dict[str, dict[str, None]]:
    """Each recipe that is held fixed, with the planes that have it."""
    always = {"backbone", "pretrained", "unet_depth", "image_size", "batch_size", "epochs", "lr"}
    recipes: dict[str, dict[str, None]] = {}
    for cell, part in plan.cells.items():
        if cell in plan.cohort.cells or not recipes:  # a joined cell has the same
            shown = (always | part.default.model_dump(exclude_defaults=True).keys()) - part.default.idle()
            recipe = assignments(part.default.model_dump(include=shown - set(part.space.names)))
            recipes.setdefault(recipe, {})[cell.plane] = None
    return recipes


def _search(plan: Plan) -> str:
    config, cells = plan.config, counted(len(plan.cells), "cell")
    if plan.sampled:
        count = "as many trials as fit the budget" if plan.sampled == MAX_SAMPLED else counted(plan.sampled, "trial")
        what = f"{count} in {'each of ' * (len(plan.cells) > 1)}{cells}, sampled by TPE over {', '.join(config.vary)}"
    else:
        what = f"{counted(plan.count, 'trial')} in {cells} (varying {', '.join(config.vary) or 'nothing'})"
    rungs = sorted({rung for part in plan.cells.values() for rung in part.ladder.rungs})
    stopping = f"ASHA rungs at epochs {', '.join(map(str, rungs))}" if rungs else "no early stopping"
    return f"{what}; {stopping}" + "; epochs are fitted to the budget" * bool(plan.fitted_epochs)

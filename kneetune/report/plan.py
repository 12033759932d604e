"""What a run is about to do, on the terminal."""

from collections import Counter
from pathlib import Path

from kneetune.data.groups import patients
from kneetune.report.console import counted, duration, say
from kneetune.search.config.parse import Tree, assignments
from kneetune.search.config.schema import MAX_SAMPLED
from kneetune.search.execution.resources import Share
from kneetune.search.planning.base import OF_THE_BACKBONE
from kneetune.search.planning.cost import Clock, planned_epochs
from kneetune.search.planning.identity import data_notes
from kneetune.search.planning.plan import Plan
from kneetune.search.scheduling.scouting import GLANCE, SCOUTS
from kneetune.trainables.cell import Cell
from kneetune.trainables.settings import Settings

Line = tuple[str, str]  # a title, and a text
# A recipe's line has these, and whatever else differs from its default.
ALWAYS_SHOWN = {"backbone", "pretrained", "unet_depth", "image_size", "batch_size", "epochs", "optimizer", "lr"}


def show_demo(shrunk: Tree) -> None:
    say("DEMO: no data= was given, so this runs on generated knee phantoms. Its scores prove no accuracy.")
    say(f"Shrunk to fit a laptop: small exams with few slices, and {assignments(shrunk)}")


def show_plan(plan: Plan, share: Share, device: str, clock: Clock | None, folder: Path, disk: int) -> None:
    lines = [
        *_data_lines(plan),
        *_recipe_lines(plan),
        *_fitted_lines(plan),
        ("Search", _search(plan)),
        *_default_lines(plan),
        ("Workers", _workers(share)),
        ("Device", device),
        ("Cost", _cost(plan, clock)),
        ("Folder", f"{folder} (up to about {disk / 1e9:.2g} GB of disk)"),
    ]
    for title, text in lines:
        say(f"{title:8}{text}")


def _data_lines(plan: Plan) -> list[Line]:
    config, cohort = plan.config, plan.cohort
    names, folds = cohort.splits.names, cohort.splits.folds
    counts = {split: f"{(names == split).sum()} {split}" for split in ("train", "tuning", "test") if split in names}
    if folds > 1:
        counts["tuning"] = f"{(names == 'tuning').sum()} in {folds} folds"
        if config.folds is None:
            counts["tuning"] += ", as one tuning split would be too small; folds=1 overrides"
    lines = [("Data", f"{cohort.exams.path}: {len(cohort.exams)} exams ({'; '.join(counts.values())})")]
    if not any(patients(cohort.exams, cohort.survey)):
        lines.append(("", "No patients are named, so the split is by exam. A manifest takes a 'patient' column."))
    lines += [("", note) for note in data_notes(cohort)]
    lines += cohort.target_lines()
    if config.roi.labels:
        labels, finder = ", ".join(config.roi.labels), config.roi.segmenter or "each exam's mask"
        lines.append(("Region", f"exams are cropped round the labels {labels}, found by {finder}"))
    if config.base:
        lines.append(
            ("Base", f"{config.base}: each cell's recommendation there is its default config here, on its splits")
        )
    return lines


def _recipe_lines(plan: Plan) -> list[Line]:
    """Return a line for each recipe that is held fixed, with its planes, or its cells where a plane has several."""
    cells_by_recipe: dict[str, list[Cell]] = {}
    for cell, part in plan.cells.items():
        if cell not in plan.cohort.cells and cells_by_recipe:
            continue  # a joined cell has the recipe of those that it joins
        changed = part.default.model_dump(exclude_defaults=True).keys() - OF_THE_BACKBONE
        shown = (ALWAYS_SHOWN | changed) - part.default.idle() - set(part.space.names)
        cells_by_recipe.setdefault(assignments(part.default.model_dump(include=shown)), []).append(cell)

    lines = []
    plane_counts = Counter(plane for cells in cells_by_recipe.values() for plane in {cell.plane for cell in cells})
    for recipe, cells in cells_by_recipe.items():
        names = [cell.plane if plane_counts[cell.plane] == 1 else cell.name for cell in cells]
        lines.append(("Recipe", f"{', '.join(dict.fromkeys(names))}: {recipe}"))
    if plan.defaults != Settings().model_dump():
        lines.append(("", "This run keeps the defaults that it was started with. A new folder takes today's."))
    return lines


def _search(plan: Plan) -> str:
    cells, varied = counted(len(plan.cells), "cell"), ", ".join(plan.config.vary)
    if not plan.explores:
        return f"none fits the budget, so each cell trains its default config{_refits(plan, ' and ')}"
    if plan.sampled:
        trials = "as many trials as fit the budget" if plan.sampled == MAX_SAMPLED else counted(plan.sampled, "trial")
        where = f"each of {cells}" if len(plan.cells) > 1 else cells
        how = "from the portfolio, and then round its leaders," if plan.has_portfolio else "sampled by TPE"
        parts = [f"{trials} in {where}, {how} over {varied}"]
    else:
        parts = [f"{counted(plan.count, 'trial')} in {cells} (varying {varied or 'nothing'})"]
    rungs = sorted({rung for part in plan.cells.values() for rung in part.ladder.rungs})
    parts.append(f"ASHA rungs at epochs {', '.join(map(str, rungs))}" if rungs else "no early stopping")
    if any(part.ladder.scouting for part in plan.cells.values()):
        parts.append(
            f"{SCOUTS} values go ahead as scouts, and the others stop after epoch {GLANCE} unless the scouts show "
            "that the default may be beaten"
        )
    if plan.reruns and plan.config.reruns is None:
        parts.append("then the leaders again under new seeds, if the budget has room")
    elif plan.reruns:
        parts.append(f"then the leaders again under {counted(plan.reruns, 'new seed')}")
    return "; ".join(parts) + _refits(plan, "; ")


def _refits(plan: Plan, joint: str) -> str:
    return f"{joint}up to {counted(plan.refits, 'refit')} on the tuning exams too" if plan.refits else ""


def _fitted_lines(plan: Plan) -> list[Line]:
    """Return a line for what the budget and the portfolio have made of the default configs."""
    cells_by_changes: dict[str, list[str]] = {}
    for cell, changes in plan.fitted.items():
        cells_by_changes.setdefault(assignments(changes), []).append(cell)
    if len(cells_by_changes) == 1 and len(plan.fitted) == len(plan.cohort.cells):
        return [("Fitted", changes) for changes in cells_by_changes]
    return [("Fitted", f"{', '.join(cells)}: {changes}") for changes, cells in cells_by_changes.items()]


def _default_lines(plan: Plan) -> list[Line]:
    """Return the default configs that a grid is compared with, or a warning if it lacks one."""
    for cell, part in plan.cells.items():
        if cell in plan.cohort.cells and len(part.trials) > 1 and not any(record.default for record in part.trials):
            own = part.default.model_dump(include=set(part.space.names))
            problem = f"This space has no default config to compare with, as its grid lacks {assignments(own)}."
            return [("", problem), ("", "To name one, type trial.<setting>=VALUE beside vary.<setting>.")]
    grids = [part for part in plan.cells.values() if len(part.trials) > 1]
    labels = [record.label(part.space.names) for part in grids for record in part.trials if record.default]
    return [("Default", "; ".join(dict.fromkeys(map(assignments, labels))))] if any(labels) else []


def _workers(share: Share) -> str:
    text = f"{share.slots} at a time, each with {share.cpus} CPU"
    return f"{text} and {share.gpus:g} GPU" if share.gpus else text


def _cost(plan: Plan, clock: Clock | None) -> str:
    parts = []
    if plan.sampled != MAX_SAMPLED:  # or else the budget alone says how much is trained
        bound = "up to" if any(part.ladder.scouting for part in plan.cells.values()) else "about"
        parts.append(f"{bound} {sum(planned_epochs(plan, cell) for cell in plan.cells)} epochs")
    if clock and plan.config.budget and (clock.search() == plan.config.budget or not plan.explores):
        parts.append("up to the whole budget")
    elif clock:
        parts.append(f"about {duration(clock.search())} of training, from timed steps")
    parts.append(f"memory up to about {plan.largest_trial.memory / 1e9:.2g} GB a trial")
    return "; ".join(parts)

"""Starting from earlier recipes: what `base=RUN` recommends, on that run's splits, or those of an export."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from kneetune.data.exams import Exams
from kneetune.errors import UserError
from kneetune.runs.folder import RunFolder
from kneetune.runs.record import Record, winners
from kneetune.search.config.parse import validate
from kneetune.search.config.schema import Config
from kneetune.search.selection.schema import read_summary
from kneetune.trainables.cell import Cell
from kneetune.trainables.settings import Settings

OF_THE_BACKBONE = {"pixel_mean", "pixel_deviation"}  # settings that are filled in from the backbone


def inherit_splits(exams: Exams, base: RunFolder, config: Config) -> Exams:
    """Give each exam that the base knew its split there, so that none that it trained or chose on is tested on."""
    procedure = base.description.procedure
    if procedure.protocol != config.protocol:
        raise UserError(f"protocol: {base.path} used '{procedure.protocol}', and its splits are inherited")
    split = base.exams["split"]
    if procedure.folds > 1:  # with folds, every exam outside the test split is listed as a tuning exam
        split = split.replace("tuning", "train")
    known = split.to_dict()
    return replace(exams, rows=[replace(exam, split=known.get(exam.id, exam.split)) for exam in exams.rows])


def changed_recipe(recipe: Settings, changes: Mapping[str, Any], unfilled: Settings) -> dict[str, Any]:
    """Lay changes over a recipe. For another backbone, what was filled in from the old one goes back to `unfilled`."""
    values = recipe.model_dump()
    if changes.get("backbone", recipe.backbone) != recipe.backbone:
        values |= unfilled.model_dump(include=OF_THE_BACKBONE)
    return values | dict(changes)


def base_recipes(config: Config, cells: list[Cell]) -> dict[Cell, Settings]:
    """Return each cell's recommended recipe in the base, under the settings that were typed."""
    base, typed = RunFolder(str(config.base)), config.base_overrides
    best = _recommended_trials(base)
    recipes = {}
    for cell in cells:
        # A network that served several tasks has the recipe for any of them.
        serving = (other for other in best if other.planes == cell.planes and set(cell.tasks) <= set(other.tasks))
        source = min(serving, key=lambda other: (len(other.tasks), other.name), default=None)
        if source is None:
            having_one = ", ".join(sorted(other.name for other in best)) or "no cell"
            raise UserError(f"base: {base.path} has no winner for {cell.name}; it has one for {having_one}")
        changes = typed["trial"] | typed["per_plane"].get(cell.plane, {})
        recipes[cell] = validate(
            Settings, changed_recipe(best[source].settings.config(), changes, config.trial), "trial."
        )
    return recipes


def _recommended_trials(base: RunFolder) -> dict[Cell, Record]:
    """Return the trial whose config the base recommends, for each cell that has a winner.

    A run that has not ended recommends its default config. One of format version 1 knows only its winners.
    """
    records = base.records()
    chosen = winners(records)
    file = base.path / "summary.json"
    if file.exists():
        planes = [winner for found in read_summary(file).tasks.values() for winner in found.planes.values()]
        keys = {winner.recommendation.trial for winner in planes if winner.recommendation}
    else:
        keys = {record.key for record in records if record.default and record.status != "diverged"}
    return chosen | {record.cell: record for record in records if record.key in keys and record.cell in chosen}


def base_weight_files(config: Config) -> list[str]:
    """Return the files that the base's networks started from. Its records name them by their digests alone."""
    given = RunFolder(str(config.base)).description.config
    sections = [given["trial"], *given["per_plane"].values()]
    named = [*given.get("weights", {}).values(), *(section.get("pretrained") for section in sections)]
    return [name for name in named if isinstance(name, str)]

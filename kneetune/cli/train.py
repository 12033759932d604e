"""`kneetune train`: train the recipes that an export recommends, into a run folder of their own, without Ray."""

from collections import Counter

from kneetune.cli.out import refuse_stand_in
from kneetune.errors import UserError
from kneetune.export.format import REGION, MemberFile
from kneetune.export.read import Export
from kneetune.report.console import say
from kneetune.search.config.commands import Train
from kneetune.search.config.parse import assignments, validate
from kneetune.search.config.schema import Config
from kneetune.search.driver import drive
from kneetune.search.execution.in_process import Workers
from kneetune.search.execution.resources import Machine
from kneetune.search.planning.base import changed_recipe
from kneetune.search.planning.resume import Retraining, plan_run
from kneetune.trainables.cell import Cell
from kneetune.trainables.settings import Settings


def run(options: Train, path: str) -> int:
    refuse_stand_in(options.out)
    export = Export(path)
    retraining = Retraining(export, _recipes(export, options))
    return drive(plan_run(_config(export, options), retraining=retraining), Workers())


def _recipes(export: Export, options: Train) -> dict[Cell, Settings]:
    """Return each cell's recommended recipe, or its first member's own, under the settings that were typed."""
    fixed = sorted(options.trial.keys() & {"network", "join", *export.first.trial.foreign()})
    if fixed:
        raise UserError(f"trial.{fixed[0]}: cannot be changed for this network")
    recipes = {}
    for member in export.members.values():
        if member.cell in recipes:
            continue
        recipe = _recommended(member, typed=set(options.trial)) if options.settings == "recommended" else member.trial
        recipes[member.cell] = validate(Settings, changed_recipe(recipe, options.trial, Settings()), "trial.")
    return recipes


def _recommended(member: MemberFile, typed: set[str]) -> Settings:
    advice = member.recommendation
    if not (advice and advice.changes):
        return member.trial
    followed = {name: value for name, value in advice.settings.items() if name not in typed}
    if followed:
        say(
            f"{member.cell.name}: training the recommended {assignments(followed)}. "
            "settings=exported trains the recipe of the exported weights instead."
        )
    return validate(Settings, member.trial.model_dump() | advice.changes, "recommendation.changes.")


def _config(export: Export, options: Train) -> Config:
    """Return the config of a search with nothing to vary, which follows the export's procedure."""
    first = export.first
    keys = dict(first.procedure) | options.model_dump(include={"data", "out", "folds", "seed"}, exclude_none=True)
    keys["positive_from"] = export.cuts_with(options.positive_from)
    keys["kinds"] = export.kinds
    keys["split"] = first.procedure.split.model_copy(update=options.split.model_dump(exclude_none=True))
    # Each cell trains one recipe, and then refits it as often as the export's cells were.
    refits = Counter(member.cell for member in export.members.values() if member.provenance.stand_in)
    members = Counter(member.cell for member in export.members.values())
    keys["refits"] = max(refits.values(), default=int(keys["split"].test == 0))
    keys["members"] = min(max(members.values()), keys["refits"] + 1) * first.procedure.repeats
    if first.procedure.roi.segmenter:
        keys["roi"] = first.procedure.roi.model_copy(update={"segmenter": str(export.folder / REGION)})

    # Sums are ordered by thread, so only the exported thread count gives the exported score again.
    available = Machine.this().cpus
    cpus = options.resources.cpus or min(first.provenance.threads or available, available)
    return Config(
        **keys,
        space=first.provenance.space,
        trial=Settings(network=first.trial.network),
        scheduler="none",
        resources=options.resources.model_copy(update={"cpus": cpus}),
    )

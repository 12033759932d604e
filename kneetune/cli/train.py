"""`kneetune train`: an exported recipe, trained again into a run folder of its own, without Ray."""

from kneetune.errors import UserError
from kneetune.export.format import REGION
from kneetune.export.read import Export
from kneetune.search.config.parse import validate
from kneetune.search.config.schema import Config, Train
from kneetune.search.driver import drive
from kneetune.search.execution.in_process import Workers
from kneetune.search.execution.resources import Machine
from kneetune.search.planning.cohort import load_cohort
from kneetune.search.planning.plan import make_plan
from kneetune.trainables.settings import Settings


def run(path: str, options: Train) -> int:
    export = Export(path)
    networks, first = list(export.networks.values()), export.first
    recipes = {n.cell: validate(Settings, n.trial.model_dump() | options.trial, "trial.") for n in networks}
    for key in options.trial.keys() & {"network", "join", *first.trial.foreign()}:
        raise UserError(f"trial.{key}: cannot be changed for this network")
    given = options.model_dump(include={"data", "out", "folds", "seed"}, exclude_none=True)
    tasks = {task for cell in recipes for task in cell.tasks}
    grades = {task: grade for n in networks for task, grade in n.procedure.positive_from.items() if task in tasks}
    given["positive_from"] = grades | options.positive_from
    if first.procedure.roi.segmenter:
        given["roi"] = first.procedure.roi.model_copy(update={"segmenter": str(export.folder / REGION)})
    # Sums are ordered by thread, so only the exported thread count gives the exported score again.
    available = Machine.this().cpus
    cpus = options.resources.cpus or min(first.provenance.threads or available, available)
    config = Config(
        **dict(first.procedure) | given,
        space=first.provenance.space,
        trial=Settings(network=first.trial.network),
        scheduler="none",
        resources=options.resources.model_copy(update={"cpus": cpus}),
    )
    return drive(make_plan(config, load_cohort(config, list(recipes)), recipes), Workers())

"""`kneetune train`: an exported recipe, trained again into a run folder of its own, without Ray."""

from search.cluster.resources import Machine
from search.config.parse import validate
from search.config.schema import Config, Train
from search.export.format import REGION
from search.export.read import Export
from search.job import run_job
from search.planning.plan import make_plan
from search.planning.study import load_study
from search.tuning.workers import Workers
from trainables.errors import UserError
from trainables.settings import Settings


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
    return run_job(make_plan(config, load_study(config, list(recipes)), recipes), Workers())

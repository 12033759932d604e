"""`kneetune train`: an exported recipe, trained again into a run folder of its own, without Ray."""

from search.cluster.resources import Machine, Share, share_out
from search.config.parse import validate
from search.config.schema import Config, Resources, Train
from search.export.model import Model
from search.job import run_job
from search.plan import make_plan
from search.report.progress import Progress
from search.study import load_study
from search.tuning.dispatch import Dispatcher
from search.tuning.serial import run_serially
from trainables.settings import Settings


def run(export: str, options: Train) -> int:
    model = Model(export)
    networks = list(model.networks.values())
    first, machine = networks[0], Machine.this()
    recipes = {n.cell: validate(Settings, n.trial.model_dump() | options.trial, "trial.") for n in networks}
    given = options.model_dump(include={"data", "out", "folds", "seed"}, exclude_none=True)
    given["positive_from"] = model.positive_from | options.positive_from
    config = Config(**dict(first.procedure) | given, space=first.provenance.space, scheduler="none")
    plan = make_plan(config, load_study(config, list(recipes)), recipes)
    # Sums are ordered by thread, so only the exported thread count gives the exported score again.
    cpus = options.resources.cpus or min(first.provenance.threads or machine.cpus, machine.cpus)
    wanted = Resources(cpus=cpus, gpus=options.resources.gpus)
    return run_job(plan, share_out(machine, wanted, 1, plan.trial_memory), _in_process)


def _in_process(dispatcher: Dispatcher, share: Share) -> None:
    with Progress(dispatcher, share.slots) as progress:
        run_serially(dispatcher, share, progress.refresh)

"""`kneetune search`, on this machine or on the cluster that it is a node of."""

from contextlib import ExitStack

from kneetune.cli.out import refuse_stand_in
from kneetune.report.console import say
from kneetune.report.plan import show_demo
from kneetune.runs.storage import Storage
from kneetune.search.config.parse import Tree
from kneetune.search.config.schema import Config
from kneetune.search.driver import drive
from kneetune.search.execution.cluster.places import Joined
from kneetune.search.execution.on_ray import RayWorkers
from kneetune.search.planning.resume import plan_run


def run(config: Config, shrunk: Tree, cluster: Joined | None, started: float) -> int:
    """Run a search with its driver in this process. With no cluster, a Ray is started here."""
    refuse_stand_in(config.out)
    if config.data is None:
        show_demo(shrunk)
    storage = config.storage or (cluster.storage if cluster else None)
    with ExitStack() as stack:
        workers = RayWorkers(stack, cluster.address if cluster else None, Storage.at(storage) if storage else None, say)
        say("Checking the data.")
        return drive(plan_run(config, workers.storage), workers, started)

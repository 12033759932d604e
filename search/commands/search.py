"""`kneetune search`, on this machine or on the cluster that it is a node of."""

from contextlib import ExitStack

from search.cluster.find import Joined
from search.config.parse import Tree
from search.config.schema import Config
from search.job import run_job
from search.planning.plan import make_plan
from search.planning.study import load_study
from search.report.console import say
from search.report.plan import show_demo
from search.runs.storage import Storage
from search.tuning.on_ray import RayWorkers


def run(config: Config, shrunk: Tree, cluster: Joined | None, started: float) -> int:
    """With no cluster, a Ray is started here."""
    if config.data is None:
        show_demo(shrunk)
    storage = config.storage or (cluster.storage if cluster else None)
    with ExitStack() as stack:
        workers = RayWorkers(stack, cluster.address if cluster else None, Storage.at(storage) if storage else None, say)
        say("Checking the data.")
        return run_job(make_plan(config, load_study(config)), workers, started)

"""`kneetune search`."""

from search.cluster.embedded import embedded_ray
from search.cluster.resources import Machine, Share, share_out
from search.config.parse import Tree
from search.config.schema import Config
from search.job import run_job
from search.plan import make_plan
from search.report.console import say
from search.report.plan import show_demo
from search.report.progress import Progress
from search.study import load_study
from search.tuning.dispatch import Dispatcher


def run(config: Config, shrunk: Tree) -> int:
    if config.data is None:
        show_demo(shrunk)
    say("Checking the data.")
    plan = make_plan(config, load_study(config))
    return run_job(plan, share_out(Machine.this(), config.resources, plan.count, plan.trial_memory), _on_ray)


def _on_ray(dispatcher: Dispatcher, share: Share) -> None:
    with embedded_ray(Machine.this()) as dashboard:
        from search.tuning.experiment import (
            run_experiment,
        )  # imports Ray, which must come after the line above

        where = f"{dashboard} (`ray get-auth-token` prints its token)" if dashboard else "did not start"
        say(f"Ray is running on this machine only. Dashboard: {where}")
        with Progress(dispatcher, share.slots) as progress:
            run_experiment(dispatcher, share, progress.refresh)

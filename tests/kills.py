"""A small search with every moving part, and a way to SIGKILL its driver at a named moment."""

import importlib
import itertools
import os
import re
import signal
import sys

from tests.support import TINY, epochs_of, summary_of, trials_of

# The function to die in, before it runs, and at which call.
MOMENTS = {
    "mid-checkpoint": ("kneetune.runs.checkpoints", "sync", 2),
    "between checkpoint and commit": ("kneetune.search.scheduling.dispatcher", "Dispatcher.commit", 2),
    "between outputs and record": ("kneetune.runs.ledger", "RunFolder.write_record", 3),
    "before a deletion": ("kneetune.runs.ledger", "remove", 2),
    "between folds": ("kneetune.trainables.trial", "Trial._advance", 4),
    "mid-export": ("kneetune.export.write", "write_yaml", 2),
}
IN_A_WORKER = ("mid-checkpoint", "between folds")  # on Ray, the driver never comes to these


def arguments(data, out):
    """TPE, ASHA, a shared first stage and folds."""
    fixed = [argument for argument in TINY if not argument.startswith("trial.lr")]
    varied = ["vary.lr=[0.001,0.003,0.01]", "vary.depth=[B5,B3-B5,B1-B5]", "trials=8"]
    recipe = ["trial.augment_p=0.5", "trial.frozen_share=0.34", "folds=2", "tasks=[acl]", "planes=[axial]"]
    return [f"data={data}", f"out={out}", *fixed, *varied, *recipe]


def outcome(run):
    summary = summary_of(run)
    weights = [file.read_bytes() for file in sorted(run.glob("export/*.safetensors"))]
    # A checkpoint's name ends in a random token.
    kept = sorted(re.sub(r"-\w+/", "/", str(file.relative_to(run))) for file in run.glob("trials/*/[!.]*/*"))
    return summary, trials_of(run).to_csv(), epochs_of(run).to_csv(), weights, kept


def killed_at(moment, keys, ray=False):
    return [sys.executable, "-m", "tests.kills", moment, "ray" if ray else "here", *keys]


def main(moment, where, *keys):
    module, path, fatal = MOMENTS[moment]
    owner, calls = importlib.import_module(module), itertools.count(1)
    *classes, name = path.split(".")
    owner = getattr(owner, classes[0]) if classes else owner
    original = getattr(owner, name)

    def dying(*given, **named):
        if next(calls) == fatal:
            os.kill(os.getpid(), signal.SIGKILL)
        return original(*given, **named)

    setattr(owner, name, dying)
    if where == "ray":
        from kneetune.cli.main import main

        return main(["search", *keys])
    return run_here(keys)


def run_here(keys):
    from kneetune.search.config.load import load_config
    from kneetune.search.driver import drive
    from kneetune.search.execution.in_process import Workers
    from kneetune.search.planning.cohort import load_cohort
    from kneetune.search.planning.plan import make_plan

    config, _ = load_config(keys)
    return drive(make_plan(config, load_cohort(config)), Workers())


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

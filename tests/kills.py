"""A small search with every moving part, and a way to SIGKILL its driver at a named moment."""

import importlib
import itertools
import os
import re
import signal
import sys

from kneetune.cli import main as cli
from kneetune.search.config.load import load_config
from kneetune.search.driver import drive
from kneetune.search.execution.in_process import Workers
from kneetune.search.planning.resume import plan_run
from tests.support import TINY, epochs_of, summary_of, trials_of

# The function to die at, at which of its calls, and whether before or after that call has run.
# "sampled" is before it too, but counts only the calls for a sampled trial's record.
MOMENTS = {
    "mid-checkpoint": ("kneetune.runs.checkpoints", "sync", 2, "before"),
    "between checkpoint and commit": ("kneetune.search.scheduling.dispatcher", "Dispatcher.commit", 2, "before"),
    "between outputs and record": ("kneetune.runs.folder", "RunFolder.write_tuning_outputs", 1, "after"),
    "among the first proposals": ("kneetune.runs.folder", "RunFolder.write_record", 2, "sampled"),
    "while a first stage is shared": ("kneetune.runs.ledger", "Ledger._share_epochs", 2, "before"),
    "before a deletion": ("kneetune.runs.ledger", "remove", 2, "before"),
    "between folds": ("kneetune.trainables.trial", "Trial._advance", 4, "before"),
    "mid-export": ("kneetune.export.write", "write_yaml", 2, "before"),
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


def killed_on_ray(moment, keys):
    """The command of a search on Ray whose driver dies at this moment."""
    return [sys.executable, "-m", "tests.kills", moment, *keys]


def killed_at_every_moment(keys):
    """The command that starts a search without Ray once for each moment, and prints how each start ended."""
    return [sys.executable, "-m", "tests.kills", "every", *keys]


def die_at(moment):
    module, path, fatal_call, when = MOMENTS[moment]
    class_name, _, name = path.rpartition(".")
    owner = importlib.import_module(module)
    if class_name:
        owner = getattr(owner, class_name)
    original = getattr(owner, name)
    calls = itertools.count(1)

    def dying(*given, **named):
        counts = when != "sampled" or given[1].number is not None
        if counts and next(calls) == fatal_call:
            if when == "after":
                original(*given, **named)
            os.kill(os.getpid(), signal.SIGKILL)
        return original(*given, **named)

    setattr(owner, name, dying)


def run_here(keys):
    config, _ = load_config(keys)
    return drive(plan_run(config), Workers())


def main(moment, *keys):
    if moment != "every":
        die_at(moment)
        return cli.main(["search", *keys])
    # Forks of this process share its imports, which take longer than the training.
    for module in ("kneetune.search.scheduling.journal", "kneetune.trainables.trial", "timm", "torch._dynamo"):
        importlib.import_module(module)
    for each in MOMENTS:
        child = os.fork()
        if child == 0:
            die_at(each)
            os._exit(run_here(keys))
        print(f"{each}: {os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])}", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

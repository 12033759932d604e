"""The course of a run, shared by `search` and `train`: plan, trials, outputs of the kept weights, selection."""

import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from search.cluster.resources import Share
from search.conclude import conclude
from search.identity import default_folder, describe, exam_table
from search.plan import Plan, prepare
from search.report.console import say
from search.report.plan import show_plan
from search.report.results import show_failures, show_results
from search.runs.folder import RunFolder, output_rows
from search.runs.tables import write_splits_table
from search.study import Study
from search.tuning.dispatch import KEPT, Dispatcher
from trainables.device import keep_freed_memory
from trainables.errors import UserError
from trainables.predictor import Predictor

Runner = Callable[[Dispatcher, Share], None]


def run_job(plan: Plan, share: Share, runner: Runner) -> int:
    """Returns the exit code."""
    config, description = plan.config, describe(plan)
    folder = RunFolder(config.out or default_folder(description))
    folder.admit(description)
    disk = _disk_needed(plan, share)
    show_plan(plan, share, folder.path, disk)
    if config.dry_run:
        say("This was a dry run: nothing was trained.")
        return 0
    specs = prepare(plan)
    with folder.locked():
        folder.begin(description, exam_table(plan.study))
        write_splits_table(folder)
        dispatcher = Dispatcher(folder, specs, plan.defaults, plan.ladders, config.budget)
        try:
            if done := sum(len(record.epochs) for record in dispatcher.records.values()):
                say(f"Resuming: {done} epochs are already recorded.")
            if not dispatcher.finished:
                _check_disk(folder.path, disk)
                runner(dispatcher, share)
        finally:
            dispatcher.close()
        records = list(dispatcher.records.values())
        failed = show_failures(records)
        on_train = config.protocol == "paper" and config.paper.ensemble_split == "train"
        keep_freed_memory()
        for split in ["test", "train"] if on_train else ["test"]:
            _save_outputs(folder, plan.study, split, gpu=share.gpus > 0)
        summary = conclude([folder], folder.path, combinations=False)
    show_results(summary, folder.path / "export", plan.study.exams.path / "valid" if summary.demo else None)
    if left := sum(record.live for cell in dispatcher.cells.values() for record in cell):
        say(f"The budget ended with {left} trials unfinished. The same command goes on with them.")
    return int(failed or bool(summary.search.cells_without_winner))


def _disk_needed(plan: Plan, share: Share) -> int:
    """Bytes at the peak: trials paused at a rung, checkpoints in transit, and the kept and exported weights."""
    states = 2.0 * share.slots
    for cell, trials in plan.trials.items():
        ladder = plan.ladders[cell]
        states += ladder.places(0, len(trials)) * bool(ladder.rungs) + (min(len(trials), KEPT + 1) + 1) / 4
    return int(states * plan.checkpoint_size)


def _check_disk(folder: Path, needed: int) -> None:
    held = sum(file.stat().st_size for file in folder.glob("trials/*/epoch-*/*"))
    if (room := shutil.disk_usage(folder).free + held) < needed:
        raise UserError(f"out: {folder} needs about {needed / 1e9:.1f} GB, and its disk has {room / 1e9:.1f} GB")


def _save_outputs(folder: RunFolder, study: Study, split: str, gpu: bool) -> None:
    """Run every kept model on a split, once training is over. Outputs that are already saved are reused."""
    rows = np.flatnonzero(study.splits.names == split)
    kept = [record for record in folder.records() if record.checkpoint]
    if not (len(rows) and kept):
        return
    exams, ids = [study.exams.rows[row] for row in rows], np.array(study.exams.ids)[rows]
    done = folder.split_outputs(split)
    if any((record.key, record.best().epoch) not in done for record in kept):
        say(f"Training is over. Running the kept models on the {split} split.")
    tables: list[pd.DataFrame] = []
    folds = study.splits.folds
    for record in kept:
        epoch = record.best().epoch
        if (record.key, epoch) in done:
            tables.append(done[record.key, epoch])
            continue
        members = Predictor(record.cell, record.settings, folder.weights(record), gpu)(exams)
        tables += [output_rows(record, epoch, ids, np.full(len(ids), f), members[f::folds]) for f in range(folds)]
    folder.write_split_outputs(split, pd.concat(tables, ignore_index=True))

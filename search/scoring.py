"""Run the kept weights on the splits that training did not score, once it is over. What is saved already is reused."""

from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np
import pandas as pd

from kneetune import cache
from kneetune.errors import DamagedFile
from kneetune.report.console import say
from kneetune.runs.checkpoints import Checkpoint
from kneetune.runs.folder import RunFolder
from kneetune.runs.held_out import TEST_SLICES, Source, labelled, read_held_out, write_held_out
from kneetune.search.execution.in_process import Workers
from kneetune.search.execution.resources import Share
from kneetune.search.planning.inputs import Inputs
from kneetune.search.selection.selector import Needed, needed_outputs
from kneetune.trainables.spec import TrialSpec

Job = tuple[list[tuple[TrialSpec, Checkpoint]], np.ndarray, bool]  # the arguments of `score_kept`


def save_outputs(folder: RunFolder, inputs: Inputs, workers: Workers, share: Share) -> None:
    """Make the run folder hold the outputs that selection needs, and no others."""
    needed = needed_outputs(folder)
    files = {file for item in needed for file in item.files}
    saved = {file: _readable(folder, file) for file in files}
    missing = [item for item in needed if any(item.source not in saved[file] for file in item.files)]
    if missing:
        say("Training is over. Scoring the kept models.")

    jobs = [_job(folder, inputs, item, share) for item in missing]
    try:
        for item, rows in zip(missing, workers.map(score_kept, jobs, share), strict=True):
            table = labelled(folder, item.records, rows)
            if TEST_SLICES in item.files:
                saved[TEST_SLICES][item.source] = table.dropna().astype({"slice": int})
            if "slice" in table:
                table = table[table["slice"].isna()].drop(columns="slice")
            saved[item.split][item.source] = table
    finally:  # an interruption loses no finished job
        for file, tables in saved.items():
            current = [tables[item.source] for item in needed if file in item.files and item.source in tables]
            if current:
                write_held_out(folder, file, current)


def score_kept(trials: Sequence[tuple[TrialSpec, Checkpoint]], rows: np.ndarray, gpu: bool) -> pd.DataFrame:
    """Score one trial's weights on these exams, or several trials' fused. A worker runs this."""
    with cache.in_use(), ExitStack() as stack:
        local = []
        for spec, checkpoint in trials:
            if checkpoint.storage:
                for entry in spec.entries:
                    checkpoint.storage.fetch(entry)
            local.append((spec, stack.enter_context(checkpoint.weights())))
        first_spec, _ = trials[0]
        return first_spec.cell.task_family.training.score(local, rows, gpu)


def _readable(folder: RunFolder, file: str) -> dict[Source, pd.DataFrame]:
    try:
        return read_held_out(folder, file)
    except DamagedFile:  # the weights can give it again
        return {}


def _job(folder: RunFolder, inputs: Inputs, item: Needed, share: Share) -> Job:
    trials = [(inputs.spec(record), folder.for_worker(record)) for record in item.records]
    rows = np.flatnonzero(folder.exams["split"].to_numpy() == item.split)
    return trials, rows, share.gpus > 0

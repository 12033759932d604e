"""Run the kept weights on the splits that training did not, once it is over. What is already saved is reused."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np
import pandas as pd

from kneetune.report.console import say
from kneetune.runs.folder import RunFolder
from kneetune.runs.record import Record, scored_as, winners
from kneetune.runs.storage import Place
from kneetune.search.execution.in_process import Workers
from kneetune.search.execution.resources import Share
from kneetune.search.planning.inputs import Inputs
from kneetune.trainables.settings import TrialSpec

SLICES = "test_slices"


def save_outputs(folder: RunFolder, inputs: Inputs, workers: Workers, share: Share) -> None:
    wanted, splits = _wanted(folder), folder.exams["split"].to_numpy()
    wanted = [(split, records) for split, records in wanted if split in splits]
    saved = {split: folder.split_outputs(split) for split in {SLICES, *(split for split, _ in wanted)}}
    missing = [(split, records) for split, records in wanted if scored_as(records) not in saved[split]]
    if missing:
        say("Training is over. Scoring the kept models.")
    jobs = [
        (
            [(inputs.spec(r), folder.place(folder.weights(r))) for r in records],
            np.flatnonzero(splits == split),
            share.gpus > 0,
        )
        for split, records in missing
    ]
    try:
        for (split, records), rows in zip(missing, workers.map(score_kept, jobs, share), strict=True):
            name, table = scored_as(records), folder.output_rows(*scored_as(records), rows)
            if "slice" in table:
                if split == "test":
                    saved[SLICES][name] = table.dropna().astype({"slice": int})
                table = table[table["slice"].isna()].drop(columns="slice")
            saved[split][name] = table
    finally:  # an interruption loses no finished job
        current: dict[str, list[tuple[str, int]]] = defaultdict(list)
        for split, records in wanted:
            current[split].append(scored_as(records))
        for split, names in {SLICES: current["test"], **current}.items():
            if tables := [saved[split][name] for name in names if name in saved.get(split, ())]:
                folder.write_split_outputs(split, pd.concat(tables, ignore_index=True))


def score_kept(trials: Sequence[tuple[TrialSpec, Place]], rows: np.ndarray, gpu: bool) -> pd.DataFrame:
    """A worker's job."""
    with ExitStack() as stack:
        for spec, place in trials:
            for entry in spec.entries:
                if place.storage:
                    place.storage.fetch(entry)
        local = [(spec, stack.enter_context(place.local())) for spec, place in trials]
        return trials[0][0].cell.task_kind.training.score(local, rows, gpu)


def _wanted(folder: RunFolder) -> list[tuple[str, list[Record]]]:
    """Each split with a trial to score there, or with the planes' trials to fuse."""
    description, kept = folder.description, [r for r in folder.records() if r.checkpoint and r.eligible]
    wanted = [("test", [record]) for record in kept]
    if not description.data.labels:
        on_train = description.procedure.protocol == "paper" and description.procedure.paper.ensemble_split == "train"
        return wanted + [("train", [record]) for record in kept if on_train]
    for record in kept:
        rows = folder.tuning_outputs(record)
        if not rows["output"][rows["epoch"] == record.best().epoch].str.startswith("assd.").any():
            wanted.append(("tuning", [record]))
    fusions = {}
    for members in (winners(kept), winners(r for r in kept if r.default and r.status == "finished")):
        for planes in description.data.volumes:
            group = sorted((r for cell, r in members.items() if cell.plane in planes), key=lambda r: r.cell.plane)
            if len(group) > 1:
                fusions[scored_as(group)] = group
    return wanted + [(split, group) for group in fusions.values() for split in ("tuning", "test")]

"""Kept weights on the exams of a split, once training is over. Each function is one job for a worker."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from kneetune.data.views import Views, load_targets
from kneetune.trainables.results import long_rows
from kneetune.trainables.settings import TrialSpec
from kneetune.trainables.tasks.binary.predictor import Predictor
from kneetune.trainables.tasks.binary.task import exam_probabilities, probabilities
from kneetune.trainables.tasks.segmentation.inference import Segmenter, fuse
from kneetune.trainables.tasks.segmentation.metrics import compare, output_names
from kneetune.trainables.tasks.segmentation.targets import StoredMasks


def score(trials: Sequence[tuple[TrialSpec, Path]], rows: np.ndarray, gpu: bool) -> pd.DataFrame:
    """`long_rows` for one classifier, one segmenter, or several segmenters fused.

    A classifier of slices has rows for those too, numbered in a column `slice`.
    """
    return _segment(trials, rows, gpu) if trials[0][0].settings.segments else _classify(*trials[0], rows, gpu)


def _classify(spec: TrialSpec, weights: Path, rows: np.ndarray, gpu: bool) -> pd.DataFrame:
    views, tasks = Views(spec.views), spec.cell.tasks
    members = Predictor(spec.cell, spec.settings, weights, gpu).logits(views[row] for row in rows)
    folds, tables = len(members) // spec.repeats, []
    for fold in range(folds):
        repeats = members[fold::folds]
        tables.append(long_rows(rows, fold, tasks, np.array([exam_probabilities(member) for member in repeats])))
        if spec.settings.by_slice:
            values = probabilities(np.array([np.concatenate(member) for member in repeats]))
            table = long_rows(np.repeat(rows, list(map(len, members[0]))), fold, tasks, values)
            tables.append(table.assign(slice=table.groupby(["repeat", "row", "output"]).cumcount()))
    return pd.concat(tables, ignore_index=True)


def _segment(trials: Sequence[tuple[TrialSpec, Path]], rows: np.ndarray, gpu: bool) -> pd.DataFrame:
    """A tuning exam is segmented by the members that did not train on it, and a test exam by all."""
    _, fold = load_targets(trials[0][0].targets)
    masks = [StoredMasks(str(spec.masks)) for spec, _ in trials]
    labels, views = masks[0].labels, [Views(spec.views) for spec, _ in trials]
    segmenters = [Segmenter(spec.settings, len(labels), weights, gpu) for spec, weights in trials]
    values = []
    for row in rows:
        members = slice(fold[row], None, fold.max() + 1) if fold[row] >= 0 else slice(None)
        truths = [plane.truth(row) for plane in masks]
        planes = zip(segmenters, views, truths, strict=True)
        stored = fuse(segmenter(view[row][0], truth, members) for segmenter, view, truth in planes)
        first = truths[0]
        values.append(compare(first.grid.to_stack(stored), first.voxels, len(labels), first.spacing).ravel())
    return long_rows(rows, fold[rows].clip(0), output_names(labels), np.array([values]))

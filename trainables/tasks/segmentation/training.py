"""How segmentation tasks are trained and scored."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from kneetune.data.views import Views, load_targets
from kneetune.trainables.results import long_rows
from kneetune.trainables.settings import TrialSpec
from kneetune.trainables.tasks.segmentation.inference import Segmenter, fuse
from kneetune.trainables.tasks.segmentation.metrics import compare, output_names
from kneetune.trainables.tasks.segmentation.targets import StoredMasks
from kneetune.trainables.tasks.segmentation.task import Segmentation


class SegmentationTraining:
    def task(self, spec: TrialSpec) -> Segmentation:
        return Segmentation(spec)

    def score(self, trials: Sequence[tuple[TrialSpec, Path]], rows: np.ndarray, gpu: bool) -> pd.DataFrame:
        return _segment(trials, rows, gpu)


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

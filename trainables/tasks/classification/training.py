"""How a classifier is trained and scored."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from kneetune.data.views import Views
from kneetune.trainables.models.mrnet import MRNet
from kneetune.trainables.models.network import Network
from kneetune.trainables.results import long_rows
from kneetune.trainables.settings import Settings
from kneetune.trainables.spec import TrialSpec
from kneetune.trainables.tasks.classification.heads import Heads
from kneetune.trainables.tasks.classification.loss import weighted_loss
from kneetune.trainables.tasks.classification.predictor import Predictor
from kneetune.trainables.tasks.classification.task import LabelTask


class LabelTraining:
    """This is the `Training` of the tasks that label exams: a classifier with a head for each task."""

    network: type[Network] = MRNet

    def task(self, spec: TrialSpec) -> LabelTask:
        return LabelTask(spec)

    def loss(self, settings: Settings, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return weighted_loss(outputs, targets)

    def made_up_targets(self, settings: Settings, width: int, samples: int) -> np.ndarray:
        targets = np.ones((samples, 2, width), np.float32)  # positives that weigh 1
        targets[1::2, 0] = 0  # and as many negatives
        return targets

    def score(self, trials: Sequence[tuple[TrialSpec, Path]], rows: np.ndarray, gpu: bool) -> pd.DataFrame:
        """Return every replica's probabilities for these exams, and for their slices where those are the samples."""
        ((spec, weights),) = trials  # classifiers are joined later, from their saved outputs
        views = Views(spec.views)
        rows = np.array([row for row in rows if any(map(len, views[row]))], dtype=int)  # those with one of its planes
        predictor = Predictor(spec.cell, spec.settings, spec.task_targets, weights, gpu)
        heads = predictor.heads
        by_replica = predictor.logits(views[row] for row in rows)
        folds = len(by_replica) // spec.repeats
        tables = []
        for fold in range(folds):
            by_repeat = by_replica[fold::folds]
            values = np.array([heads.exam_probabilities(logits) for logits in by_repeat])  # (repeats, exams, outputs)
            tables.append(long_rows(rows, fold, heads.output_names, values))
            if spec.settings.by_slice:
                tables.append(_slice_rows(rows, fold, heads, by_repeat))
        return pd.concat(tables, ignore_index=True)


def _slice_rows(rows: np.ndarray, fold: int, heads: Heads, by_repeat: list[list[np.ndarray]]) -> pd.DataFrame:
    """Return each slice's probabilities as `long_rows`, with a column `slice` that numbers an exam's slices."""
    logits_by_slice = np.array([np.concatenate(logits) for logits in by_repeat])  # (repeats, slices, width)
    values = heads.probabilities(logits_by_slice)
    slices_an_exam = [len(logits) for logits in by_repeat[0]]
    table = long_rows(np.repeat(rows, slices_an_exam), fold, heads.output_names, values)
    return table.assign(slice=table.groupby(["repeat", "row", "output"]).cumcount())

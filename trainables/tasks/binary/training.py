"""How binary tasks are trained and scored."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from kneetune.data.views import Views
from kneetune.trainables.results import long_rows
from kneetune.trainables.settings import TrialSpec
from kneetune.trainables.tasks.binary.predictor import Predictor
from kneetune.trainables.tasks.binary.task import Classification, exam_probabilities, probabilities


class BinaryTraining:
    def task(self, spec: TrialSpec) -> Classification:
        return Classification(spec)

    def score(self, trials: Sequence[tuple[TrialSpec, Path]], rows: np.ndarray, gpu: bool) -> pd.DataFrame:
        return _classify(*trials[0], rows, gpu)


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

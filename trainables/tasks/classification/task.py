"""Binary tasks, as a trial sees them: labelled exams to train on, and probabilities to score."""

import numpy as np
import torch

from kneetune.data.views import Views, load_targets
from kneetune.trainables.batches import ExamTargets, TrainingSet
from kneetune.trainables.device import Device
from kneetune.trainables.forward import sample_logits
from kneetune.trainables.models.network import Network
from kneetune.trainables.spec import TrialSpec
from kneetune.trainables.tasks.binary.loss import weighted_loss, weighted_targets
from kneetune.trainables.tasks.binary.metrics import WeightedExams
from kneetune.trainables.tasks.classification.predictor import exam_probabilities, probabilities
from kneetune.trainables.tasks.task import Evaluation


class LabelTask:
    """This is the `Task` of a cell with one or more binary labels. It records a probability for each label."""

    def __init__(self, spec: TrialSpec) -> None:
        self.spec = spec
        self.views = Views(spec.views)
        self.labels, self.fold = load_targets(spec.targets)
        self.outputs = list(spec.cell.tasks)
        self.width = len(spec.cell.tasks)
        self.usable = ~np.isnan(self.labels).all(axis=1)  # the cache holds no test exam's label

    def training_set(self, rows: np.ndarray) -> TrainingSet:
        targets = ExamTargets(weighted_targets(self.labels, rows))
        return TrainingSet(self.views, rows, self.spec.settings, targets)

    def evaluate(self, network: Network, fold: int, epoch: int, device: Device) -> Evaluation:
        rows = np.flatnonzero(self.usable & (self.fold == fold))
        by_exam = sample_logits(network, (self.views[row] for row in rows.tolist()), device)

        logits = np.concatenate(by_exam)  # (samples, tasks)
        sample_rows = np.repeat(rows, [len(samples) for samples in by_exam])
        training_rows = np.flatnonzero(self.usable & (self.fold != fold))
        targets = weighted_targets(self.labels, training_rows)[sample_rows]
        loss = float(weighted_loss(torch.from_numpy(logits), torch.from_numpy(targets)))

        slice_score = self.score(sample_rows, probabilities(logits)) if self.spec.settings.by_slice else None
        return Evaluation(exam_probabilities(by_exam), loss, slice_score)

    def score(self, rows: np.ndarray, values: np.ndarray) -> float:
        """Return the objective on these rows, averaged over the cell's tasks."""
        scores = []
        for labels, predicted in zip(self.labels[rows].T, values.T, strict=True):
            known = ~np.isnan(labels)
            if not known.any():
                return np.nan
            scores.append(WeightedExams(labels[known]).score(self.spec.objective, predicted[known])[0])
        return float(np.mean(scores))

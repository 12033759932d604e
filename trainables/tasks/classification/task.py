"""A classifier's tasks, as a trial sees them: labelled exams to train on, and probabilities to score."""

import numpy as np
import torch

from kneetune.data.views import Views, load_targets
from kneetune.trainables.device import Device
from kneetune.trainables.forward import sample_logits
from kneetune.trainables.models.network import Network
from kneetune.trainables.settings import Settings
from kneetune.trainables.spec import TrialSpec
from kneetune.trainables.tasks.classification.heads import Heads
from kneetune.trainables.tasks.classification.loss import weighted_loss
from kneetune.trainables.tasks.task import Evaluation
from kneetune.trainables.training_set import ExamTargets, TrainingSet


class LabelTask:
    """This is the `Task` of a cell with one or more labels, of any kinds."""

    def __init__(self, spec: TrialSpec) -> None:
        self.spec = spec
        self.views = Views(spec.views)
        self.heads = Heads(spec.cell.tasks, spec.task_targets, spec.settings.whole_grade)
        self.stored, self.fold = load_targets(spec.targets)
        self.outputs = self.heads.output_names
        self.width = self.heads.width
        # The cache holds no label of a test exam, or of one that lacks the cell's planes.
        self.usable = ~np.isnan(self.stored).all(axis=1)

    def training_set(self, rows: np.ndarray) -> TrainingSet:
        targets = ExamTargets(self.heads.loss_targets(self.stored, rows))
        return TrainingSet(self.views, rows, self.spec.settings, targets)

    def loss(self, settings: Settings, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return weighted_loss(outputs, targets, self.heads.exclusive)

    def evaluate(self, network: Network, fold: int, epoch: int, device: Device) -> Evaluation:
        settings = self.spec.settings
        rows = np.flatnonzero(self.usable & (self.fold == fold))
        by_exam = sample_logits(network, (self.views[row] for row in rows.tolist()), device)

        logits = np.concatenate(by_exam)  # (samples, width)
        sample_rows = np.repeat(rows, [len(samples) for samples in by_exam])
        training_rows = np.flatnonzero(self.usable & (self.fold != fold))
        targets = self.heads.loss_targets(self.stored, training_rows)[sample_rows]
        loss = float(self.loss(settings, torch.from_numpy(logits), torch.from_numpy(targets)))

        slice_score = self.score(sample_rows, self.heads.probabilities(logits)) if settings.by_slice else None
        return Evaluation(self.heads.exam_probabilities(by_exam), loss, slice_score)

    def score(self, rows: np.ndarray, values: np.ndarray) -> float:
        """Return the objective on these rows, averaged over the cell's tasks."""
        scores = []
        for head, stored in zip(self.heads.by_task.values(), self.stored[rows].T, strict=True):
            known = ~np.isnan(stored)
            if not known.any():
                return np.nan
            exams = head.coding.weighted(head.labels(stored[known]))
            scores.append(exams.score(self.spec.objective, values[known, head.outputs])[0])
        return float(np.mean(scores))

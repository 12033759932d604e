"""Binary tasks: their loss, their probabilities and their score."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
from scipy.special import expit

from kneetune.data.views import Views, load_targets
from kneetune.trainables.batches import Batch, TrainingSet, evaluation_batches
from kneetune.trainables.device import Device
from kneetune.trainables.samples import Planes, cut
from kneetune.trainables.settings import Settings, TrialSpec
from kneetune.trainables.tasks.binary.metrics import WeightedExams
from kneetune.trainables.tasks.task import Evaluation


def weighted_targets(labels: np.ndarray, training_rows: np.ndarray) -> np.ndarray:
    """Labels (exams, tasks), NaN where missing -> (exams, 2, tasks): each label and its weight in the loss.

    Positives weigh negatives/positives of the training rows; a missing label weighs nothing.
    """
    seen = labels[training_rows]
    positive = (seen == 0).sum(axis=0) / (seen == 1).sum(axis=0)
    weights = (labels == 0) + (labels == 1) * positive
    return np.stack([np.nan_to_num(labels), weights], axis=1).astype(np.float32)


def weighted_loss(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.binary_cross_entropy_with_logits(logits, targets[:, 0], weight=targets[:, 1])


@torch.no_grad()
def infer(model: torch.nn.Module, exams: Iterable[Planes], settings: Settings, device: Device) -> list[np.ndarray]:
    """For each prepared exam, the logits (samples, tasks) of its samples."""
    counts: list[int] = []

    def samples() -> Iterator[np.ndarray]:
        for exam in exams:
            parts = cut(exam, settings)
            counts.append(len(parts))
            yield from parts

    def predict(batch: Batch) -> torch.Tensor:
        pixels = device.send(batch.pixels)
        logits = model(pixels, batch.counts)
        return (logits + model(pixels.flip(-1), batch.counts)) / 2 if settings.flip_average else logits

    model.eval()
    with device.autocast():
        logits = list(map(predict, evaluation_batches(samples())))
    return np.split(torch.cat(logits).cpu().numpy(), np.cumsum(counts)[:-1])


def probabilities(logits: np.ndarray) -> np.ndarray:
    """In float64, so that confident ones do not tie at 1."""
    return expit(logits.astype(np.float64))


def exam_probabilities(logits: list[np.ndarray]) -> np.ndarray:
    """(exams, tasks): the mean over each exam's samples."""
    return np.array([probabilities(samples).mean(axis=0) for samples in logits])


class Classification:
    def __init__(self, spec: TrialSpec) -> None:
        self.spec, self.views = spec, Views(spec.views)
        self.labels, self.fold = load_targets(spec.targets)
        self.outputs, self.width = list(spec.cell.tasks), len(spec.cell.tasks)
        self.usable = ~np.isnan(self.labels).all(axis=1)

    def training_set(self, rows: np.ndarray) -> TrainingSet:
        return TrainingSet(self.views, rows, self.spec.settings, weighted_targets(self.labels, rows))

    def loss(self, logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return weighted_loss(logits, targets)

    def evaluate(self, model: torch.nn.Module, fold: int, epoch: int, device: Device) -> Evaluation:
        rows, settings = np.flatnonzero(self.usable & (self.fold == fold)), self.spec.settings
        logits = infer(model, (self.views[row] for row in rows.tolist()), settings, device)
        sample_rows, sample_logits = np.repeat(rows, list(map(len, logits))), np.concatenate(logits)
        targets = weighted_targets(self.labels, np.flatnonzero(self.usable & (self.fold != fold)))[sample_rows]
        loss = float(self.loss(torch.from_numpy(sample_logits), torch.from_numpy(targets)))
        slice_score = self.score(sample_rows, probabilities(sample_logits)) if settings.by_slice else None
        return Evaluation(exam_probabilities(logits), loss, slice_score)

    def score(self, rows: np.ndarray, values: np.ndarray) -> float:
        """The objective on these rows, averaged over the tasks."""
        scores = []
        for labels, column in zip(self.labels[rows].T, values.T, strict=True):
            known = ~np.isnan(labels)
            exams = WeightedExams(labels[known])
            scores.append(exams.score(self.spec.objective, column[known])[0] if known.any() else np.nan)
        return float(np.mean(scores))

"""Segmentation, as the training loop sees it: slices to train on, and whole volumes to score."""

import numpy as np
import torch

from kneetune.data.splits import TEST
from kneetune.data.views import Views, load_targets
from kneetune.trainables.batches import TrainingSet
from kneetune.trainables.device import Device
from kneetune.trainables.settings import TrialSpec
from kneetune.trainables.tasks.segmentation.inference import classes_of, on_grid, outputs
from kneetune.trainables.tasks.segmentation.losses import segmentation_loss
from kneetune.trainables.tasks.segmentation.metrics import METRICS, compare, mean_score, output_names
from kneetune.trainables.tasks.segmentation.targets import StoredMasks
from kneetune.trainables.tasks.task import Evaluation


class Segmentation:
    def __init__(self, spec: TrialSpec) -> None:
        assert spec.masks is not None
        self.spec, self.views, self.masks = spec, Views(spec.views), StoredMasks(spec.masks)
        self.coded, labels = self.masks.coded(), self.masks.labels
        self.outputs, self.width = output_names(labels), len(labels) + 1
        _, self.fold = load_targets(spec.targets)
        self.usable = self.fold != TEST

    def training_set(self, rows: np.ndarray) -> TrainingSet:
        return TrainingSet(self.views, rows, self.spec.settings, self.coded)

    def loss(self, logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return segmentation_loss(self.spec.settings, logits, targets)

    def evaluate(self, model: torch.nn.Module, fold: int, epoch: int, device: Device) -> Evaluation:
        spec, settings = self.spec, self.spec.settings
        distances = spec.objective != "dice" or epoch in (*spec.rungs, settings.epochs)
        values, losses = [], []
        for row in np.flatnonzero(self.fold == fold).tolist():
            truth, (coded,), chunks, done = self.masks.truth(row), self.coded[row], [], 0
            for z in outputs(model, self.views[row][0], settings, device):
                losses.append(float(self.loss(z, device.send(coded[done : done + len(z)].copy()))))
                chunks.append(classes_of(on_grid(z, truth, settings)))
                done += len(z)
            values.append(compare(np.concatenate(chunks), truth.voxels, self.width - 1, truth.spacing, distances))
        return Evaluation(np.reshape(values, (len(values), -1)), float(np.mean(losses)))

    def score(self, rows: np.ndarray, values: np.ndarray) -> float:
        by_metric = values.reshape(len(rows), len(METRICS), -1)
        return float(mean_score(by_metric[:, METRICS.index(self.spec.objective)])[0])

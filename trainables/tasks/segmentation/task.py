"""Segmentation, as a trial sees it: slices to train on, and whole volumes to score."""

from dataclasses import dataclass

import numpy as np
import torch

from kneetune.data.exams import Stack
from kneetune.data.splits import TEST
from kneetune.data.views import Views, load_targets
from kneetune.trainables.augment import Policy
from kneetune.trainables.device import Device
from kneetune.trainables.models.network import Network
from kneetune.trainables.settings import Settings
from kneetune.trainables.spec import TrialSpec
from kneetune.trainables.tasks.segmentation.inference import most_probable, on_grid, slice_logits
from kneetune.trainables.tasks.segmentation.losses import segmentation_loss
from kneetune.trainables.tasks.segmentation.metrics import METRICS, compare, mean_score, output_names
from kneetune.trainables.tasks.segmentation.targets import StoredMasks
from kneetune.trainables.tasks.task import Evaluation
from kneetune.trainables.training_set import Sample, TrainingSet


@dataclass(frozen=True)
class SliceTargets:
    """These targets give each sample the coded mask of its middle slice, moved as that slice is."""

    coded: Views

    def augmented(
        self, sample: Sample, slices: np.ndarray, policy: Policy, crop: bool, seed: int
    ) -> tuple[np.ndarray, np.ndarray]:
        (masks,) = self.coded[sample.row]
        (channels,) = sample.indices  # a sample is one image
        middle = channels[len(channels) // 2]
        return policy.with_mask(slices, masks[middle], crop, seed)


class SegmentationTask:
    """This is the `Task` of a cell with masks. It records each metric of each label, for every volume."""

    def __init__(self, spec: TrialSpec) -> None:
        assert spec.masks is not None
        self.spec = spec
        self.views = Views(spec.views)
        self.masks = StoredMasks(spec.masks)
        self.outputs = output_names(self.masks.labels)
        self.width = len(self.masks.labels) + 1  # with the background
        _, self.fold = load_targets(spec.targets)
        self.usable = self.fold != TEST

    def training_set(self, rows: np.ndarray) -> TrainingSet:
        return TrainingSet(self.views, rows, self.spec.settings, SliceTargets(self.masks.coded))

    def loss(self, settings: Settings, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return segmentation_loss(settings, outputs, targets)

    def evaluate(self, network: Network, fold: int, epoch: int, device: Device) -> Evaluation:
        # Distances are slow, so they are measured only where they rank the trial, or where it may end.
        may_end = epoch in self.spec.rungs or epoch == self.spec.settings.epochs
        distances = self.spec.objective != "dice" or may_end
        values = []
        losses = []
        for row in np.flatnonzero(self.fold == fold).tolist():
            truth = self.masks.truth(row)
            predicted, volume_losses = self._segment(network, row, truth, device)
            figures = compare(predicted, truth.voxels, len(self.masks.labels), truth.spacing, distances)
            values.append(figures.ravel())
            losses += volume_losses
        return Evaluation(np.array(values), float(np.mean(losses)))

    def score(self, rows: np.ndarray, values: np.ndarray) -> float:
        by_metric = values.reshape(len(rows), len(METRICS), -1)  # (exams, metrics, labels)
        return float(mean_score(by_metric[:, METRICS.index(self.spec.objective)])[0])

    def _segment(self, network: Network, row: int, truth: Stack, device: Device) -> tuple[np.ndarray, list[float]]:
        """Return an exam's predicted classes on the grid of `truth`, and the loss of each batch of its slices."""
        settings = self.spec.settings
        (pixels,) = self.views[row]
        (coded,) = self.masks.coded[row]
        chunks = []
        losses = []
        done = 0
        for logits in slice_logits(network, pixels, device):
            targets = coded[done : done + len(logits)].copy()  # the cache's own pages are read-only
            losses.append(float(segmentation_loss(settings, logits, device.send(targets))))
            chunks.append(most_probable(on_grid(logits, truth, settings)))
            done += len(logits)
        return np.concatenate(chunks), losses

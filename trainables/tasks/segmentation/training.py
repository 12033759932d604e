"""How segmentation tasks are trained and scored."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from kneetune.data.views import Views, load_targets
from kneetune.trainables.models.network import Network
from kneetune.trainables.models.unet import UNet
from kneetune.trainables.results import long_rows
from kneetune.trainables.settings import Settings
from kneetune.trainables.spec import TrialSpec
from kneetune.trainables.tasks.segmentation.inference import Segmenter, fuse
from kneetune.trainables.tasks.segmentation.losses import segmentation_loss
from kneetune.trainables.tasks.segmentation.metrics import compare, output_names
from kneetune.trainables.tasks.segmentation.targets import StoredMasks
from kneetune.trainables.tasks.segmentation.task import SegmentationTask


class SegmentationTraining:
    """This is the `Training` of masks: a U-Net with one output for the background, and one for each label."""

    network: type[Network] = UNet

    def task(self, spec: TrialSpec) -> SegmentationTask:
        return SegmentationTask(spec)

    def loss(self, settings: Settings, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return segmentation_loss(settings, outputs, targets)

    def made_up_targets(self, settings: Settings, width: int, samples: int) -> np.ndarray:
        assert settings.image_size is not None, "the plan fills it in"
        masks = np.zeros((samples, settings.image_size, settings.image_size), np.uint8)
        masks[::2, : settings.image_size // 2] = 1  # the first label, in the top half of every other image
        return masks

    def score(self, trials: Sequence[tuple[TrialSpec, Path]], rows: np.ndarray, gpu: bool) -> pd.DataFrame:
        """Return the metrics of the masks that these trials, one for each plane, predict together.

        A tuning exam is segmented by the replicas that did not train on it, and a test exam by all.
        """
        planes = [_Plane(spec, weights, gpu) for spec, weights in trials]
        labels = planes[0].masks.labels
        _, fold = load_targets(planes[0].spec.targets)
        folds = fold.max() + 1
        values = []
        for row in rows:
            replicas = slice(fold[row], None, folds) if fold[row] >= 0 else slice(None)
            stored = fuse(plane.probabilities(row, replicas) for plane in planes)
            truth = planes[0].masks.truth(row)
            figures = compare(truth.grid.to_stack(stored), truth.voxels, len(labels), truth.spacing)
            values.append(figures.ravel())
        # The replicas have been averaged, so there is one repeat, and a test exam is listed under the first fold.
        return long_rows(rows, fold[rows].clip(min=0), output_names(labels), np.array([values]))


class _Plane:
    """This holds one plane's trained U-Nets with that plane's cached slices and masks."""

    def __init__(self, spec: TrialSpec, weights: Path, gpu: bool) -> None:
        assert spec.masks is not None
        self.spec = spec
        self.views = Views(spec.views)
        self.masks = StoredMasks(spec.masks)
        self.segmenter = Segmenter(spec.settings, len(self.masks.labels), weights, gpu)

    def probabilities(self, row: int, replicas: slice) -> np.ndarray:
        (pixels,) = self.views[row]
        return self.segmenter(pixels, self.masks.truth(row), replicas)

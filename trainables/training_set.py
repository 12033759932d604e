"""The samples of the training exams, shuffled and augmented afresh for each epoch."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from kneetune.data.parallel import in_order
from kneetune.data.views import Views
from kneetune.trainables.augment import Policy
from kneetune.trainables.batches import Batch
from kneetune.trainables.samples import joined, layout
from kneetune.trainables.settings import Settings


class Sample(NamedTuple):
    """A sample is some slices of one exam, which get one output between them."""

    row: int  # its exam
    indices: np.ndarray  # (images, channels): which of the exam's slices each channel of each image shows


class Targets(Protocol):
    """Targets say what each sample should be scored as. They take part in augmentation, as a mask must move too."""

    def augmented(
        self, sample: Sample, slices: np.ndarray, policy: Policy, crop: bool, seed: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Augment a sample's slices, and return them with its target."""


@dataclass(frozen=True)
class ExamTargets:
    """These targets belong to whole exams: all of an exam's samples share one, and augmentation leaves it alone."""

    values: np.ndarray  # (exams, ...)

    def augmented(
        self, sample: Sample, slices: np.ndarray, policy: Policy, crop: bool, seed: int
    ) -> tuple[np.ndarray, np.ndarray]:
        return policy(slices, crop, seed), self.values[sample.row]


class TrainingSet:
    """A training set deals the samples of some exams into shuffled, augmented batches."""

    def __init__(
        self, views: Views | Sequence[list[np.ndarray]], rows: np.ndarray, settings: Settings, targets: Targets
    ) -> None:
        assert settings.image_size and settings.batch_size, "the plan fills them in"
        self.views = views
        self.settings = settings
        self.targets = targets
        self.batch_size = settings.batch_size
        self.policy = Policy(settings.augment_p, settings.image_size, settings.augmentation)
        self.samples: list[Sample] = []
        for row in rows:
            slice_counts = [len(plane) for plane in views[row]]
            self.samples += [Sample(row, indices) for indices in layout(slice_counts, settings)]
        self.steps = math.ceil(len(self.samples) / self.batch_size)  # batching crops apart can add one

    def epoch(self, seed: int, threads: int = 0) -> Iterator[tuple[Batch, np.ndarray]]:
        """Yield each batch of one epoch with its targets. They depend on the seed alone.

        With `threads`, so many threads prepare the next batches while the caller trains.
        """
        random = np.random.default_rng(seed)
        order = random.permutation(len(self.samples))
        cropped = random.random(len(self.samples)) < self.policy.crop_p
        seeds = random.integers(2**63, size=len(self.samples))
        # A crop is smaller than a whole image, so the two cannot share a batch.
        groups = self._split(order[cropped[order]]) + self._split(order[~cropped[order]])
        groups = [groups[step] for step in random.permutation(len(groups))]

        def prepare(group: np.ndarray) -> tuple[Batch, np.ndarray]:
            drawn = [self._draw(self.samples[number], cropped[number], seeds[number]) for number in group.tolist()]
            return Batch.of([pixels for pixels, _ in drawn]), np.stack([target for _, target in drawn])

        prepared = in_order(prepare, groups, threads=threads) if threads else map(prepare, groups)
        for batch, targets in prepared:
            if len(batch.pixels) > 1 or self.batch_size == 1:  # a lone image has no batch statistics
                yield batch, targets

    def _split(self, numbers: np.ndarray) -> list[np.ndarray]:
        """Cut these samples into batches of near-equal size, so that BatchNorm never meets a small remainder."""
        if len(numbers) == 0:
            return []
        return np.array_split(numbers, math.ceil(len(numbers) / self.batch_size))

    def _draw(self, sample: Sample, crop: bool, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Return a sample's augmented images and its target. A slice that several images show is augmented once."""
        used, places = np.unique(sample.indices, return_inverse=True)
        slices = joined(self.views[sample.row], self.settings)[used]
        slices, target = self.targets.augmented(sample, slices, self.policy, crop, seed)
        return slices[places], target

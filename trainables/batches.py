"""Samples of different image counts in one batch. Images are packed end to end, so there is no padding."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from kneetune.data.views import Views
from kneetune.trainables.augment import Policy
from kneetune.trainables.samples import joined, layout
from kneetune.trainables.settings import Settings

EVALUATION_PIXELS = 32 * 256 * 256  # a batch, unless one sample is larger


@dataclass(frozen=True)
class Batch:
    pixels: np.ndarray  # (images of all samples, channels, size, size) uint8
    counts: list[int]  # images of each sample

    @classmethod
    def of(cls, samples: Sequence[np.ndarray]) -> "Batch":
        return cls(np.concatenate(samples), [len(sample) for sample in samples])


class TrainingSet:
    """The samples of some exams. Their targets are their `masks`, or else their exams' rows of `labels`."""

    def __init__(self, views: Views, rows: np.ndarray, settings: Settings, targets: np.ndarray | Views) -> None:
        assert settings.image_size and settings.batch_size, "the plan fills them in"
        self.views, self.targets, self.batch_size = views, targets, settings.batch_size
        self.policy = Policy(settings.augment_p, settings.image_size, settings.augmentation)
        self.samples = [(row, part) for row in rows for part in layout(list(map(len, views[row])), settings)]
        self.steps = -(-len(self.samples) // self.batch_size)

    def epoch(self, seed: int) -> Iterator[tuple[Batch, np.ndarray]]:
        """One shuffled, augmented epoch: each batch with its targets. It depends on the seed alone."""
        random, count = np.random.default_rng(seed), len(self.samples)
        order = random.permutation(count)
        cropped = random.random(count) < self.policy.crop_p
        seeds = random.integers(2**63, size=count)
        # Near-equal batches within each size, so that BatchNorm never meets a small remainder.
        sizes = [same for same in (order[cropped[order]], order[~cropped[order]]) if len(same)]
        plan = [part for same in sizes for part in np.array_split(same, -(-len(same) // self.batch_size))]
        for step in random.permutation(len(plan)):
            pixels, targets = zip(*(self._draw(i, cropped[i], seeds[i]) for i in plan[step]), strict=True)
            batch = Batch.of(pixels)
            if len(batch.pixels) > 1 or self.batch_size == 1:  # a lone image has no batch statistics
                yield batch, np.stack(targets)

    def _draw(self, number: int, crop: bool, seed: int) -> tuple[np.ndarray, np.ndarray]:
        row, indices = self.samples[number]
        used, places = np.unique(indices, return_inverse=True)
        slices = joined(self.views[row])[used]
        if isinstance(self.targets, np.ndarray):
            return self.policy(slices, crop, seed)[places], self.targets[row]
        mask = self.targets[row][0][indices[0, indices.shape[1] // 2]]
        slices, mask = self.policy.with_mask(slices, mask, crop, seed)
        return slices[places], mask


def evaluation_batches(samples: Iterable[np.ndarray]) -> Iterator[Batch]:
    waiting: list[np.ndarray] = []
    pixels = 0
    for sample in samples:
        size = sample[:, 0].size
        if waiting and pixels + size > EVALUATION_PIXELS:
            yield Batch.of(waiting)
            waiting, pixels = [], 0
        waiting.append(sample)
        pixels += size
    if waiting:
        yield Batch.of(waiting)

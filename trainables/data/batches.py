"""Exams of different slice counts in one batch. Slices are packed end to end, so there is no padding."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from trainables.data.augment import Policy
from trainables.data.cache import Views

EVALUATION_PIXELS = 32 * 256 * 256  # a batch, unless one exam is larger


@dataclass(frozen=True)
class Batch:
    pixels: np.ndarray  # (slices of all exams, size, size) uint8
    counts: list[int]  # slices of each exam

    @classmethod
    def of(cls, exams: Sequence[np.ndarray]) -> "Batch":
        return cls(np.concatenate(exams), [len(exam) for exam in exams])


def training_batches(
    views: Views, rows: np.ndarray, policy: Policy, batch_size: int, seed: int
) -> Iterator[tuple[Batch, np.ndarray]]:
    """One shuffled, augmented epoch: each batch with its rows. It depends on the seed alone."""
    random = np.random.default_rng(seed)
    order = random.permutation(len(rows))
    cropped = random.random(len(rows)) < policy.p
    seeds = random.integers(2**63, size=len(rows))
    # Near-equal batches within each size, so that BatchNorm never meets a small remainder.
    sizes = [same for same in (order[cropped[order]], order[~cropped[order]]) if len(same)]
    plan = [part for same in sizes for part in np.array_split(same, -(-len(same) // batch_size))]
    for step in random.permutation(len(plan)):
        chosen = plan[step]
        batch = Batch.of([policy(views[rows[i]], cropped[i], seeds[i]) for i in chosen])
        if len(batch.pixels) > 1 or batch_size == 1:  # a lone slice has no batch statistics
            yield batch, rows[chosen]


def evaluation_batches(exams: Iterable[np.ndarray]) -> Iterator[Batch]:
    waiting: list[np.ndarray] = []
    pixels = 0
    for exam in exams:
        if waiting and pixels + exam.size > EVALUATION_PIXELS:
            yield Batch.of(waiting)
            waiting, pixels = [], 0
        waiting.append(exam)
        pixels += exam.size
    if waiting:
        yield Batch.of(waiting)

"""How much there is of a cell's exams under a recipe, test exams aside, and the settings that follow from that."""

import math
import statistics
from collections import Counter
from dataclasses import dataclass
from functools import cache

import numpy as np

from kneetune.data.framing import Framing
from kneetune.data.preprocess import slice_count
from kneetune.data.splits import TEST
from kneetune.search.planning.cohort import Cohort
from kneetune.trainables.models.unet import fitted_depth
from kneetune.trainables.probe import Workload
from kneetune.trainables.samples import layout
from kneetune.trainables.settings import Cell, Settings

MAX_AUTOMATIC_SIZE, MAX_UNET_SIZE = 256, 512
IMAGES_A_STEP = 16  # MRNet's thinnest exams have 17 slices, so there a step is one exam, as in the papers
COUNTED = {*Framing.model_fields, "network", "slice_input", "sample", "sections"}


@dataclass(frozen=True)
class Amounts:
    images: tuple[int, int, int]  # in a sample: the fewest, the median and the most
    samples_an_exam: float
    images_an_exam: float


class Shapes:
    def __init__(self, cohort: Cohort, cell: Cell) -> None:
        planes = [cohort.development(plane) for plane in cell.planes]
        self.stacks = [facts for stacks in planes for facts in stacks]
        self.size = statistics.median_low(max(facts.shape[1:]) for facts in self.stacks)
        self.counts = Counter(tuple(facts.shape[0] for facts in exam) for exam in zip(*planes, strict=True))
        self.planes, self.outputs = len(planes), len(cohort.masks.labels) + 1 if cohort.masks else len(cell.tasks)
        fold = cohort.splits.fold[cohort.splits.fold != TEST]
        if not cohort.masks:
            fold = fold[~np.isnan(cohort.exams.labels(cell.tasks)[cohort.splits.fold != TEST]).all(axis=1)]
        self.training = [int((fold != number).sum()) for number in range(cohort.splits.folds)]  # exams, by fold
        self.tuning = int((fold >= 0).sum())
        self._amounts, self._field = cache(self._count), cache(self._span)

    def amounts(self, settings: Settings) -> Amounts:
        return self._amounts(Settings(**settings.model_dump(include=COUNTED)))

    def fill_in(self, settings: Settings) -> Settings:
        size, field = min(max(round(self.size * settings.centre_crop), 16), MAX_AUTOMATIC_SIZE), None
        if settings.segments:
            size, field = self._field()
        batch = max(1, IMAGES_A_STEP // self.amounts(settings).images[1])
        automatic = {"image_size": size, "field_mm": field, "batch_size": batch}
        update = {key: value for key, value in automatic.items() if getattr(settings, key) is None}
        if settings.segments:
            update["unet_depth"] = fitted_depth(settings.unet_depth, settings.image_size or size)
        return settings.model_copy(update=update)

    def steps(self, settings: Settings) -> int:
        """An epoch's, in the fold that has the fewest."""
        return math.ceil(min(self.training) * self.amounts(settings).samples_an_exam / (settings.batch_size or 1))

    def workload(self, settings: Settings) -> Workload:
        fewest, usual, most = (images * (settings.batch_size or 1) for images in self.amounts(settings).images)
        return Workload.of(settings, self.outputs, self.planes, (fewest, usual, most))

    def _count(self, settings: Settings) -> Amounts:
        images: Counter[int] = Counter()
        for stored, exams in self.counts.items():
            for sample in layout([slice_count(count, settings) for count in stored], settings):
                images[len(sample)] += exams
        sizes, exams = sorted(images.elements()), self.counts.total()
        return Amounts((sizes[0], sizes[len(sizes) // 2], sizes[-1]), len(sizes) / exams, sum(sizes) / exams)

    def _span(self) -> tuple[int, float | None]:
        """A U-Net's square and its millimetres: it holds the widest exam at the usual resolution, unresampled."""
        spaced = [(facts.shape[1:], facts.spacing[1:]) for facts in self.stacks if facts.spacing]
        if len(spaced) < len(self.stacks):
            return min(max(self.size, 16), MAX_UNET_SIZE), None
        pixel = statistics.median_low(min(spacing) for _, spacing in spaced)
        pixels = max(16, 8 * math.ceil(max(np.multiply(*pair).max() for pair in spaced) / pixel / 8 - 1e-6))
        return min(pixels, MAX_UNET_SIZE), round(pixels * pixel, 4)

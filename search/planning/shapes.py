"""How much there is of a cell's exams under a recipe, and the settings that follow from that."""

import math
import statistics
from collections import Counter
from dataclasses import dataclass
from functools import cache

import numpy as np

from kneetune.data.preprocess import slice_count
from kneetune.data.splits import TEST
from kneetune.search.planning.cohort import Cohort, Stacks
from kneetune.trainables.cell import Cell
from kneetune.trainables.effects import Effect
from kneetune.trainables.probe import Workload
from kneetune.trainables.samples import layout
from kneetune.trainables.settings import Settings, settings_that_affect

IMAGES_A_STEP = 16  # MRNet's thinnest exams have 17 slices, so there a step is one exam, as in the papers
WIDE_BATCH = 16  # samples. BatchNorm and Adam both do worse on one or two exams a step
WIDE_PIXELS = 64 * 256 * 256  # in a batch: about MRNet's thickest exam
FEWEST_STEPS = 32  # in an epoch
COUNTED = settings_that_affect(Effect.PIXELS, Effect.LAYOUT)  # no other setting changes an amount


@dataclass(frozen=True)
class Amounts:
    """How a recipe cuts a cell's exams into samples, and those into images."""

    fewest_images: int  # in a sample
    usual_images: int
    most_images: int
    samples_an_exam: float
    images_an_exam: float


class Shapes:
    def __init__(self, cohort: Cohort, cell: Cell) -> None:
        self.cohort = cohort
        self.cell = cell
        self.stacks = Stacks([facts for plane in cell.planes for facts in cohort.development(plane)])
        # How many exams have each combination of slice counts in the cell's planes. A plane that one lacks has 0.
        rows = np.flatnonzero((cohort.splits.fold != TEST) & cohort.exams.having_any(cell.planes))
        self.slice_counts = Counter(tuple(cohort.survey[plane][row].shape[0] for plane in cell.planes) for row in rows)

        fold = cohort.splits.fold[(cohort.splits.fold != TEST) & cohort.has_target(cell)]
        self.training = [int((fold != number).sum()) for number in range(cohort.splits.folds)]  # exams, by fold
        self.tuning = int((fold >= 0).sum())
        self.test = int(((cohort.splits.fold == TEST) & cohort.exams.having_any(cell.planes)).sum())
        self._amounts = cache(self._count)

    @property
    def single_slices(self) -> bool:
        """Whether every exam is one image, as radiographs are."""
        return max(map(sum, self.slice_counts)) == 1

    def amounts(self, settings: Settings) -> Amounts:
        return self._amounts(Settings(**settings.model_dump(include=COUNTED)))

    def fill_in(self, settings: Settings) -> Settings:
        """Give a value to each null setting that is taken from the data or from the network."""
        if settings.batch_size is None:
            batch_size = max(1, IMAGES_A_STEP // self.amounts(settings).usual_images)
            settings = settings.model_copy(update={"batch_size": batch_size})
        settings = self.cohort.fill_in(settings, self.stacks)
        return self.cell.task_family.training.network.completed(settings)

    def usual_slices(self, settings: Settings) -> int:
        """Return how many slices the usual exam has in a plane, once it is prepared."""
        return slice_count(statistics.median_low(stack.shape[0] for stack in self.stacks.facts), settings)

    def wide_batch(self, settings: Settings) -> int:
        """Return the samples a step that a portfolio's rates are meant for, as far as memory and the data allow."""
        assert settings.image_size is not None, "the plan fills it in"
        amounts = self.amounts(settings)
        by_memory = WIDE_PIXELS // (amounts.most_images * settings.image_size**2)
        by_data = int(min(self.training) * amounts.samples_an_exam / FEWEST_STEPS)
        return max(1, IMAGES_A_STEP // amounts.usual_images, min(WIDE_BATCH, by_memory, by_data))

    def steps(self, settings: Settings) -> int:
        """Return the steps of an epoch, in the fold that has the fewest."""
        samples = min(self.training) * self.amounts(settings).samples_an_exam
        return math.ceil(samples / (settings.batch_size or 1))

    def workload(self, settings: Settings) -> Workload:
        amounts, batch_size = self.amounts(settings), settings.batch_size or 1
        images = amounts.fewest_images * batch_size, amounts.usual_images * batch_size, amounts.most_images * batch_size
        return Workload.of(settings, self.cohort.outputs(self.cell), len(self.cell.planes), images, self.cell.family)

    def _count(self, settings: Settings) -> Amounts:
        samples_by_size: Counter[int] = Counter()
        for stored, exams in self.slice_counts.items():
            prepared = [slice_count(count, settings) if count else 0 for count in stored]
            for sample in layout(prepared, settings):
                samples_by_size[len(sample)] += exams
        sizes = sorted(samples_by_size.elements())
        exams = self.slice_counts.total()
        return Amounts(sizes[0], sizes[len(sizes) // 2], sizes[-1], len(sizes) / exams, sum(sizes) / exams)

"""Probabilities from a classifier. Test scores and `kneetune predict` both come from here."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from kneetune.data.exams import Exam
from kneetune.data.framing import Framing
from kneetune.data.parallel import in_order
from kneetune.data.preprocess import prepare
from kneetune.data.targets import Target
from kneetune.trainables.cell import Cell
from kneetune.trainables.device import Device
from kneetune.trainables.forward import sample_logits
from kneetune.trainables.models.blank import BlankWeights
from kneetune.trainables.models.mrnet import MRNet
from kneetune.trainables.samples import Planes
from kneetune.trainables.settings import Settings
from kneetune.trainables.tasks.classification.heads import Heads
from kneetune.trainables.weights import load_replicas

CHUNK = 128  # exams that are held in memory while each replica takes its turn


class Predictor:
    """A predictor runs a trial's saved replicas. It always uses float32, so that its answers agree between machines."""

    def __init__(
        self, cell: Cell, settings: Settings, targets: Mapping[str, Target], weights: Path, gpu: bool = True
    ) -> None:
        self.cell = cell
        self.settings = settings
        self.heads = Heads(cell.tasks, targets, settings.whole_grade)
        self.device = Device.find("float32", gpu)
        self.replicas = load_replicas(weights)
        with BlankWeights():
            network = MRNet(settings, self.heads.width, len(cell.planes))
        self.network = self.device.place(network)
        self.network.load_state_dict(self.replicas[0])

    @property
    def view(self) -> tuple[tuple[str, ...], Framing]:
        """What decides how an exam is prepared for it."""
        return self.cell.planes, self.settings.framing()

    def probabilities(self, exams: Iterable[Planes]) -> np.ndarray:
        """Return the mean of the replicas' probabilities for prepared exams, as (exams, outputs)."""
        return np.mean([self.heads.exam_probabilities(logits) for logits in self.logits(exams)], axis=0)

    def logits(self, exams: Iterable[Planes]) -> list[list[np.ndarray]]:
        """Return the logits (samples, width), by replica and then by prepared exam."""
        by_replica: list[list[np.ndarray]] = [[] for _ in self.replicas]
        for chunk in itertools.batched(exams, CHUNK):
            for weights, logits in zip(self.replicas, by_replica, strict=True):
                if len(self.replicas) > 1:
                    self.network.load_state_dict(weights)
                logits.extend(sample_logits(self.network, chunk, self.device))
        return by_replica

    def prepare(self, exam: Exam) -> Planes:
        size = self.settings.image_size or 0
        no_slices = np.zeros((0, size, size), np.uint8)
        sources = [exam.images.get(plane) for plane in self.cell.planes]
        return [prepare(source.load(), self.settings) if source else no_slices for source in sources]


def predict_together(predictors: Sequence[Predictor], exams: Sequence[Exam]) -> list[np.ndarray]:
    """Return each predictor's probabilities. They have the same `view`, so each exam is read and prepared once.

    Each exam must have one of their planes.
    """
    by_predictor: list[list[np.ndarray]] = [[] for _ in predictors]
    for chunk in itertools.batched(in_order(predictors[0].prepare, exams), CHUNK):
        for predictor, found in zip(predictors, by_predictor, strict=True):
            found.append(predictor.probabilities(chunk))
    return [np.concatenate(found) for found in by_predictor]

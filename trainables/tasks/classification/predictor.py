"""Probabilities from a binary classifier. Test scores and `kneetune predict` both come from here."""

import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from scipy.special import expit

from kneetune.data.exams import Exam
from kneetune.data.parallel import in_order
from kneetune.data.preprocess import prepare
from kneetune.trainables.cell import Cell
from kneetune.trainables.device import Device
from kneetune.trainables.forward import sample_logits
from kneetune.trainables.models.mrnet import MRNet
from kneetune.trainables.samples import Planes
from kneetune.trainables.settings import Settings
from kneetune.trainables.weights import load_replicas

CHUNK = 128  # exams that are held in memory while each replica takes its turn


def probabilities(logits: np.ndarray) -> np.ndarray:
    """Return the logits' probabilities in float64, so that confident ones do not tie at 1."""
    return expit(logits.astype(np.float64))


def exam_probabilities(logits: list[np.ndarray]) -> np.ndarray:
    """Turn each exam's logits (samples, tasks) into probabilities (exams, tasks): the mean over its samples."""
    return np.array([probabilities(samples).mean(axis=0) for samples in logits])


class Predictor:
    """A predictor runs a trial's saved replicas. It always uses float32, so that its answers agree between machines."""

    def __init__(self, cell: Cell, settings: Settings, weights: Path, gpu: bool = True) -> None:
        self.cell = cell
        self.settings = settings
        self.device = Device.find("float32", gpu)
        self.replicas = load_replicas(weights)
        self.network = self.device.place(MRNet(settings, len(cell.tasks), len(cell.planes)))
        self.network.load_state_dict(self.replicas[0])

    def __call__(self, exams: Sequence[Exam]) -> np.ndarray:
        """Return the probabilities (replicas, exams, tasks)."""
        by_replica = self.logits(in_order(self._prepare, exams))
        return np.array([exam_probabilities(logits) for logits in by_replica])

    def logits(self, exams: Iterable[Planes]) -> list[list[np.ndarray]]:
        """Return the logits (samples, tasks), by replica and then by prepared exam."""
        by_replica: list[list[np.ndarray]] = [[] for _ in self.replicas]
        waiting = iter(exams)
        while chunk := list(itertools.islice(waiting, CHUNK)):
            for weights, logits in zip(self.replicas, by_replica, strict=True):
                if len(self.replicas) > 1:
                    self.network.load_state_dict(weights)
                logits.extend(sample_logits(self.network, chunk, self.device))
        return by_replica

    def _prepare(self, exam: Exam) -> Planes:
        return [prepare(exam.images[plane].load(), self.settings) for plane in self.cell.planes]

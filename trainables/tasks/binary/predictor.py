"""Predictions from a classifier's saved weights. Test scores and `kneetune predict` both come from here."""

import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from kneetune.data.exams import Exam
from kneetune.data.parallel import in_order
from kneetune.data.preprocess import prepare
from kneetune.trainables.device import Device
from kneetune.trainables.models.mrnet import MRNet
from kneetune.trainables.samples import Planes
from kneetune.trainables.settings import Cell, Settings
from kneetune.trainables.tasks.binary.task import exam_probabilities, infer
from kneetune.trainables.weights import load_members

CHUNK = 128  # exams held in memory while each member takes its turn


class Predictor:
    """Runs in float32, whatever the training did, so that its answers agree between machines."""

    def __init__(self, cell: Cell, settings: Settings, weights: Path, gpu: bool = True) -> None:
        self.cell, self.settings = cell, settings
        self.device = Device.find("float32", gpu)
        self.members = load_members(weights)
        self.model = self.device.place(MRNet(settings, len(cell.tasks), len(cell.planes)))
        self.model.load_state_dict(self.members[0])

    def __call__(self, exams: Sequence[Exam]) -> np.ndarray:
        """Probabilities (members, exams, tasks)."""
        return np.array([exam_probabilities(member) for member in self.logits(in_order(self._prepare, exams))])

    def logits(self, exams: Iterable[Planes]) -> list[list[np.ndarray]]:
        """By member and prepared exam: (samples, tasks)."""
        logits: list[list[np.ndarray]] = [[] for _ in self.members]
        waiting = iter(exams)
        while chunk := list(itertools.islice(waiting, CHUNK)):
            for weights, found in zip(self.members, logits, strict=True):
                if len(self.members) > 1:
                    self.model.load_state_dict(weights)
                found += infer(self.model, chunk, self.settings, self.device)
        return logits

    def _prepare(self, exam: Exam) -> Planes:
        return [prepare(exam.images[plane].load(), self.settings) for plane in self.cell.planes]

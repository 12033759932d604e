"""A trial's saved weights, and predictions from them. Test scores and `kneetune predict` both come from here."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file

from trainables.classification import Classification
from trainables.data.exams import Exam
from trainables.data.parallel import in_order
from trainables.data.preprocess import prepare
from trainables.device import Device
from trainables.loop import infer
from trainables.models.mrnet import MRNet
from trainables.settings import Cell, Settings

Weights = dict[str, torch.Tensor]
CHUNK = 128  # exams held in memory while each member takes its turn


def save_members(members: list[Weights], path: Path) -> None:
    tensors = {f"{i}.{name}": value.contiguous() for i, member in enumerate(members) for name, value in member.items()}
    save_file(tensors, path)


def load_members(path: Path) -> list[Weights]:
    members: dict[int, Weights] = defaultdict(dict)
    for key, value in load_file(path).items():
        number, _, name = key.partition(".")
        members[int(number)][name] = value
    return [members[number] for number in sorted(members)]


class Predictor:
    """Runs in float32, whatever the training did, so that its answers agree between machines."""

    def __init__(self, cell: Cell, settings: Settings, weights: Path, gpu: bool = True) -> None:
        self.cell, self.settings = cell, settings
        self.device = Device.find("float32", gpu)
        self.members = load_members(weights)
        self.model = self.device.place(MRNet(settings, len(cell.tasks)))
        self.model.load_state_dict(self.members[0])

    def __call__(self, exams: Sequence[Exam]) -> np.ndarray:
        """Probabilities (members, exams, tasks)."""
        chunks = (exams[start : start + CHUNK] for start in range(0, len(exams), CHUNK))
        logits = [self._logits(list(in_order(self._prepare, chunk))) for chunk in chunks]
        return Classification.outputs(np.concatenate(logits, axis=1))

    def _prepare(self, exam: Exam) -> np.ndarray:
        return np.concatenate([prepare(exam.images[plane].load(), self.settings) for plane in self.cell.planes])

    def _logits(self, exams: list[np.ndarray]) -> np.ndarray:
        logits = []
        for weights in self.members:
            if len(self.members) > 1:
                self.model.load_state_dict(weights)
            logits.append(infer(self.model, exams, self.device))
        return np.stack(logits)

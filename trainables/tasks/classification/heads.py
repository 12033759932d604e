"""How the tasks of a cell share their network's last layer, and the outputs that are recorded for each exam."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kneetune.data.targets import Target
from kneetune.trainables.probabilities import probabilities_of
from kneetune.trainables.tasks.classification.coding import Coding, coding_of


@dataclass(frozen=True)
class Head:
    """A head is one task's part of a network.

    A task that is cut from a grade may train as that grade. It then has a logit for each threshold, and records one.
    """

    task: str
    coding: Coding
    outputs: slice  # its place among the cell's outputs
    trained_as: Coding
    logits: slice  # its place in the network's last layer
    recorded: slice  # which of its logits become its outputs

    def labels(self, stored: np.ndarray) -> np.ndarray:
        """Return the labels of some exams. What is stored for a task that is cut from a grade is the grade."""
        cut = self.coding.target.positive_from
        return stored if cut is None else (stored >= cut).astype(stored.dtype)

    def loss_targets(self, stored: np.ndarray, training_rows: np.ndarray) -> np.ndarray:
        """Return (exams, 2, logits): what the loss asks of each logit, and its weight. A missing label weighs 0."""
        known = ~np.isnan(stored)
        labels = self.labels(stored) if self.trained_as is self.coding else stored
        training_labels = labels[training_rows][known[training_rows]]
        targets = np.zeros((len(stored), 2, self.trained_as.width))
        targets[known] = np.stack(self.trained_as.loss_targets(labels[known], training_labels), axis=1)
        return targets


class Heads:
    """The heads of a cell's network, in the order of its tasks. `targets` need not list plain binary tasks."""

    def __init__(self, tasks: Sequence[str], targets: Mapping[str, Target], whole_grade: bool = True) -> None:
        self.by_task: dict[str, Head] = {}
        self.output_names: list[str] = []
        self.width = 0  # of the network's last layer
        for task in tasks:
            self._add(task, targets.get(task, Target()), whole_grade)

    @property
    def exclusive(self) -> list[slice]:
        """The places of the logits that share a softmax."""
        return [head.logits for head in self.by_task.values() if head.trained_as.exclusive]

    def loss_targets(self, stored: np.ndarray, training_rows: np.ndarray) -> np.ndarray:
        """Turn labels (exams, tasks), NaN where missing, into the (exams, 2, width) that `weighted_loss` takes."""
        pairs = zip(self.by_task.values(), stored.T, strict=True)
        targets = np.concatenate([head.loss_targets(column, training_rows) for head, column in pairs], axis=-1)
        targets[:, 1] *= self.width / len(self.by_task)  # the loss is a mean over logits, and should be one over tasks
        return targets.astype(np.float32)

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """Turn logits (..., width) into probabilities (..., outputs)."""
        parts = [
            probabilities_of(logits[..., head.logits], head.trained_as.exclusive)[..., head.recorded]
            for head in self.by_task.values()
        ]
        return np.concatenate(parts, axis=-1)

    def exam_probabilities(self, logits: Sequence[np.ndarray]) -> np.ndarray:
        """Turn each exam's logits (samples, width) into probabilities (exams, outputs): the mean over its samples."""
        counts = np.array([len(samples) for samples in logits])
        totals = np.add.reduceat(self.probabilities(np.concatenate(logits)), counts.cumsum() - counts)
        return totals / counts[:, None]

    def _add(self, task: str, target: Target, whole_grade: bool) -> None:
        coding = coding_of(target)
        trained_as, recorded = coding, slice(None)
        if whole_grade and target.positive_from is not None:
            trained_as = coding_of(Target(kind="graded", grades=target.grades))
            negative_grades = sum(grade < target.positive_from for grade in target.grades)
            recorded = slice(negative_grades - 1, negative_grades)
        outputs = slice(len(self.output_names), len(self.output_names) + coding.width)
        logits = slice(self.width, self.width + trained_as.width)
        self.by_task[task] = Head(task, coding, outputs, trained_as, logits, recorded)
        self.output_names += coding.output_names(task)
        self.width = logits.stop

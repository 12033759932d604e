"""A new kind of task needs nothing from `trainables` but a `Training` of its own."""

from types import SimpleNamespace

import numpy as np
import torch
from scipy.special import softmax
from torch.nn.functional import cross_entropy

from kneetune.data.splits import TEST
from kneetune.data.views import Views, load_targets
from kneetune.kinds import KINDS
from kneetune.trainables.batches import ExamTargets, TrainingSet
from kneetune.trainables.cell import Cell
from kneetune.trainables.device import Device
from kneetune.trainables.forward import sample_logits
from kneetune.trainables.models.mrnet import MRNet
from kneetune.trainables.probe import Workload, footprint, pace
from kneetune.trainables.tasks.task import Evaluation
from kneetune.trainables.trial import Trial
from tests.support import ONE_TRIAL, specs_for


class GradedTask:
    """An exam's grade is the number of its lesions."""

    width = 3
    outputs = ("grade_0", "grade_1", "grade_2")

    def __init__(self, spec):
        self.settings, self.views = spec.settings, Views(spec.views)
        labels, self.fold = load_targets(spec.targets)
        self.grades = np.nansum(labels, axis=1).astype(np.int64)
        self.usable = self.fold != TEST

    def training_set(self, rows):
        return TrainingSet(self.views, rows, self.settings, ExamTargets(self.grades))

    def evaluate(self, network, fold, epoch, device):
        rows = np.flatnonzero(self.fold == fold)
        logits = np.concatenate(sample_logits(network, [self.views[row] for row in rows], device))
        loss = cross_entropy(torch.from_numpy(logits), torch.from_numpy(self.grades[rows]))
        return Evaluation(softmax(logits, axis=1), float(loss))

    def score(self, rows, values):
        return float(np.mean(values.argmax(axis=1) == self.grades[rows]))


class GradedTraining:
    network = MRNet
    task = GradedTask

    def loss(self, settings, outputs, targets):
        return cross_entropy(outputs, targets)

    def made_up_targets(self, settings, width, samples):
        return np.zeros(samples, np.int64)


def test_a_graded_kind_is_probed_and_trained_on_the_classifier(phantoms, monkeypatch):
    (spec,) = specs_for(phantoms, *ONE_TRIAL, "tasks=[acl+meniscus]", "objective=accuracy", "trial.augment_p=0")
    monkeypatch.setitem(KINDS, "counted", SimpleNamespace(training=GradedTraining(), losses=()))

    work = Workload.of(spec.settings, outputs=3, planes=1, images=(4, 4, 4), kind="counted")
    assert footprint(work).weights > 0
    assert pace(work, gpu=False).train > 0

    cell = Cell(tasks=("grade",), planes=spec.cell.planes, kind="counted")
    trial = Trial(spec.model_copy(update={"cell": cell}), Device.find("float32", gpu=False))
    first, _, last = (trial.step() for _ in range(3))
    assert last.figures.train_loss < first.figures.train_loss
    np.testing.assert_allclose(last.outputs.sum(axis=2), np.ones((1, len(last.rows))), rtol=1e-5)

"""Run folders from made-up predictions, written by the real dispatcher. No network is trained."""

import math
import time

import numpy as np
import pandas as pd
from scipy.special import expit

from kneetune.data.splits import TEST, Splits
from kneetune.data.survey import Geometry
from kneetune.runs.description import Data, Description, Procedure
from kneetune.runs.folder import LABEL, RunFolder
from kneetune.runs.held_out import labelled, write_held_out
from kneetune.runs.mirroring import gather_weights, prepare_trials
from kneetune.runs.record import Record
from kneetune.search.config.schema import Fractions, Paper
from kneetune.search.scheduling.course import Course
from kneetune.search.scheduling.dispatcher import Dispatcher
from kneetune.search.scheduling.ladder import Ladder
from kneetune.trainables.cell import Cell
from kneetune.trainables.results import STATE, WEIGHTS, Epoch, EpochResult, long_rows
from kneetune.trainables.settings import Settings
from kneetune.trainables.spec import TrialSpec, trial_key
from kneetune.trainables.tasks.binary.metrics import WeightedExams

DAMAGES = {
    "truncated": lambda file: file.write_bytes(file.read_bytes()[: file.stat().st_size // 2]),
    "zeroed": lambda file: file.write_bytes(bytes(file.stat().st_size)),
    "deleted": lambda file: file.unlink(),
}


class MadeUpRun:
    """`outputs(spec, epoch)` gives a probability for every exam. The first half are tuning, the rest test."""

    def __init__(
        self, path, labels, planes, varied, values, outputs, epochs=1, rungs=(), objective="auc", vary=None, **fixed
    ):
        count = len(next(iter(labels.values())))
        self.fold = np.where(np.arange(count) < count // 2, 0, TEST)
        self.labels = labels
        self.outputs = outputs
        self.objective = objective
        self.ids = np.array([f"exam{i:05d}" for i in range(count)])
        columns = {"patient": "", "group": np.arange(count), "split": Splits(self.fold, self.fold).names}
        columns |= {"fold": self.fold} | {LABEL + task: column for task, column in labels.items()}
        self.folder = RunFolder(path)
        exams = pd.DataFrame(columns, index=pd.Index(self.ids, name="id"))
        self.folder.begin(_description(planes, varied, objective, vary or {}), exams)
        cells = [Cell(tasks=(task,), planes=(plane,), family="classification") for task in labels for plane in planes]
        recipes = [settings_of(epochs=epochs, **{varied: value}, **fixed) for value in values]
        shared = {"seed": 0, "repeats": 1, "objective": objective, "views": (), "targets": "", "weights": None}
        self.specs = [TrialSpec(key=trial_key(c, s), cell=c, settings=s, **shared) for c in cells for s in recipes]
        self.trials = [
            Record(key=s.key, cell=s.cell, settings=s.settings, objective=objective, default=s.settings == recipes[0])
            for s in self.specs
        ]
        self.ladders = dict.fromkeys(cells, Ladder(tuple(rungs), 3))
        self.proposers = {}
        self.score_error = 0

    def spec_of(self, record):
        return self.specs[0].model_copy(update={"key": record.key, "cell": record.cell, "settings": record.settings})

    def dispatcher(self, budget=None, **options):
        """Start as the driver does."""
        prepare_trials(self.folder)
        deadline = time.monotonic() + (budget or math.inf)
        course = Course(self.trials, self.ladders, self.spec_of, self.proposers, deadline, **options)
        return Dispatcher(self.folder, course)

    def run_leg(self, dispatcher, leg):
        list(self.epochs_of(dispatcher, leg))

    def epochs_of(self, dispatcher, leg):
        """Train a leg as a worker does. Yield after each epoch whether it goes on."""
        spec = leg.spec
        epoch = len(dispatcher.records[spec.key].epochs)
        if epoch:
            with leg.checkpoint.opened() as checkpoint:
                assert (checkpoint / STATE).read_text() == str(epoch)
        while True:
            epoch += 1
            result = self.result(spec, epoch)
            if not dispatcher.report(spec.key, result):
                break
            yield True

        def save(checkpoint):
            (checkpoint / WEIGHTS).write_text(f"{spec.key} {epoch}")
            if epoch < spec.settings.epochs:
                (checkpoint / STATE).write_text(str(epoch))

        dispatcher.commit(spec.key, None if result.figures.diverged else leg.destination.write(epoch, save))
        dispatcher.end_leg(spec.key)
        yield False

    def result(self, spec, epoch):
        rows = np.flatnonzero(self.fold == 0)
        values = self.outputs(spec, epoch)[rows]
        score = float(WeightedExams(self.labels[spec.cell.task][rows]).score(self.objective, values)[0])
        score = score if np.isfinite(values).all() else math.nan
        figures = Epoch(epoch=epoch, train_loss=1.0, tuning_loss=1.0, score=score, lr=1.0, seconds=1.0)
        figures = figures.model_copy(update={"score_error": self.score_error})
        return EpochResult(figures, rows, spec.cell.tasks, values[None, :, None], False, 1, "cpu")

    def play(self, slots=1, seed=0, legs=math.inf, budget=None, **options):
        """Run legs `slots` at a time, ending in random order, until all are done or `legs` have ended."""
        dispatcher = self.dispatcher(budget, **options)
        random = np.random.default_rng(seed)
        running = []
        while legs > 0 and not dispatcher.finished:
            while len(running) < slots and (leg := dispatcher.start_leg()):
                running.append(leg)
            self.run_leg(dispatcher, running.pop(random.integers(len(running))))
            legs -= 1
        dispatcher.ledger.flush()
        return dispatcher

    def finish(self):
        """Train to the end, and save the kept weights' test outputs. Return the run's path."""
        records = self.play().records
        rows = np.flatnonzero(self.fold == TEST)
        gather_weights(self.folder)
        tables = []
        for record in records.values():
            if record.weights_id:
                values = self.outputs(self.spec_of(record), record.best().epoch)[None, rows, None]
                tables.append(labelled(self.folder, [record], long_rows(rows, 0, record.cell.tasks, values)))
        write_held_out(self.folder, "test", tables)
        return self.folder.path


def _description(planes, varied, objective, vary):
    geometry = Geometry(slices=[1, 1], size=[32, 32], pixel_mm=None, slice_mm=None, orientations=None)
    procedure = Procedure(
        objective=objective, protocol="holdout", paper=Paper(), positive_from={}, split=Fractions(),
        folds=1, repeats=1, seed=0,
    )  # fmt: skip
    data = Data(
        fingerprint="0", planes=dict.fromkeys(planes, "0"), geometry=dict.fromkeys(planes, geometry), split_by="exam"
    )
    return Description(
        demo=False, space="made-up", varied=[varied], procedure=procedure, data=data,
        identity={}, config={"vary": vary}, versions={},
    )  # fmt: skip


def small_run(path, values=None, **fixed):
    """A few trials of three epochs in one cell. With a `frozen_share`, they differ only after their first stage."""
    labels = np.arange(40) % 2.0

    def outputs(spec, epoch):
        return expit(labels + noise(spec, epoch, len(labels)))

    if fixed.get("frozen_share"):
        varied, values, rungs = "depth", ["B1-B5", "B2-B5", "B3-B5", "B4-B5", "B5"], [2]
    else:
        varied, values, rungs = "augment_p", values or [0.5, 0, 0.1, 0.2, 0.3, 1], [1]
    return MadeUpRun(path, {"acl": labels}, ["axial"], varied, values, outputs, 3, rungs, **fixed)


def settings_of(**values):
    """Settings with every default validated, as a plan's are, so that a record gives them back under the same key."""
    return Settings(**Settings().model_dump() | values)


def noise(spec, epoch, count):
    return np.random.default_rng(spec.seed_for(epoch)).normal(size=count)

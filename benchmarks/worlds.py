"""Simulated trials whose true scores are known, and the real ladder to run them through."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.interpolate import PchipInterpolator

from kneetune.kinds import direction
from kneetune.runs.record import Record
from kneetune.search.scheduling.ladder import Ladder
from kneetune.search.selection.claims.evidence import Evidence
from kneetune.search.selection.claims.recommendation import Judge
from kneetune.trainables.cell import Cell
from kneetune.trainables.results import Epoch
from kneetune.trainables.settings import Settings

CELL = Cell(tasks=("a",), planes=("a",), family="classification")
LENGTHS = (3, 9, 20)  # the epochs that a world has scores for
GRID = [step / 20 for step in range(21)]
LASTING = 0.7  # the correlation of a trial's noise from one length to the next
PATIENTS_SHARE = 0.5  # of a trial's noise, in variance, that comes from which patients it errs on


def climb(whole, ladder):
    """Return trials that were trained to their end as this ladder would have left them."""
    epochs = whole[0].settings.epochs
    whole = ladder.starting_order(sorted(whole, key=lambda record: not record.default)) if ladder.scouting else whole
    records = [record.model_copy(update={"status": "paused", "epochs": []}) for record in whole]
    while verdicts := ladder.verdicts(records):
        for record, full in zip(records, whole, strict=True):
            if verdicts.get(record.key) == "go":
                later = range(len(record.epochs) + 1, epochs)
                end = next((epoch for epoch in later if ladder.holds(record, epoch)), epochs)
                record.epochs = full.epochs[:end]
                record.status = "finished" if end == epochs else "paused"
            elif verdicts.get(record.key) == "stop":
                record.status = "stopped"
    return records


def finished_trial(key, scores, objective="auc", cell=CELL, replica_scores=(), default=False, **settings):
    """Return the record of a trial with these scores by epoch."""
    unused = dict.fromkeys(["train_loss", "tuning_loss", "lr", "seconds"], 1.0)
    epochs = [
        Epoch(epoch=epoch, score=float(score), replica_scores=list(map(float, replica_scores)), **unused)
        for epoch, score in enumerate(scores, 1)
    ]
    recipe = Settings(epochs=len(epochs), **settings)
    return Record(
        key=key, cell=cell, settings=recipe, objective=objective, default=default, status="finished", epochs=epochs
    )


@dataclass(frozen=True)
class World:
    """One ordered setting's true effect. Each row holds values at even steps from its first value to its last."""

    rows: Sequence[Sequence[float]]  # the mean of the best score so far, at each of LENGTHS
    noise: Sequence[float]  # its deviation over seeds
    default: float
    setting: str = "augment_p"
    values: Sequence[float] = field(default_factory=lambda: GRID)
    held_out: Sequence[float] | None = None  # the true score, where it is not the last row
    early_noise: Sequence[float] = (1, 1, 1)  # the factor on that deviation at each of LENGTHS
    failures: float = 0  # the share of trainings that fail, and lose a third
    sample: float = 0  # the deviation of what one sample of tuning patients adds to the curve, under every seed
    objective: str = "auc"

    def along(self, row):
        return PchipInterpolator(np.linspace(0, 1, len(row)), row)(self._places)

    @cached_property
    def truth(self):
        """Each value's tuning score in full, on average over seeds and over samples of patients."""
        random = np.random.default_rng(0)
        return np.mean([self._best_so_far(random)[-1] for _ in range(4000)], axis=0)

    def loss(self, value):
        """Return how much true score a value loses to the best one."""
        merits = direction(self.objective) * (self.along(self.held_out) if self.held_out else self.truth)
        return merits.max() - merits[list(self.values).index(value)]

    def trials(self, seed):
        """Return a trial of each value, trained to its end."""
        random = np.random.default_rng([1, seed])
        patients = random.multivariate_normal(np.zeros(len(self.values)), self._sample_covariance, method="eigh")
        by_epoch = np.repeat(self._best_so_far(random) + patients, np.diff([0, *LENGTHS]), axis=0)
        return [
            finished_trial(
                f"{random.integers(10**9)}",
                scores,
                self.objective,
                default=value == self.default,
                **{self.setting: value},
            )
            for value, scores in zip(self.values, by_epoch.T, strict=True)
        ]

    def search(self, seed, covering=True, scouting=True):
        trials, ladder = self.trials(seed), Ladder(LENGTHS[:-1], 3, covering=covering)
        return climb(trials, ladder.with_scouts(trials) if scouting else ladder)

    def recommendation(self, records):
        return Judge(Evidence(records, [], [self.setting]), self._patient_variance).recommendation()

    def _patient_variance(self, *pair):
        """Return what a bootstrap of the patients finds: the sample's own part, and a part of each trial's noise."""
        one, other = (list(self.values).index(getattr(record.settings, self.setting)) for record in pair)
        covariance = self._sample_covariance
        lasting = covariance[one, one] + covariance[other, other] - 2 * covariance[one, other]
        return lasting + PATIENTS_SHARE * (self._deviations[one] ** 2 + self._deviations[other] ** 2)

    def _best_so_far(self, random):
        """Return one training of each value, as (lengths, values)."""
        errors = random.normal(size=self._means.shape)
        for length in range(1, len(LENGTHS)):
            errors[length] = LASTING * errors[length - 1] + np.sqrt(1 - LASTING**2) * errors[length]
        failed = random.random(len(self.values)) < self.failures
        scores = (self._means + errors * np.outer(self.early_noise, self._deviations)) * np.where(failed, 2 / 3, 1)
        sign = direction(self.objective)
        return sign * np.maximum.accumulate(sign * scores)

    @cached_property
    def _places(self):
        return np.linspace(0, 1, len(self.values))

    @cached_property
    def _means(self):
        return np.array([self.along(row) for row in self.rows])

    @cached_property
    def _deviations(self):
        return self.along(self.noise)

    @cached_property
    def _sample_covariance(self):
        return self.sample**2 * np.exp(-2 * (self._places[:, None] - self._places) ** 2)

"""Does the corrected AUC tell the truth? Simulated searches, whose ensemble has a known population AUC.

A model's logit is its separation times the label, plus Gaussian noise that is partly shared within an exam, a
plane and a trial. The ensemble is linear in these, so its population AUC has a closed form.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import expit
from scipy.stats import norm
from threadpoolctl import threadpool_limits

from kneetune.data.targets import Target
from kneetune.kinds.classification.bootstrap import Bootstrap
from kneetune.kinds.classification.correction import Judge, corrected_scores, rank
from kneetune.search.scheduling.ladder import Ladder
from kneetune.search.selection import regression
from kneetune.trainables.tasks.binary.metrics import WeightedExams
from kneetune.trainables.tasks.classification.coding import coding_of

BINARY = coding_of(Target())
EXAMS, CONFIGS, PLANES, EPOCHS = 120, 21, 3, 6
RESAMPLES = 200
EXAM, PLANE, TRIAL, EPOCH = 0.2, 0.2, 0.4, 0.2  # shares of the noise's variance


@dataclass(frozen=True)
class Scenario:
    signal: float  # the separation of an average, fully trained model, in standard deviations
    prevalence: float
    asha: bool

    def __str__(self):
        return f"{'signal' if self.signal else 'no signal'}, {self.prevalence:.0%} positive{', ASHA' * self.asha}"


SCENARIOS = [
    Scenario(signal, prevalence, asha) for prevalence, asha in ((0.5, False), (0.18, True)) for signal in (0, 1)
]


def search(scenario, seed):
    """One search. Returns each estimate's error, and whether the test and corrected intervals cover the truth."""
    random = np.random.default_rng(seed)
    labels = (np.arange(EXAMS) < round(scenario.prevalence * EXAMS)).astype(float)
    learning = 1 - 0.5 ** np.arange(1, EPOCHS + 1)
    separation = scenario.signal * random.normal(1, 0.1, (PLANES, CONFIGS, 1)) * learning
    shapes = [(1, 1, 1), (PLANES, 1, 1), (PLANES, CONFIGS, 1), (PLANES, CONFIGS, EPOCHS)]
    shares = (EXAM, PLANE, TRIAL, EPOCH)
    noise = sum(random.normal(0, share**0.5, (*shape, EXAMS)) for shape, share in zip(shapes, shares, strict=True))
    outputs = expit(separation[..., None] * labels + noise)  # (planes, configs, epochs, exams)

    tuning = Bootstrap.of(BINARY, labels, np.arange(EXAMS), RESAMPLES)
    winners, separations, leaders = [], [], []
    for plane in range(PLANES):
        columns = outputs[plane].reshape(-1, EXAMS).T
        aucs = WeightedExams(labels, np.ones(columns.shape)).score("auc", columns).reshape(CONFIGS, EPOCHS)
        lengths = _epochs_run(aucs) if scenario.asha else np.full(CONFIGS, EPOCHS)
        best = np.unravel_index(np.where(np.arange(EPOCHS) < lengths[:, None], aucs, 0).argmax(), aucs.shape)
        winners.append(outputs[plane][best])
        separations.append(separation[plane][best])
        curves = [curve[:length, :, None] for curve, length in zip(outputs[plane], lengths, strict=True)]
        leaders.append(_leader(curves, tuning, "auc"))

    inputs = np.stack(winners, axis=1)[:, None, None]
    ensemble = regression.fit(inputs, tuning.truth, tuning.whole.weights)
    weights = ensemble.weights[0]
    gap = weights @ separations / np.sqrt(EXAM * weights.sum() ** 2 + (1 - EXAM) * (weights**2).sum())
    truth = norm.cdf(gap / np.sqrt(2))

    naive = tuning.whole.score("auc", ensemble(inputs))[0]
    corrected = corrected_scores(leaders, tuning, "auc")
    regression_only = np.nanmean(
        tuning.left_out.score("auc", regression.fit(inputs, tuning.truth, tuning.counts)(inputs))
    )
    test = Bootstrap.of(BINARY, labels, np.arange(EXAMS))
    fresh = expit(gap * labels + random.normal(size=EXAMS))
    low, high = test.interval("auc", test.whole.score("auc", fresh)[0], test.drawn.score("auc", fresh))
    covered = corrected.intervals["auc"][0] <= truth <= corrected.intervals["auc"][1]
    return naive - truth, corrected.auc - truth, regression_only - truth, low <= truth <= high, covered


def _leader(curves, tuning, objective):
    """Each resample's winner among one plane's trials."""
    everyone, all_outputs = np.ones(EXAMS, dtype=bool), slice(None)
    return rank(curves, [Judge(everyone, all_outputs, tuning)], objective).narrowed(1, everyone, all_outputs)


def _epochs_run(aucs):
    """Successive halving on each trial's best score so far. Config 0 is the default, and is never stopped."""
    ladder = Ladder.build(1, 3, EPOCHS)
    lengths = np.full(CONFIGS, EPOCHS)
    for level, rung in enumerate(ladder.rungs):
        arrived = np.flatnonzero(lengths >= rung)
        losers = arrived[np.argsort(-aucs[arrived, :rung].max(axis=1))][ladder.places(level, CONFIGS) :]
        lengths[losers[losers != 0]] = rung
    return lengths


def main(draws=1000):
    def acceptable(error, naive):
        return abs(error) <= min(0.025, abs(naive) / 2)

    print(f"{draws} searches a row; mean AUC error, and coverage of 95% intervals")
    print(f"{'':32}{'naive':>8}{'corrected':>11}{'regression only':>17}{'test cover':>12}{'corrected cover':>17}")
    passed = True
    with ProcessPoolExecutor(initializer=threadpool_limits, initargs=(1,)) as pool:
        for scenario in SCENARIOS:
            results = list(pool.map(partial(search, scenario), range(draws), chunksize=10))
            naive, corrected, control, test, covered = np.mean(results, axis=0)
            good = acceptable(corrected, naive) and not acceptable(control, naive) and 0.90 <= test <= 0.98
            passed &= good
            figures = f"{naive:+8.3f}{corrected:+11.3f}{control:+17.3f}{test:12.1%}{covered:17.1%}"
            print(f"{scenario!s:32}{figures}  {'ok' if good else 'FAILED'}", flush=True)
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))

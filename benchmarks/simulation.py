"""Do the corrected AUC and kappa tell the truth? Simulated searches, whose ensemble's population score is known.

A model's logit is its separation times the label, plus Gaussian noise that is partly shared within an exam, a
plane and a trial. The ensemble is linear in these, so its population AUC has a closed form. Its population kappa is
measured on many fresh exams.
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
from kneetune.trainables.tasks.classification.coding import coding_of

BINARY = coding_of(Target())
GRADED = coding_of(Target(kind="graded", grades=(0, 1, 2, 3, 4)))
EXAMS, CONFIGS, PLANES, EPOCHS = 120, 21, 3, 6
RESAMPLES = 200
POPULATION = 20_000
EXAM, PLANE, TRIAL, EPOCH = 0.2, 0.2, 0.4, 0.2  # shares of the noise's variance


@dataclass(frozen=True)
class Scenario:
    signal: float  # the separation of an average, fully trained model, in standard deviations
    prevalence: float
    asha: bool

    def __str__(self):
        return (
            f"{'signal' if self.signal else 'no signal'}, {self.prevalence:.0%} positive{', ASHA' if self.asha else ''}"
        )


SCENARIOS = [
    Scenario(signal, prevalence, asha) for prevalence, asha in ((0.5, False), (0.18, True)) for signal in (0, 1)
]


@dataclass(frozen=True)
class GradedScenario:
    signal: float  # the separation of neighbouring grades
    shares: tuple[float, ...]  # of each grade
    asha: bool

    def __str__(self):
        spread = "even" if len(set(self.shares)) == 1 else "skewed"
        return f"signal {self.signal:g}, {spread} grades{', ASHA' if self.asha else ''}"


GRADED_SCENARIOS = [
    GradedScenario(signal, shares, asha)
    for shares, asha in (((0.2,) * 5, False), ((0.4, 0.18, 0.26, 0.13, 0.03), True))
    for signal in (0, 0.3, 0.7)
]


def search(scenario, seed):
    """One search. Returns each estimate's error, and whether the test and corrected intervals cover the truth."""
    random = np.random.default_rng(seed)
    labels = (np.arange(EXAMS) < round(scenario.prevalence * EXAMS)).astype(float)
    separation, noise = _models(scenario.signal, random)
    outputs = expit(separation[..., None] * labels + noise)[..., None]
    tuning = Bootstrap.of(BINARY, labels, np.arange(EXAMS), RESAMPLES)
    winners, separations, leaders = _choose(outputs, separation, tuning, "auc", scenario.asha)

    inputs = np.stack(winners, axis=-1)[:, None]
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


def graded_search(scenario, seed):
    """One search for grades. Returns the naive and the corrected kappa's error, and whether each interval covers."""
    random = np.random.default_rng(seed)
    grades, fresh_grades = (random.choice(5, count, p=scenario.shares).astype(float) for count in (EXAMS, POPULATION))
    separation, noise = _models(scenario.signal, random)
    outputs = _by_threshold(separation[..., None] * grades + noise)
    tuning = Bootstrap.of(GRADED, grades, np.arange(EXAMS), RESAMPLES)
    winners, separations, leaders = _choose(outputs, separation, tuning, "qwk", scenario.asha)

    inputs = np.stack(winners, axis=-1)[:, None]
    ensemble = regression.fit(inputs, tuning.truth, tuning.whole.weights)
    cuts = tuning.whole.threshold(ensemble(inputs))[0]
    fresh_noise = random.normal(0, EXAM**0.5, (POPULATION, 1)) + random.normal(
        0, (1 - EXAM) ** 0.5, (POPULATION, PLANES)
    )
    fresh = ensemble(_by_threshold(np.outer(fresh_grades, separations) + fresh_noise).swapaxes(1, 2)[:, None])
    truth = GRADED.weighted(fresh_grades).score("qwk", fresh, cuts)[0]

    naive = tuning.whole.score("qwk", ensemble(inputs))[0]
    corrected = corrected_scores(leaders, tuning, "qwk")
    test = Bootstrap.of(GRADED, fresh_grades[:EXAMS], np.arange(EXAMS))
    estimate, draws = (exams.score("qwk", fresh[:EXAMS], cuts) for exams in (test.whole, test.drawn))
    covered = [
        low <= truth <= high for low, high in (test.interval("qwk", estimate[0], draws), corrected.intervals["qwk"])
    ]
    return naive - truth, corrected.qwk - truth, *covered


def _by_threshold(scores):
    """The probabilities that a network with these scores gives for reaching each grade."""
    return expit(scores[..., None] - np.arange(4))


def _models(signal, random):
    """Each model's separation (planes, configs, epochs), and its noise on each exam."""
    learning = 1 - 0.5 ** np.arange(1, EPOCHS + 1)
    separation = signal * random.normal(1, 0.1, (PLANES, CONFIGS, 1)) * learning
    shapes = [(1, 1, 1), (PLANES, 1, 1), (PLANES, CONFIGS, 1), (PLANES, CONFIGS, EPOCHS)]
    shares = (EXAM, PLANE, TRIAL, EPOCH)
    noise = sum(random.normal(0, share**0.5, (*shape, EXAMS)) for shape, share in zip(shapes, shares, strict=True))
    return separation, noise


def _choose(outputs, separation, tuning, objective, asha):
    """Choose among outputs (planes, configs, epochs, exams, outputs).

    Returns each plane's winning outputs, their separation, and the winner of each resample.
    """
    everyone, all_outputs = np.ones(EXAMS, dtype=bool), slice(None)
    each_model = tuning.coding.weighted(tuning.labels, np.ones((EXAMS, CONFIGS * EPOCHS)))
    winners, separations, leaders = [], [], []
    for plane in range(PLANES):
        by_exam = outputs[plane].reshape(CONFIGS * EPOCHS, EXAMS, -1).swapaxes(0, 1)
        scores = each_model.score(objective, by_exam).reshape(CONFIGS, EPOCHS)
        lengths = _epochs_run(scores) if asha else np.full(CONFIGS, EPOCHS)
        best = np.unravel_index(np.where(np.arange(EPOCHS) < lengths[:, None], scores, -1).argmax(), scores.shape)
        winners.append(outputs[plane][best])
        separations.append(separation[plane][best])
        curves = [curve[:length] for curve, length in zip(outputs[plane], lengths, strict=True)]
        ranking = rank(curves, [Judge(everyone, all_outputs, tuning)], objective)
        leaders.append(ranking.narrowed(1, everyone, all_outputs))
    return winners, separations, leaders


def _epochs_run(scores):
    """Successive halving on each trial's best score so far. Config 0 is the default, and is never stopped."""
    ladder = Ladder.build(1, 3, EPOCHS)
    lengths = np.full(CONFIGS, EPOCHS)
    for level, rung in enumerate(ladder.rungs):
        arrived = np.flatnonzero(lengths >= rung)
        losers = arrived[np.argsort(-scores[arrived, :rung].max(axis=1))][ladder.places(level, CONFIGS) :]
        lengths[losers[losers != 0]] = rung
    return lengths


def check_auc(pool, draws):
    def acceptable(error, naive):
        return abs(error) <= min(0.025, abs(naive) / 2)

    print(f"{draws} searches a row; mean AUC error, and coverage of 95% intervals")
    print(f"{'':32}{'naive':>8}{'corrected':>11}{'regression only':>17}{'test cover':>12}{'corrected cover':>17}")
    for scenario in SCENARIOS:
        results = list(pool.map(partial(search, scenario), range(draws), chunksize=10))
        naive, corrected, control, test, covered = np.mean(results, axis=0)
        good = acceptable(corrected, naive) and not acceptable(control, naive) and 0.90 <= test <= 0.98
        figures = f"{naive:+8.3f}{corrected:+11.3f}{control:+17.3f}{test:12.1%}{covered:17.1%}"
        print(f"{scenario!s:32}{figures}  {'ok' if good else 'FAILED'}", flush=True)
        yield good


def check_kappa(pool, draws):
    print(f"{draws} searches a row; mean error of the weighted kappa, and coverage of 95% intervals")
    print(f"{'':32}{'naive':>8}{'corrected':>11}{'test cover':>12}{'corrected cover':>17}")
    for scenario in GRADED_SCENARIOS:
        results = list(pool.map(partial(graded_search, scenario), range(draws), chunksize=10))
        naive, corrected, test, covered = np.mean(results, axis=0)
        good = abs(corrected) <= min(0.03, abs(naive) / 2) and 0.90 <= test <= 0.98
        figures = f"{naive:+8.3f}{corrected:+11.3f}{test:12.1%}{covered:17.1%}"
        print(f"{scenario!s:32}{figures}  {'ok' if good else 'FAILED'}", flush=True)
        yield good


def main(metric="auc", draws=1000):
    check = {"auc": check_auc, "kappa": check_kappa}[metric]
    with ProcessPoolExecutor(initializer=threadpool_limits, initargs=(1,)) as pool:
        return int(not all(list(check(pool, int(draws)))))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

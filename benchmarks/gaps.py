"""Is the ensemble still calibrated on exams that lack planes? Simulated networks, for every kind of label.

Each plane's logits are its separation times the truth, plus Gaussian noise of which the planes share a part. The
regression is fitted on tuning exams, with or without gaps, and scored on fresh exams with gaps. The calibration slope
is that of the truth on the predicted logits: 1 is right, and less is too sure. The expected calibration error (ECE) is
averaged over the outputs.
"""

import sys

import numpy as np

from kneetune.data.targets import Target
from kneetune.search.selection import regression
from kneetune.trainables.probabilities import probabilities_of
from kneetune.trainables.tasks.binary.metrics import WeightedExams
from kneetune.trainables.tasks.classification.coding import coding_of

TUNING, FRESH = 300, 30_000
SHARED_NOISE = 0.4
MOST_ECE = 0.05
TARGETS = {
    "binary": (Target(), [0.8, 0.2]),
    "graded": (Target(kind="graded", grades=(0, 1, 2, 3)), [0.4, 0.3, 0.2, 0.1]),
    "classes": (Target(kind="classes", classes=("a", "b", "c")), [0.7, 0.2, 0.1]),
}
PLANES = {"3 alike": [1.5] * 3, "3 unlike": [2.2, 1.2, 0.3], "6 unlike": [2, 1.7, 1.4, 1.1, 0.8, 0]}


def exams(kind, separations, count, missing, random):
    """Return the truth, and probabilities (exams, 1, outputs, planes) with a share of the series missing."""
    target, shares = TARGETS[kind]
    coding = coding_of(target)
    labels = random.choice(len(shares), count, p=shares).astype(float)
    truth = coding.truth(labels)
    signal = truth if coding.exclusive else labels[:, None]  # a grade's thresholds all read one score
    shared, own = random.normal(size=(*signal.shape, 1)), random.normal(size=(*signal.shape, len(separations)))
    logits = signal[..., None] * separations + SHARED_NOISE**0.5 * shared + (1 - SHARED_NOISE) ** 0.5 * own
    logits = logits - np.arange(coding.width)[:, None]
    inputs = probabilities_of(logits.swapaxes(1, 2), coding.exclusive).swapaxes(1, 2)
    lacks = random.random((count, len(separations))) < missing
    inputs[np.broadcast_to(lacks[:, None], inputs.shape)] = np.nan
    kept = ~lacks.all(axis=1)
    return truth[kept], inputs[kept][:, None]


def calibration(kind, separations, missing_in_tuning, seed):
    """Return the slope and the ECE on fresh exams with one plane, with some, and with all."""
    random = np.random.default_rng(seed)
    scale = regression.scale_of(coding_of(TARGETS[kind][0]).exclusive)
    truth, inputs = exams(kind, separations, TUNING, missing_in_tuning, random)
    ensemble = regression.fit(inputs, truth, np.ones((len(truth), 1)), scale)

    truth, inputs = exams(kind, separations, FRESH, 0.5, random)
    joined = ensemble(inputs)[..., None]
    planes = (~np.isnan(inputs[:, 0, 0])).sum(axis=1)
    found = []
    for rows in (planes == 1, (planes > 1) & (planes < len(separations)), planes == len(separations)):
        many_times = np.full((rows.sum(), 1), 100)  # so that the penalty does not shrink the slope
        slope = regression.fit(joined[rows], truth[rows], many_times, scale).weights[0, 0]
        outputs = zip(truth[rows].T, joined[rows, 0, :, 0].T, strict=True)
        found.append([slope, np.mean([WeightedExams(labels).score("ece", predicted) for labels, predicted in outputs])])
    return found


def main(repeats=30):
    print(f"Median calibration slope and ECE, over {repeats} tuning splits of {TUNING} exams")
    print(f"{'':40}{'one plane':>14}{'some':>14}{'all':>14}")
    passed = True
    for kind in TARGETS:
        for name, separations in PLANES.items():
            for missing in (1 / 3, 0):
                found = np.median([calibration(kind, separations, missing, seed) for seed in range(repeats)], axis=0)
                good = bool((found[:, 1] <= MOST_ECE).all())
                passed &= good
                title = f"{kind}, {name}, tuned {'with' if missing else 'without'} gaps"
                figures = "".join(f"{slope:8.2f}{ece:6.3f}" for slope, ece in found)
                print(f"{title:40}{figures}  {'ok' if good else 'FAILED'}", flush=True)
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))

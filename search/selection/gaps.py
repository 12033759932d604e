"""Standing in for the planes that an exam lacks, so that one regression serves every exam.

Among exams of one label, the planes' outputs rise and fall together. So a missing plane's output is expected from the
others', and the regression takes that in its place. If the outputs were Gaussian, the result would be exactly the
probability given the planes that are there: less sure from fewer planes, and as well calibrated.

Inputs are (draws or 1, exams, outputs, planes), on the regression's scale, and NaN where an exam lacks a plane.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

PRIOR_EXAMS = 10  # two planes' correlation leans towards that of all pairs, by as much as so many exams
LEAST_EIGENVALUE = 0.02  # pairs are measured on different exams, so their correlations need not fit together
TINY = 1e-9
NEAR_GRADES = 2  # on each side of a threshold, so many grades are told apart; farther ones count as the last of those


@dataclass(frozen=True)
class Gaps:
    """What is known of the planes' outputs, in each draw."""

    centres: np.ndarray  # (draws, outputs, planes): the value that speaks neither for an output nor against it
    spreads: np.ndarray  # (draws, outputs, planes): the standard deviation among exams of one label
    correlations: np.ndarray  # (draws, planes, planes), among exams of one label

    @classmethod
    def measured(cls, inputs: np.ndarray, truth: np.ndarray, counts: np.ndarray, exclusive: bool) -> "Gaps":
        """Measure each plane on the exams that have it. `truth` is (exams, outputs), and `counts` (exams, draws)."""
        present = ~np.isnan(inputs[0, :, 0])  # (exams, planes)
        line = _Line.through(inputs, truth, present, counts)
        centres = line.centres
        if truth.shape[1] > 1 and not exclusive:
            # The outputs are a grade's thresholds. Exams on one side of a threshold still differ in grade, which every
            # plane sees. Taken for shared noise, that would make one plane seem nearly as sure as all of them.
            line = _Line.through(inputs, _steps_past_thresholds(truth), present, counts)
            # A weak plane is neutral between the two sides' means, and a strong one between the two nearest grades.
            centres = (centres + line.centres) / 2

        strengths = (line.slopes / line.spreads).mean(axis=(1, 2)).clip(min=TINY)  # (draws, planes)
        correlations = _correlations(line.residuals / line.spreads, present, counts, strengths)
        return cls(centres[:, 0], line.spreads[:, 0], correlations)

    def filled(self, inputs: np.ndarray) -> np.ndarray:
        """Return (draws, exams, outputs, planes) with each gap filled. An exam that has no plane stays NaN."""
        centres, spreads = self.centres[:, None], self.spreads[:, None]
        standard = (inputs - centres) / spreads
        patterns, pattern_of_exam = np.unique(~np.isnan(inputs[0, :, 0]), axis=0, return_inverse=True)
        for number, has in enumerate(patterns):
            if has.all() or not has.any():
                continue
            with_present = self.correlations[:, has]  # (draws, present planes, planes)
            slopes = np.linalg.solve(with_present[..., has], with_present)
            rows = pattern_of_exam == number
            known = standard[:, rows][..., has]  # (draws, exams, outputs, present planes)
            expected = known.reshape(len(known), -1, has.sum()) @ slopes
            standard[:, rows] = expected.reshape(*known.shape[:-1], len(has))
        return np.where(np.isnan(inputs), centres + spreads * standard, inputs)


class _Line(NamedTuple):
    """Each plane's outputs, fitted by a straight line to labels. Arrays are (draws, 1, outputs, planes)."""

    slopes: np.ndarray
    centres: np.ndarray  # the line's value at a label of 0.5
    spreads: np.ndarray  # the standard deviation of the residuals
    residuals: np.ndarray  # (draws, exams, outputs, planes), and 0 where an exam lacks a plane

    @classmethod
    def through(cls, inputs: np.ndarray, labels: np.ndarray, present: np.ndarray, counts: np.ndarray) -> "_Line":
        weights = counts.T[:, :, None, None] * present[:, None]  # (draws, exams, 1, planes)
        total = weights.sum(axis=1, keepdims=True).clip(min=TINY)

        def mean(values: np.ndarray) -> np.ndarray:
            return (weights * values).sum(axis=1, keepdims=True) / total

        values, labels = np.nan_to_num(inputs), labels[..., None]
        mean_value, mean_label = mean(values), mean(labels)
        slopes = mean(values * (labels - mean_label)) / mean((labels - mean_label) ** 2).clip(min=TINY)
        residuals = (values - mean_value - slopes * (labels - mean_label)) * present[:, None]
        spreads = np.sqrt(mean(residuals**2))
        return cls(slopes, mean_value + slopes * (0.5 - mean_label), np.where(spreads > TINY, spreads, 1), residuals)


def _steps_past_thresholds(truth: np.ndarray) -> np.ndarray:
    """Return (exams, thresholds): 1 for the grade just above a threshold, 2 for the next, 0 for the one just below."""
    steps = truth.sum(axis=1, keepdims=True) - np.arange(truth.shape[1])
    return steps.clip(1 - NEAR_GRADES, NEAR_GRADES)


def _correlations(residuals: np.ndarray, present: np.ndarray, counts: np.ndarray, strengths: np.ndarray) -> np.ndarray:
    """Return (draws, planes, planes), given standardised residuals that are 0 where an exam lacks a plane."""
    draws, _, outputs, planes = residuals.shape
    weighted = residuals * counts.T[:, :, None, None]
    products = weighted.reshape(draws, -1, planes).transpose(0, 2, 1) @ residuals.reshape(draws, -1, planes) / outputs
    exams_with_both = (counts.T[:, None, :] * present.T) @ present.astype(float)

    pairs = ~np.eye(planes, dtype=bool)
    common = products[:, pairs].sum(axis=1) / exams_with_both[:, pairs].sum(axis=1).clip(min=TINY)
    correlations = (products + PRIOR_EXAMS * common[:, None, None]) / (exams_with_both + PRIOR_EXAMS)

    # Past this limit, a weak plane on its own would be credited with the knowledge of a strong one. Only a negative
    # weight could take that back, and the regression has none.
    ratios = strengths[:, :, None] / strengths[:, None, :]
    correlations = np.where(pairs, correlations.clip(0, np.minimum(ratios, 1 / ratios)), 1)

    eigenvalues, vectors = np.linalg.eigh(correlations)
    return (vectors * eigenvalues.clip(min=LEAST_EIGENVALUE)[:, None]) @ vectors.transpose(0, 2, 1)

"""Standing in for the planes that an exam lacks, so that one regression serves every exam.

Among exams of one label, the planes' outputs rise and fall together. So a missing plane's output is expected from the
others', and the regression takes that in its place. If the outputs were Gaussian, the result would be exactly the
probability given the planes that are there: less sure from fewer planes, and as well calibrated.

Inputs are (draws or 1, exams, outputs, planes), on the regression's scale, and NaN where an exam lacks a plane.
"""

from dataclasses import dataclass

import numpy as np

PRIOR_EXAMS = 10  # two planes' correlation leans towards that of all pairs, by as much as so many exams
LEAST_EIGENVALUE = 0.02  # pairs are measured on different exams, so their correlations need not fit together
TINY = 1e-9


@dataclass(frozen=True)
class Gaps:
    """What is known of the planes' outputs, in each draw."""

    centres: np.ndarray  # (draws, outputs, planes): the value that speaks neither for an output nor against it
    spreads: np.ndarray  # (draws, outputs, planes): the standard deviation among exams of one label
    correlations: np.ndarray  # (draws, planes, planes), among exams of one label

    @classmethod
    def measured(cls, inputs: np.ndarray, truth: np.ndarray, counts: np.ndarray) -> "Gaps":
        """Measure each plane on the exams that have it. `truth` is (exams, outputs), and `counts` (exams, draws)."""
        present = ~np.isnan(inputs[0, :, 0])  # (exams, planes)
        weights = counts.T[:, :, None, None] * present[:, None]  # (draws, exams, 1, planes)
        total = weights.sum(axis=1, keepdims=True).clip(min=TINY)

        def mean(values: np.ndarray) -> np.ndarray:
            return (weights * values).sum(axis=1, keepdims=True) / total

        # A line through each plane's outputs against the truth.
        values, labels = np.nan_to_num(inputs), truth[..., None]
        mean_value, mean_label = mean(values), mean(labels)
        slopes = mean(values * (labels - mean_label)) / mean((labels - mean_label) ** 2).clip(min=TINY)
        residuals = (values - mean_value - slopes * (labels - mean_label)) * present[:, None]
        spreads = np.sqrt(mean(residuals**2))
        spreads = np.where(spreads > TINY, spreads, 1)

        centres = mean_value + slopes * (0.5 - mean_label)
        strengths = (slopes / spreads).mean(axis=(1, 2)).clip(min=TINY)  # (draws, planes)
        return cls(centres[:, 0], spreads[:, 0], _correlations(residuals / spreads, present, counts, strengths))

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

"""Resamples of patients, and the difference between two models that they give an interval to."""

import numpy as np

from kneetune.strict import Strict

RESAMPLES = 1000
Z = 1.96  # standard errors to each side of a 95% interval


class Difference(Strict):
    """One model's objective minus another's, on the same exams."""

    difference: float
    interval: list[float]

    @classmethod
    def of(cls, whole: np.ndarray, draws: np.ndarray) -> "Difference":
        """Take the estimate from all exams, (1,), and its standard error from the resamples, (draws,)."""
        estimate = float(whole[0])
        error = float(np.nanstd(draws))
        return cls(difference=estimate, interval=[estimate - Z * error, estimate + Z * error])

    @property
    def error(self) -> float:
        """The standard error behind a 95% interval."""
        return (self.interval[1] - self.interval[0]) / (2 * Z)

    @property
    def tied(self) -> bool:
        return self.interval[0] <= 0 <= self.interval[1]


def resample(groups: np.ndarray, draws: int = RESAMPLES, seed: int = 0) -> np.ndarray:
    """Draw whole groups with replacement, and return how often each exam is drawn, as (exams, draws)."""
    _, group_of_exam = np.unique(groups, return_inverse=True)
    count = group_of_exam.max() + 1
    drawn = np.random.default_rng(seed).multinomial(count, np.full(count, 1 / count), size=draws)
    return drawn.T[group_of_exam].astype(np.float32, order="C")

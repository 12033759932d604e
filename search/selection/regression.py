"""The logistic regression that joins planes, fitted under many weightings of the exams at once."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import expit, logit

Scale = Literal["logit", "probability"]
CLIP = 1e-12
MAX_STEPS = 100
FAINT_WEIGHT = 0.01  # on a standardised input: it keeps the input's ranking, and hardly moves a probability


def to_scale(probabilities: np.ndarray, scale: Scale) -> np.ndarray:
    return logit(probabilities.clip(CLIP, 1 - CLIP)) if scale == "logit" else probabilities


def mean_on_scale(probabilities: np.ndarray, scale: Scale) -> np.ndarray:
    """Average probabilities (members, exams) on the given scale, and return probabilities (exams,)."""
    if len(probabilities) == 1:
        return probabilities[0]
    mean = to_scale(probabilities, scale).mean(axis=0)
    return expit(mean) if scale == "logit" else mean


@dataclass(frozen=True)
class Regression:
    weights: np.ndarray  # (draws, inputs)
    intercept: np.ndarray  # (draws,)
    scale: Scale

    def __call__(self, probabilities: np.ndarray) -> np.ndarray:
        """Join probabilities (exams, draws or 1, inputs) into probabilities (exams, draws)."""
        return expit((to_scale(probabilities, self.scale) * self.weights).sum(axis=-1) + self.intercept)


def fit(
    probabilities: np.ndarray, labels: np.ndarray, counts: np.ndarray, scale: Scale = "logit", signed: bool = False
) -> Regression:
    """Fit a regression in each draw.

    Probabilities are (exams, draws or 1, inputs), labels (exams,), and counts (exams, draws).

    The model is scikit-learn's default, an L2 penalty with C=1. It is batched because a bootstrap needs thousands.
    Logits are standardised first, or the penalty would flatten a plane whose outputs merely span a narrow range.
    Probabilities are taken as they are, as in the papers.

    No weight is negative unless `signed`. A network was trained to rank positives high, so a negative weight only
    fits the noise of these exams, and would turn the network's calls round on new ones.
    """
    inputs = to_scale(probabilities, scale).transpose(1, 0, 2)  # (draws or 1, exams, inputs)
    exam_weights = counts.T[..., None].astype(float)  # (draws, exams, 1)
    total = exam_weights.sum(axis=1, keepdims=True)
    mean = (exam_weights * inputs).sum(axis=1, keepdims=True) / total
    spread = np.sqrt((exam_weights * (inputs - mean) ** 2).sum(axis=1, keepdims=True) / total)
    spread = np.where((spread > 1e-9) & (scale == "logit"), spread, 1)
    design = np.concatenate([(inputs - mean) / spread, np.ones_like(exam_weights)], axis=-1)

    coefficients = _newton(design, labels, exam_weights, signed)  # (draws, inputs + 1)
    weights = coefficients[:, :-1]
    if not signed:  # where no input helps, a constant would throw away whatever the networks do know
        weights[~weights.any(axis=1)] = FAINT_WEIGHT
    weights = weights / spread[:, 0]
    intercept = coefficients[:, -1] - (weights * mean[:, 0]).sum(axis=-1)
    return Regression(weights, intercept, scale)


def _newton(design: np.ndarray, labels: np.ndarray, exam_weights: np.ndarray, signed: bool) -> np.ndarray:
    """Minimise the penalised log loss by Newton's method. The last column of `design` is the intercept's."""
    draws, _, size = design.shape
    transposed = np.ascontiguousarray(design.transpose(0, 2, 1))
    penalty = np.diag([1.0] * (size - 1) + [1e-8])  # the intercept is free, but a draw of one class must solve
    bounded = np.full((size, 1), not signed)
    bounded[-1] = False

    coefficients = np.zeros((draws, size, 1))
    for _ in range(MAX_STEPS):
        predicted = expit(design @ coefficients)
        gradient = transposed @ (exam_weights * (predicted - labels[:, None])) + penalty @ coefficients
        hessian = transposed @ (design * (exam_weights * predicted * (1 - predicted))) + penalty
        step = _step(gradient, hessian, at_zero=bounded & (coefficients == 0))
        # A step ends where the first weight reaches zero.
        reach = np.divide(coefficients, step, out=np.ones_like(step), where=bounded & (step > coefficients))
        length = reach.min(axis=1, keepdims=True)
        coefficients = np.where((reach == length) & (length < 1), 0, coefficients - length * step)
        if np.abs(step).max() < 1e-6:
            break
    return coefficients[..., 0]


def _step(gradient: np.ndarray, hessian: np.ndarray, at_zero: np.ndarray) -> np.ndarray:
    """Return the Newton step to subtract, (draws, size, 1). A weight that would fall below zero sits it out."""
    moving = ~at_zero | (gradient < 0)
    while True:
        among_moving = np.where(moving & moving.transpose(0, 2, 1), hessian, np.eye(hessian.shape[-1]))
        step = np.linalg.solve(among_moving, gradient * moving)
        falling = moving & at_zero & (step > 0)
        if not falling.any():
            return step
        moving &= ~falling

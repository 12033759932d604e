"""The logistic regression that joins planes, fitted under many weightings of the exams at once."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import expit, logit

Scale = Literal["logit", "probability"]
CLIP = 1e-12
MAX_STEPS = 50


def features(probabilities: np.ndarray, scale: Scale) -> np.ndarray:
    return logit(probabilities.clip(CLIP, 1 - CLIP)) if scale == "logit" else probabilities


@dataclass(frozen=True)
class Regression:
    weights: np.ndarray  # (draws, inputs)
    intercept: np.ndarray  # (draws,)
    scale: Scale

    def __call__(self, probabilities: np.ndarray) -> np.ndarray:
        """(exams, draws or 1, inputs) -> (exams, draws)."""
        return expit((features(probabilities, self.scale) * self.weights).sum(axis=-1) + self.intercept)


def fit(probabilities: np.ndarray, labels: np.ndarray, counts: np.ndarray, scale: Scale = "logit") -> Regression:
    """Probabilities are (exams, draws or 1, inputs), labels (exams,), and counts (exams, draws).

    This is scikit-learn's default model (an L2 penalty with C=1) by Newton's method, batched because a
    bootstrap needs thousands. Logits are standardised first, or the penalty would flatten a plane whose
    outputs merely span a narrow range. Probabilities are taken as they are, as in the papers.
    """
    x = features(probabilities, scale).transpose(1, 0, 2)  # (draws, exams, inputs)
    w = counts.T[..., None].astype(float)  # (draws, exams, 1)
    total = w.sum(axis=1, keepdims=True)
    mean = (w * x).sum(axis=1, keepdims=True) / total
    spread = np.sqrt((w * (x - mean) ** 2).sum(axis=1, keepdims=True) / total)
    spread = np.where((spread > 1e-9) & (scale == "logit"), spread, 1)
    design = np.concatenate([(x - mean) / spread, np.ones_like(w)], axis=-1)
    transposed = np.ascontiguousarray(design.transpose(0, 2, 1))
    penalty = np.diag([1.0] * x.shape[-1] + [1e-8])  # the intercept is free, but a one-class draw must solve
    beta = np.zeros((len(w), design.shape[-1], 1))
    for _ in range(MAX_STEPS):
        p = expit(design @ beta)
        gradient = transposed @ (w * (p - labels[:, None])) + penalty @ beta
        step = np.linalg.solve(transposed @ (design * (w * p * (1 - p))) + penalty, gradient)
        beta -= step
        if np.abs(step).max() < 1e-6:
            break
    weights = beta[:, :-1, 0] / spread[:, 0]
    return Regression(weights, beta[:, -1, 0] - (weights * mean[:, 0]).sum(axis=-1), scale)

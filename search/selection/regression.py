"""The logistic regression that joins planes, fitted under many weightings of the exams at once.

A task may have several outputs. Each plane then has one weight for them all, and each output its own intercept.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import expit, logit, softmax

from kneetune.search.selection.gaps import Gaps
from kneetune.trainables.probabilities import probabilities_of

# The scale on which probabilities are weighed and summed. `log` is for outputs that sum to 1.
Scale = Literal["logit", "probability", "log"]
CLIP = 1e-12
MAX_STEPS = 100
LONGEST_STEP = 2  # of any coefficient: far from the optimum, Newton's method can overshoot
FAINT_WEIGHT = 0.01  # on a standardised input: it keeps the input's ranking, and hardly moves a probability
FREE = 1e-8  # the penalty on a lone intercept: as good as none, but a draw of one class must solve
NEARLY_FREE = 1e-2  # that on one of several, since a draw often lacks a rare grade or class


def scale_of(exclusive: bool, paper: bool = False) -> Scale:
    """Return the scale on which a task's planes are joined. The papers join probabilities as they are."""
    if exclusive:
        return "log"
    return "probability" if paper else "logit"


def to_scale(probabilities: np.ndarray, scale: Scale, axis: int = -1) -> np.ndarray:
    """Put probabilities on a scale. `axis` is that of the outputs."""
    if scale == "log":
        logs = np.log(probabilities.clip(min=CLIP))
        return logs - logs.mean(axis=axis, keepdims=True)
    return logit(probabilities.clip(CLIP, 1 - CLIP)) if scale == "logit" else probabilities


def cell_inputs(by_cell: Sequence[Sequence[np.ndarray]], scale: Scale) -> np.ndarray:
    """Average the probabilities (exams, outputs) of each cell's members, and return (exams, 1, outputs, cells)."""
    means = [members[0] if len(members) == 1 else averaged(np.array(members), scale) for members in by_cell]
    return np.stack(means, axis=-1)[:, None]


def averaged(probabilities: np.ndarray, scale: Scale, counted: np.ndarray | bool = True) -> np.ndarray:
    """Average probabilities (members, ..., outputs) on a scale, over the members that are `counted`."""
    mean = to_scale(probabilities, scale).mean(axis=0, where=counted)
    return mean if scale == "probability" else probabilities_of(mean, exclusive=scale == "log")


@dataclass(frozen=True)
class Regression:
    weights: np.ndarray  # (draws, planes)
    intercepts: np.ndarray  # (draws, outputs)
    scale: Scale
    gaps: Gaps | None = None  # without it, an exam that lacks a plane gets NaN

    def __call__(self, probabilities: np.ndarray) -> np.ndarray:
        """Join probabilities (exams, draws or 1, outputs, planes) into probabilities (exams, draws, outputs)."""
        inputs = _inputs(probabilities, self.scale)
        if self.gaps:
            inputs = self.gaps.filled(inputs)
        logits = _logits(inputs, self.weights, self.intercepts)
        return probabilities_of(logits, exclusive=self.scale == "log").swapaxes(0, 1)


def fit(
    probabilities: np.ndarray, truth: np.ndarray, counts: np.ndarray, scale: Scale = "logit", signed: bool = False
) -> Regression:
    """Fit a regression in each draw.

    Probabilities are (exams, draws or 1, outputs, planes), and NaN where an exam lacks a plane; each exam has some.
    The truth is (exams, outputs), and counts are (exams, draws).

    The model is scikit-learn's default, an L2 penalty with C=1. It is batched because a bootstrap needs thousands.
    Logits are standardised first, or the penalty would flatten a plane whose outputs merely span a narrow range.
    Probabilities are taken as they are, as in the papers.

    No weight is negative unless `signed`. A network was trained to rank positives high, so a negative weight only
    fits the noise of these exams, and would turn the network's calls round on new ones.
    """
    inputs = _inputs(probabilities, scale)
    gaps = None
    may_be_exported = counts.shape[1] == 1  # it must then serve new exams that lack a plane, even if none here does
    if inputs.shape[-1] > 1 and (may_be_exported or np.isnan(inputs).any()):
        gaps = Gaps.measured(inputs, truth, counts, exclusive=scale == "log")
        inputs = gaps.filled(inputs)

    exam_weights = counts.T[..., None].astype(float)  # (draws, exams, 1)
    shares = (exam_weights / exam_weights.sum(axis=1, keepdims=True))[..., None]
    mean = (shares * inputs).sum(axis=1, keepdims=True)  # (draws, 1, outputs, planes)
    spread = np.sqrt((shares * (inputs - mean) ** 2).sum(axis=1).mean(axis=1))  # (draws, planes)
    spread = np.where((spread > 1e-9) & (scale != "probability"), spread, 1)
    standard = (inputs - mean) / spread[:, None, None]

    weights, intercepts = _newton(standard, truth, exam_weights, signed, exclusive=scale == "log")
    if not signed:  # where no input helps, a constant would throw away whatever the networks do know
        weights[~weights.any(axis=1)] = FAINT_WEIGHT
    weights = weights / spread
    return Regression(weights, intercepts - (mean[:, 0] * weights[:, None]).sum(axis=-1), scale, gaps)


def _inputs(probabilities: np.ndarray, scale: Scale) -> np.ndarray:
    """Turn probabilities (exams, draws, outputs, planes) into inputs (draws, exams, outputs, planes)."""
    return to_scale(np.ascontiguousarray(probabilities.swapaxes(0, 1)), scale, axis=-2)


def _logits(inputs: np.ndarray, weights: np.ndarray, intercepts: np.ndarray) -> np.ndarray:
    """Return (draws, exams, outputs)."""
    draws, exams, outputs, planes = inputs.shape
    sums = inputs.reshape(draws, -1, planes) @ weights[..., None]
    return sums.reshape(-1, exams, outputs) + intercepts[:, None]


def _newton(
    inputs: np.ndarray, truth: np.ndarray, exam_weights: np.ndarray, signed: bool, exclusive: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Minimise the penalised log loss by Newton's method, and return the weights and the intercepts."""
    draws, _, outputs, planes = inputs.shape
    penalty = np.diag([1.0] * planes + [FREE if outputs == 1 else NEARLY_FREE] * outputs)
    bounded = np.array([not signed] * planes + [False] * outputs)[:, None]

    coefficients = np.zeros((draws, planes + outputs, 1))
    for _ in range(MAX_STEPS):
        logits = _logits(inputs, coefficients[:, :planes, 0], coefficients[:, planes:, 0])
        predicted = softmax(logits, axis=-1) if exclusive else expit(logits)
        gradient, hessian = _derivatives(inputs, predicted, truth, exam_weights, exclusive)
        step = _step(gradient + penalty @ coefficients, hessian + penalty, at_zero=bounded & (coefficients == 0))
        step /= np.maximum(1, np.abs(step).max(axis=1, keepdims=True) / LONGEST_STEP)
        # A step ends where the first weight reaches zero.
        reach = np.divide(coefficients, step, out=np.ones_like(step), where=bounded & (step > coefficients))
        length = reach.min(axis=1, keepdims=True)
        coefficients = np.where((reach == length) & (length < 1), 0, coefficients - length * step)
        if np.abs(step).max() < 1e-6:
            break
    return coefficients[:, :planes, 0], coefficients[:, planes:, 0]


def _derivatives(
    inputs: np.ndarray, predicted: np.ndarray, truth: np.ndarray, exam_weights: np.ndarray, exclusive: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the log loss's gradient (draws, size, 1) and Hessian (draws, size, size), with the weights first."""
    draws, _, outputs, planes = inputs.shape
    by_plane = inputs.reshape(draws, -1, planes).swapaxes(1, 2)  # (draws, planes, exams × outputs)
    errors = exam_weights * (predicted - truth)
    gradient = np.concatenate([by_plane @ errors.reshape(draws, -1, 1), errors.sum(axis=1)[..., None]], axis=1)

    curvature = exam_weights * predicted * (1 if exclusive else 1 - predicted)
    curved = inputs * curvature[..., None]
    mixed = np.einsum("deop->dop", curved)
    of_weights = by_plane @ curved.reshape(draws, -1, planes)
    of_intercepts = curvature.sum(axis=1)[..., None] * np.eye(outputs)
    hessian = np.block([[of_weights, mixed.swapaxes(1, 2)], [mixed, of_intercepts]])
    if exclusive:  # what one output gains, the others lose
        means = np.concatenate([np.einsum("deop,deo->dep", inputs, predicted), predicted], axis=-1)
        hessian -= (exam_weights * means).swapaxes(1, 2) @ means
    return gradient, hessian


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

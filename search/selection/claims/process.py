"""A Gaussian process over configs and lengths of training.

A score is the mean at its length, plus its config's effect at that length, plus the noise of its own training. The
effect is smooth along an ordered setting, and may change as training goes on, so an early lead need not last.

A few finished trials cannot pin down how smooth the effect is, or how large beside the noise. So the process averages
over many such shapes, each weighted by how well it explains the scores. scikit-learn's and Optuna's take the one
likeliest shape, which leaves that doubt out of their bands.
"""

from dataclasses import dataclass, fields
from functools import cache
from typing import NamedTuple

import numpy as np

SHAPES = 512  # that are weighed
KEPT_SHAPES = 64  # that are then drawn by their weight
DRAWS_A_SHAPE = 64
AT_ONCE = 32  # shapes, to bound the memory
NO_EFFECT = 0.05  # the share of shapes in which no setting matters
EFFECT = (1, 20)  # in the others, the deviation of the final effect over that of the noise
PACE = (0.2, 10)  # the same for the head start, at a length of 1/e
WANDER = (0.1, 0.6)  # the share of those two by which the effect strays from a straight course
REACH = (0.15, 0.7)  # how far along an ordered axis, whose length is 1, scores stay alike
NOISE_MEMORY = (1, 30)  # the same for a trial's own noise, along the logarithm of the length
GROWTH = 0.25  # the noise grows or shrinks by at most this power of the length
UNKNOWN_MEAN = 1e6  # the variance of the mean at each length, over that of the noise
SMALLEST_NOISE = 1e-5  # scores that are all equal still get a band


class Noise(NamedTuple):
    """An estimate of the variance of a finished trial's score between trainings."""

    variance: float = 0.0
    freedom: float = 0.0  # its degrees of freedom; with none, nothing is known


class Points(NamedTuple):
    """Where scores lie."""

    places: np.ndarray  # (configs, axes)
    config: np.ndarray  # (points,) each one's row of `places`
    length: np.ndarray  # (points,) as a share of the full length
    trial: np.ndarray  # (points,) a number that the points of one trial share; negative for a config's mean


@dataclass(frozen=True)
class Shapes:
    """Settings of the covariance. Each array has a row for each shape."""

    shares: np.ndarray  # (shapes, axes + 1) of the effect: each axis's own, and then their joint one
    reach: np.ndarray  # (shapes, axes)
    effect: np.ndarray  # this and the rest are (shapes, 1, 1)
    pace: np.ndarray
    wander: np.ndarray
    noise_memory: np.ndarray
    noise_growth: np.ndarray

    def take(self, rows: np.ndarray) -> "Shapes":
        return Shapes(*(getattr(self, field.name)[rows] for field in fields(self)))

    def covariance(self, ordered: np.ndarray, first: Points, second: Points) -> np.ndarray:
        """Return (shapes, first points, second points), in units of a finished trial's noise."""
        by_config = self._between_configs(ordered, first.places, second.places)
        lengths, index = np.unique(np.concatenate([first.length, second.length]), return_inverse=True)
        rows, columns = index[: len(first.length), None], index[len(first.length) :]
        early = -np.log(lengths)  # 0 at the full length
        straying = self.wander**2 * (self.effect**2 + self.pace**2) * np.minimum(early[:, None], early)
        lasting = self.effect**2 + self.pace**2 * early[:, None] * early + straying
        apart = np.abs(early[:, None] - early)
        noise = np.exp(-apart / self.noise_memory + self.noise_growth * (early[:, None] + early))

        effect = by_config[:, first.config[:, None], second.config] * lasting[:, rows, columns]
        same_trial = (first.trial[:, None] == second.trial) & (second.trial >= 0)
        return effect + same_trial * noise[:, rows, columns] + UNKNOWN_MEAN * (rows == columns)

    def _between_configs(self, ordered: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        total = np.zeros((len(self.shares), len(first), len(second)))
        joint = np.ones_like(total)
        for axis, has_order in enumerate(ordered):
            apart = np.abs(first[:, None, axis] - second[:, axis])
            alike = _matern(apart / self.reach[:, axis, None, None]) if has_order else apart == 0
            total += self.shares[:, axis, None, None] * alike
            joint *= alike
        return total + self.shares[:, -1, None, None] * joint


class Process:
    """What some scores say of the scores at other points. The same scores always give the same draws."""

    def __init__(self, points: Points, scores: np.ndarray, ordered: np.ndarray, noise: Noise) -> None:
        """`ordered` tells which axes have an order, and `noise` is what is known of the noise from elsewhere."""
        self.points = points
        self.ordered = ordered
        self.centre = scores[points.length == points.length.max()].mean()
        self.scores = scores - self.centre
        self.freedom = max(1, len(scores) - len(np.unique(points.length)) + noise.freedom)

        shapes = _prior_shapes(len(ordered))
        parts = [self._misfit(shapes.take(rows)) for rows in np.arange(SHAPES).reshape(-1, AT_ONCE)]
        squares, log_volumes = np.concatenate(parts, axis=1)
        squares += noise.freedom * noise.variance + SMALLEST_NOISE**2

        # The size of the noise is integrated out, which leaves Student's t in the place of the normal distribution.
        log_weights = -log_volumes - self.freedom / 2 * np.log(squares)
        weights = np.exp(log_weights - log_weights.max())
        kept = np.searchsorted(np.cumsum(weights) / weights.sum(), (np.arange(KEPT_SHAPES) + 0.5) / KEPT_SHAPES)
        self.shapes = shapes.take(kept)
        self.squares = squares[kept]

    def draw(self, wanted: Points) -> np.ndarray:
        """Return scores that these points may have, as (draws, points)."""
        known = self.shapes.covariance(self.ordered, self.points, self.points)
        between = self.shapes.covariance(self.ordered, self.points, wanted)
        weights = np.linalg.solve(known, between).transpose(0, 2, 1)  # (shapes, wanted, known)
        left = self.shapes.covariance(self.ordered, wanted, wanted) - weights @ between
        count = len(wanted.config)
        root = np.linalg.cholesky(left + 1e-5 * np.eye(count))  # the points of one config would make it singular

        random = np.random.default_rng(0)
        size = (KEPT_SHAPES, 1, DRAWS_A_SHAPE)
        deviation = np.sqrt(self.squares[:, None, None] / random.chisquare(self.freedom, size))
        errors = deviation * (root @ random.standard_normal((KEPT_SHAPES, count, DRAWS_A_SHAPE)))
        # Each error is used with both signs, so that the draws' mean is exact.
        draws = (weights @ self.scores)[..., None] + np.concatenate([errors, -errors], axis=-1)
        return self.centre + draws.transpose(0, 2, 1).reshape(-1, count)

    def _misfit(self, shapes: Shapes) -> np.ndarray:
        """Return, for each shape, the scores' whitened sum of squares and half its covariance's log determinant."""
        root = np.linalg.cholesky(shapes.covariance(self.ordered, self.points, self.points))
        whitened = np.linalg.solve(root, self.scores[None, :, None])
        return np.array([(whitened**2).sum(axis=(1, 2)), np.log(root.diagonal(axis1=1, axis2=2)).sum(axis=1)])


@cache
def _prior_shapes(axes: int) -> Shapes:
    random = np.random.default_rng(0)

    def evenly(*size: int) -> np.ndarray:
        """Return numbers from 0 to 1, each column of which holds even steps in a random order."""
        return (random.random((SHAPES, *size)).argsort(axis=0) + 0.5) / SHAPES

    def between(ends: tuple[float, float], share: np.ndarray) -> np.ndarray:
        return ends[0] * (ends[1] / ends[0]) ** share

    strength = (evenly(1, 1) - NO_EFFECT) / (1 - NO_EFFECT)
    return Shapes(
        shares=random.dirichlet(np.full(axes + 1, 1 / (axes + 1)), SHAPES),  # most of an effect lies in few settings
        reach=between(REACH, evenly(axes)),
        effect=np.where(strength < 0, 0, between(EFFECT, strength)),
        pace=between(PACE, evenly(1, 1)),
        wander=between(WANDER, evenly(1, 1)),
        noise_memory=between(NOISE_MEMORY, evenly(1, 1)),
        noise_growth=GROWTH * (2 * evenly(1, 1) - 1),
    )


def _matern(distance: np.ndarray) -> np.ndarray:
    """Return the Matérn 5/2 correlation."""
    scaled = np.sqrt(5) * distance
    return (1 + scaled + scaled**2 / 3) * np.exp(-scaled)

"""A segmenter's scores with 95% intervals, from each exam's Dice and distances.

Those `figures` are (exams, metrics, labels), with NaN where a label is not scored.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kneetune.kinds.segmentation.scores import LabelScores, MaskScores
from kneetune.search.selection.uncertainty import Difference
from kneetune.trainables.tasks.segmentation.metrics import METRICS, mean_score


@dataclass(frozen=True)
class MaskBootstrap:
    """Some exams' resamples."""

    labels: Sequence[str]
    counts: np.ndarray  # (exams, draws)

    def score(self, metric: str, calls: np.ndarray) -> float:
        return float(mean_of(metric, calls)[0])

    def scores(self, calls: np.ndarray) -> MaskScores:
        labels = {name: LabelScores(**self._means(calls[..., [index]])) for index, name in enumerate(self.labels)}
        draws = {metric: mean_of(metric, calls, self.counts) for metric in METRICS}
        return MaskScores(**self._means(calls), exams=len(calls), labels=labels, intervals=intervals_of(draws))

    def difference(self, metric: str, first: np.ndarray, second: np.ndarray) -> Difference:
        whole = mean_of(metric, first) - mean_of(metric, second)
        draws = mean_of(metric, first, self.counts) - mean_of(metric, second, self.counts)
        return Difference.of(whole, draws)

    def _means(self, figures: np.ndarray) -> dict[str, float | None]:
        means = {metric: self.score(metric, figures) for metric in METRICS}
        return {metric: None if math.isnan(mean) else mean for metric, mean in means.items()}


def as_figures(outputs: np.ndarray) -> np.ndarray:
    """Reshape saved outputs (exams, metrics × labels) into figures."""
    return outputs.reshape(len(outputs), len(METRICS), -1)


def mean_of(metric: str, figures: np.ndarray, counts: np.ndarray | None = None) -> np.ndarray:
    """Return a metric's mean over exams and labels in each draw, or with no `counts` in the one whole sample."""
    return mean_score(figures[:, METRICS.index(metric)], counts)


def intervals_of(draws: Mapping[str, np.ndarray]) -> dict[str, list[float]]:
    scored = {metric: values for metric, values in draws.items() if not np.isnan(values).all()}
    return {metric: np.nanpercentile(values, [2.5, 97.5]).tolist() for metric, values in scored.items()}

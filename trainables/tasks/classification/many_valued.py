"""What grades and classes share: an exam is called one of several values, and each output has an AUC of its own."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from kneetune.trainables.tasks.binary.metrics import WeightedExams
from kneetune.trainables.tasks.classification.coding import Coding


class ManyValuedCoding(Coding, ABC):
    @property
    @abstractmethod
    def output_values(self) -> Sequence[str]:
        """The name of the value that each output speaks of."""

    @abstractmethod
    def by_value(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the probability of each of the target's values, as (exams, values)."""

    @abstractmethod
    def shown(self, calls: np.ndarray) -> np.ndarray:
        """Return calls as a prediction holds them."""

    @cached_property
    def aucs(self) -> list[str]:
        """The name of each output's AUC."""
        return [f"auc_{name}" for name in self.output_values]

    def output_of(self, metric: str) -> int | None:
        return self.aucs.index(metric) if metric in self.aucs else None

    def columns(self, task: str, probabilities: np.ndarray, threshold: Any) -> dict[str, np.ndarray]:
        columns = {task: self.shown(self.calls(probabilities, threshold))}
        for name, column in zip(self.target.value_names, self.by_value(probabilities).T, strict=True):
            columns[f"{task}_{name}"] = column
        return columns

    def counts(self, labels: np.ndarray) -> dict[str, int]:
        """Count the exams that have each value, by its name."""
        values = self._values_with(labels)
        return {str(name): int((labels == value).sum()) for value, name in zip(values, self.shown(values), strict=True)}

    def shared_scores(
        self, labels: np.ndarray, estimates: Mapping[str, float], calls: np.ndarray | None
    ) -> dict[str, Any]:
        """Return the fields of this kind's scores, but for the counts and the intervals."""
        fields: dict[str, Any] = {"exams": len(labels), **estimates, "confusion": None}
        fields["aucs"] = {name: fields.pop(auc, None) for name, auc in zip(self.output_values, self.aucs, strict=True)}
        if calls is not None:
            values = self._values_with(labels)
            is_true, is_called = (labels[:, None] == values), (calls[:, None] == values)
            fields["confusion"] = (is_true.T.astype(int) @ is_called).tolist()
        return fields

    def _values_with(self, labels: np.ndarray) -> np.ndarray:
        """Return the target's values, and any others that these exams have: new exams may reach a higher grade."""
        return np.union1d(self.target.values, labels).astype(int)


class WeightedValues(ABC):
    """This holds labelled, weighted exams. It gives the metrics that grades and classes share."""

    objectives: Sequence[str]

    def __init__(self, coding: ManyValuedCoding, labels: np.ndarray, weights: np.ndarray | None) -> None:
        self.coding = coding
        self.labels = labels[:, None]
        self.weights = np.ones((len(labels), 1)) if weights is None else weights.astype(float)
        self.has_value = (np.unique(labels)[:, None] == labels).astype(float)  # (values, exams)
        self.totals = self.has_value @ self.weights  # (values, draws)

    @property
    def metrics(self) -> Sequence[str]:
        return [*self.objectives, *self.coding.aucs]

    @property
    def scorable(self) -> np.ndarray:
        return (self.totals > 0).sum(axis=0) > 1

    def threshold(self, probabilities: np.ndarray) -> np.ndarray | None:
        return None

    def score(self, metric: str, probabilities: np.ndarray, threshold: Any = None) -> np.ndarray:
        probabilities, output = by_draw(probabilities), self.coding.output_of(metric)
        with np.errstate(divide="ignore", invalid="ignore"):
            if output is not None:
                return self._auc(output, probabilities)
            if metric == "auc":
                return _mean_where_defined([self._auc(each, probabilities) for each in range(self.coding.width)])
            called = self.coding.calls(probabilities, self.threshold(probabilities) if threshold is None else threshold)
            if metric == "accuracy":
                return self.mean(called == self.labels)
            if metric == "balanced_accuracy":
                return _mean_where_defined(self.has_value @ (self.weights * (called == self.labels)) / self.totals)
            return self.own_score(metric, probabilities, called)

    @abstractmethod
    def own_score(self, metric: str, probabilities: np.ndarray, called: np.ndarray) -> np.ndarray:
        """Return a metric that only this kind has. The calls are (exams, draws or 1)."""

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Return the weighted mean of values (exams, draws or 1) in each draw."""
        sums = values[:, 0] @ self.weights if values.shape[1] == 1 else np.einsum("ed,ed->d", values, self.weights)
        return sums / self.totals.sum(axis=0)

    def _auc(self, output: int, probabilities: np.ndarray) -> np.ndarray:
        return WeightedExams(self._truth[:, output], self.weights).score("auc", probabilities[..., output])

    @cached_property
    def _truth(self) -> np.ndarray:
        return self.coding.truth(self.labels[:, 0])


def by_draw(probabilities: np.ndarray) -> np.ndarray:
    """Return probabilities as (exams, draws, outputs), or as (exams, 1, outputs) if all draws share them."""
    return probabilities.reshape(len(probabilities), -1, probabilities.shape[-1])


def _mean_where_defined(scores: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    """Average scores (values, draws) over the values that each draw has exams for."""
    return np.nansum(scores, axis=0) / np.isfinite(np.asarray(scores)).sum(axis=0)

"""The settings in which some trials differ, as coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from kneetune.trainables.settings import Depth, Settings

FEWEST_ORDERED = 3  # values. Two have no curve between them, so they count as unordered choices
LOG_RATIO = 8  # positive values that span this factor or more may get a logarithmic axis
# An axis spans at least this share of its largest value, so that near-identical values count as repeats of one.
SMALLEST_SPAN = 0.25
RANKED_WORDS: dict[str, tuple[str, ...]] = {"depth": get_args(Depth)}  # settings whose words have an order


@dataclass(frozen=True)
class Axis:
    """One setting, and the values that were tried."""

    name: str
    values: tuple[Any, ...]  # rising, if they have an order
    ordered: bool

    @classmethod
    def of(cls, name: str, tried: Sequence[Any]) -> "Axis":
        values = set(tried)
        if name in RANKED_WORDS:
            return cls(name, tuple(sorted(values, key=RANKED_WORDS[name].index)), len(values) >= FEWEST_ORDERED)
        if all(type(value) in (int, float) for value in values):
            return cls(name, tuple(sorted(values)), len(values) >= FEWEST_ORDERED)
        return cls(name, tuple(sorted(values, key=str)), ordered=False)

    @property
    def numeric(self) -> bool:
        return self.ordered and self.name not in RANKED_WORDS

    @property
    def log(self) -> bool:
        """Whether the values span a wide range, and lie more evenly on a logarithmic scale than on a linear one."""
        positive = [value for value in self.values if value > 0] if self.numeric else []
        if len(positive) < 2 or positive[-1] < LOG_RATIO * positive[0]:
            return False
        return _unevenness(np.log(positive)) < _unevenness(np.array(positive))

    def positions(self, values: Sequence[Any]) -> np.ndarray:
        """Return where values lie: from 0 to 1 on an ordered axis, and otherwise at the number of their choice."""
        if not self.ordered:
            return np.array([self.values.index(value) for value in values], dtype=float)
        low, high = self._scaled([self.values[0], self.values[-1]])
        span = high - low if self.log else max(high - low, SMALLEST_SPAN * abs(high))
        return (self._scaled(values) - low) / span

    def _scaled(self, values: Sequence[Any]) -> np.ndarray:
        if not self.numeric:
            return np.array([RANKED_WORDS[self.name].index(value) for value in values], dtype=float)
        if not self.log:
            return np.array(values, dtype=float)
        smallest = min(value for value in self.values if value > 0)
        return np.log(np.maximum(values, smallest / 10))  # a weight decay of 0 lies a decade below the next


def axes_of(recipes: Sequence[Settings]) -> list[Axis]:
    """Return an axis for each setting that these recipes vary, but for those that only follow an unordered choice."""
    columns = {name: [getattr(recipe, name) for recipe in recipes] for name in Settings.model_fields if name != "rerun"}
    varied = [Axis.of(name, column) for name, column in columns.items() if len(set(column)) > 1]
    axes: list[Axis] = []
    for axis in sorted(varied, key=lambda axis: (axis.ordered, -len(axis.values))):
        choices = (other for other in axes if not other.ordered)
        if not any(_decides(columns[other.name], columns[axis.name]) for other in choices):
            axes.append(axis)
    return axes


def places_of(recipes: Sequence[Settings], axes: Sequence[Axis]) -> np.ndarray:
    """Return the recipes' coordinates, as (recipes, axes)."""
    columns = [axis.positions([getattr(recipe, axis.name) for recipe in recipes]) for axis in axes]
    return np.array(columns).reshape(len(axes), len(recipes)).T


def _decides(first: Sequence[Any], second: Sequence[Any]) -> bool:
    """Tell whether each value of the first setting always comes with the same value of the second."""
    return len(set(zip(first, second, strict=True))) == len(set(first))


def _unevenness(rising: np.ndarray) -> float:
    """Return how far some numbers lie, at most, from evenly spaced ones, as a share of their span."""
    shares = (rising - rising[0]) / (rising[-1] - rising[0])
    return float(np.abs(shares - np.linspace(0, 1, len(rising))).max())

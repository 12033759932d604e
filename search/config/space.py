"""The `vary` section: what a search may try.

Each key is a setting with a list of values or a distribution, or else a name of the user's own with options.
An option is a `vary` section itself, so its settings go together, and are searched only where it is chosen.
"""

import itertools
import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from pydantic import Field

from kneetune.errors import UserError, suggest
from kneetune.search.config.parse import Tree, validate
from kneetune.strict import Strict
from kneetune.trainables.settings import Settings, listed_settings

MAX_GRID = 10_000
SETTINGS = Settings.model_fields.keys()


class Range(Strict):
    low: float
    high: float
    step: float | None = Field(None, gt=0)
    log: bool = False


@dataclass(frozen=True)
class Distribution:
    low: float  # both are ints for a whole-number setting
    high: float
    log: bool

    def holds(self, value: float | None) -> bool:
        return value is not None and self.low <= value <= self.high


@dataclass(frozen=True)
class Point:
    choices: dict[str, Any]  # what was picked wherever there was a choice, by its path under `vary`
    values: dict[str, Any]  # the settings that this comes to

    def __or__(self, other: "Point") -> "Point":
        return Point(self.choices | other.choices, self.values | other.values)


Dimension = list[Any] | Distribution  # the options of a name are the list of their names


@dataclass(frozen=True)
class Space:
    tree: Tree  # as `checked` returns it
    path: str = ""

    def options(self, name: str) -> dict[str, "Space"]:
        return {option: Space(tree, f"{self.path}{name}.{option}.") for option, tree in self.tree[name].items()}

    def dimension(self, key: str) -> Dimension:
        given = self.tree[key]
        return Distribution(**given) if key in SETTINGS and isinstance(given, dict) else list(given)

    def walk(self) -> Iterator[tuple[str, Dimension]]:
        """Every dimension by its path, those inside options too."""
        for key in self.tree:
            yield self.path + key, self.dimension(key)
            for option in self.options(key).values() if key not in SETTINGS else ():
                yield from option.walk()

    @property
    def names(self) -> list[str]:
        """The settings, and the names that have options."""
        return list(dict.fromkeys(path.rpartition(".")[2] for path, _ in self.walk()))

    @property
    def continuous(self) -> bool:
        return any(isinstance(dimension, Distribution) for _, dimension in self.walk())

    @property
    def size(self) -> int:
        """Of its grid, with a distribution counted as its two ends."""
        return math.prod(
            min(len(given), 2 if isinstance(given, dict) else MAX_GRID + 1)
            if key in SETTINGS
            else sum(option.size for option in self.options(key).values())
            for key, given in self.tree.items()
        )

    def without(self, settings: Collection[str]) -> "Space":
        tree = {
            key: given if key in SETTINGS else {n: o.without(settings).tree for n, o in self.options(key).items()}
            for key, given in self.tree.items()
            if key not in settings
        }
        return Space(tree, self.path)

    def grid(self) -> Iterator[Point]:
        """Every combination. A distribution stands for its two ends."""
        for parts in itertools.product(*map(self._points, self.tree)):
            point = Point({}, {})
            for part in parts:
                point |= part
            yield point

    def sample(self, pick: Callable[[str, Dimension], Any]) -> Point:
        """The point that `pick(path, dimension)` leads to."""
        point = Point({}, {})
        for key in self.tree:
            dimension = self.dimension(key)
            value = dimension[0] if _fixed(dimension) else pick(self.path + key, dimension)  # type: ignore[index]
            point |= self._point(key, value)
            if key not in SETTINGS:
                point |= self.options(key)[value].sample(pick)
        return point

    def locate(self, settings: Settings) -> dict[str, Any] | None:
        """The choices that lead to these settings; None if they lie outside this space."""
        choices: dict[str, Any] = {}
        for key in self.tree:
            if key in SETTINGS:
                value, dimension = getattr(settings, key), self.dimension(key)
                if isinstance(dimension, list) and None in dimension and value not in dimension:
                    value = None  # it has been filled in from the data
                if not (value in dimension if isinstance(dimension, list) else dimension.holds(value)):
                    return None
                choices |= self._point(key, value).choices
                continue
            found = ((name, option.locate(settings)) for name, option in self.options(key).items())
            name, inner = next((pair for pair in found if pair[1] is not None), (None, None))
            if inner is None:
                return None
            choices |= self._point(key, name).choices | inner
        return choices

    def _point(self, key: str, value: Any) -> Point:
        shown = not (_fixed(self.dimension(key)) and self.path and key in SETTINGS)
        return Point({self.path + key: value} if shown else {}, {key: value} if key in SETTINGS else {})

    def _points(self, key: str) -> list[Point]:
        if key not in SETTINGS:
            return [self._point(key, name) | point for name, o in self.options(key).items() for point in o.grid()]
        dimension = self.dimension(key)
        values = dimension if isinstance(dimension, list) else [dimension.low, dimension.high]
        return [self._point(key, value) for value in values]


def _fixed(dimension: Dimension) -> bool:
    return isinstance(dimension, list) and len(dimension) == 1


def checked(vary: Tree, prefix: str = "vary.") -> Tree:
    """The section with every value validated, and stepped ranges and single values made into lists."""
    tree: Tree = {}
    for key, given in vary.items():
        if given is None:
            continue
        if key == "network":
            raise UserError(f"{prefix}network: a search trains one kind of network; set trial.network")
        if key in SETTINGS:
            tree[key] = _values(key, given, prefix)
        elif isinstance(given, dict) and given and all(isinstance(option, dict) for option in given.values()):
            tree[key] = {name: checked(option, f"{prefix}{key}.{name}.") for name, option in given.items()}
        else:
            raise UserError(f"{prefix}{key}: unknown key. {suggest(prefix + key, (prefix + s for s in SETTINGS))}")
    return tree


def _values(key: str, given: Any, prefix: str) -> list[Any] | Tree:
    def valid(value: Any) -> Any:
        return getattr(validate(Settings, {key: value}, prefix), key)

    values = given if isinstance(given, list) else [given]
    if isinstance(given, dict):
        span = validate(Range, given, f"{prefix}{key}.")
        low, high = (Decimal(str(end)) for end in (span.low, span.high))
        if span.step is None:
            if key in listed_settings():
                raise UserError(f"{prefix}{key}: needs a list or a step, as each of its values is prepared beforehand")
            if not (low < high and (low > 0 or not span.log)):
                raise UserError(f"{prefix}{key}: needs low < high, and with log: true, low above 0")
            return {"low": valid(_number(low)), "high": valid(_number(high)), "log": span.log}
        step = Decimal(str(span.step))
        if span.log:
            raise UserError(f"{prefix}{key}: has a step and log: true; give one of them")
        if not 0 <= (high - low) / step < MAX_GRID:
            raise UserError(f"{prefix}{key}: needs low <= high, and at most {MAX_GRID:,} steps between them")
        values = [_number(low + step * i) for i in range(int((high - low) / step) + 1)]
    if not values:
        raise UserError(f"{prefix}{key}: is empty")
    return list(dict.fromkeys(map(valid, values)))


def _number(value: Decimal) -> float:
    return int(value) if value == int(value) else float(value)

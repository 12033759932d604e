"""The `vary` section: what a search may try.

Each key is a setting with a list of values or a distribution, or else a name of the user's own with options.
An option is a `vary` section itself, so its settings go together, and are searched only where it is chosen.
"""

import itertools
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
    """A setting's values as the user may give them: stepped, or with no step a distribution."""

    low: float
    high: float
    step: float | None = Field(None, gt=0)
    log: bool = False


@dataclass(frozen=True)
class Distribution:
    low: float  # both are ints for a whole-number setting
    high: float
    log: bool

    def __contains__(self, value: float | None) -> bool:
        return value is not None and self.low <= value <= self.high


@dataclass(frozen=True)
class Point:
    """One config of a space, or a part of one. `|` joins two parts."""

    choices: dict[str, Any]  # what was picked wherever there was a choice, by its path under `vary`
    values: dict[str, Any]  # the settings that this comes to

    def __or__(self, other: "Point") -> "Point":
        return Point(self.choices | other.choices, self.values | other.values)


Dimension = list[Any] | Distribution  # the options of a name are the list of their names


@dataclass(frozen=True)
class Space:
    tree: Tree  # as `checked` returns it
    path: str = ""  # of an option's own space, such as "training.sgd."

    def options(self, key: str) -> dict[str, "Space"]:
        """Return each option of a name as a space of its own. A setting has none."""
        if key in SETTINGS:
            return {}
        return {option: Space(tree, f"{self.path}{key}.{option}.") for option, tree in self.tree[key].items()}

    def dimension(self, key: str) -> Dimension:
        given = self.tree[key]
        return Distribution(**given) if key in SETTINGS and isinstance(given, dict) else list(given)

    def walk(self) -> Iterator[tuple[str, Dimension]]:
        """Yield every dimension with its path, those inside options too."""
        for key in self.tree:
            yield self.path + key, self.dimension(key)
            for option in self.options(key).values():
                yield from option.walk()

    @property
    def names(self) -> list[str]:
        """The settings that it varies, and the names that have options."""
        return list(dict.fromkeys(path.rpartition(".")[2] for path, _ in self.walk()))

    @property
    def continuous(self) -> bool:
        return any(isinstance(dimension, Distribution) for _, dimension in self.walk())

    @property
    def size(self) -> int:
        """The number of points in its grid."""
        size = 1
        for key in self.tree:
            if key in SETTINGS:
                size *= len(_grid_values(self.dimension(key)))
            else:
                size *= sum(option.size for option in self.options(key).values())
        return size

    def without(self, settings: Collection[str]) -> "Space":
        """Return the space that does not vary these settings, in any option."""
        tree = {}
        for key, given in self.tree.items():
            if key in settings:
                continue
            options = {name: option.without(settings).tree for name, option in self.options(key).items()}
            tree[key] = given if key in SETTINGS else options
        return Space(tree, self.path)

    def grid(self) -> Iterator[Point]:
        """Yield every combination. A distribution stands for its two ends."""
        for parts in itertools.product(*map(self._points, self.tree)):
            point = Point({}, {})
            for part in parts:
                point |= part
            yield point

    def sample(self, pick: Callable[[str, Dimension], Any]) -> Point:
        """Return the point that `pick(path, dimension)` leads to. It is asked wherever there is a choice."""
        point = Point({}, {})
        for key in self.tree:
            dimension = self.dimension(key)
            value = _grid_values(dimension)[0] if _has_one_value(dimension) else pick(self.path + key, dimension)
            point |= self._point(key, value)
            if key not in SETTINGS:
                point |= self.options(key)[value].sample(pick)
        return point

    def locate(self, settings: Settings) -> dict[str, Any] | None:
        """Return the choices that lead to these settings, or None if they lie outside this space."""
        choices: dict[str, Any] = {}
        for key in self.tree:
            found = self._locate_value(key, settings) if key in SETTINGS else self._locate_option(key, settings)
            if found is None:
                return None
            choices |= found
        return choices

    def allows(self, setting: str, value: Any) -> bool:
        """Tell whether it can give a setting this value, in any option."""
        return any(path.rpartition(".")[2] == setting and value in dimension for path, dimension in self.walk())

    def option_at(self, path: str, settings: Settings) -> str | None:
        """Return the option that holds these settings, of the name at a path. None means that no option does."""
        space, (*parents, name) = self, path.split(".")
        for key, option in zip(parents[::2], parents[1::2], strict=True):
            space = space.options(key)[option]
        return (space._locate_option(name, settings) or {}).get(path)

    def _locate_value(self, key: str, settings: Settings) -> dict[str, Any] | None:
        value, dimension = getattr(settings, key), self.dimension(key)
        if value in dimension:
            return self._point(key, value).choices
        if None in dimension:  # the value has been filled in from the data
            return self._point(key, None).choices
        return None

    def _locate_option(self, key: str, settings: Settings) -> dict[str, Any] | None:
        for name, option in self.options(key).items():
            inner = option.locate(settings)
            if inner is not None:
                return self._point(key, name).choices | inner
        return None

    def _point(self, key: str, value: Any) -> Point:
        if key not in SETTINGS:
            return Point({self.path + key: value}, {})
        set_by_its_option = bool(self.path) and _has_one_value(self.dimension(key))  # that is no choice of its own
        return Point({} if set_by_its_option else {self.path + key: value}, {key: value})

    def _points(self, key: str) -> list[Point]:
        if key in SETTINGS:
            return [self._point(key, value) for value in _grid_values(self.dimension(key))]
        return [self._point(key, name) | inner for name, option in self.options(key).items() for inner in option.grid()]


def _grid_values(dimension: Dimension) -> list[Any]:
    return dimension if isinstance(dimension, list) else [dimension.low, dimension.high]


def _has_one_value(dimension: Dimension) -> bool:
    return len(_grid_values(dimension)) == 1


def checked(vary: Tree, prefix: str = "vary.") -> Tree:
    """Return a `vary` section with every value validated, and stepped ranges and single values made into lists."""
    tree: Tree = {}
    for key, given in vary.items():
        if given is None:
            continue
        if key == "network":
            raise UserError(f"{prefix}network: a search trains one kind of network; set trial.network")
        if key in SETTINGS:
            tree[key] = _checked_values(key, given, prefix)
        elif isinstance(given, dict) and given and all(isinstance(option, dict) for option in given.values()):
            tree[key] = {name: checked(option, f"{prefix}{key}.{name}.") for name, option in given.items()}
        else:
            known = [prefix + setting for setting in SETTINGS]
            raise UserError(f"{prefix}{key}: unknown key. {suggest(prefix + key, known)}")
    return tree


def _checked_values(key: str, given: Any, prefix: str) -> list[Any] | Tree:
    """Return one setting's list of values, or its distribution."""

    def valid(value: Any) -> Any:
        return getattr(validate(Settings, {key: value}, prefix), key)

    if isinstance(given, dict):
        span = validate(Range, given, f"{prefix}{key}.")
        if span.step is None:
            _check_distribution(key, span, prefix)
            return {"low": valid(_number(span.low)), "high": valid(_number(span.high)), "log": span.log}
        values = _steps(span, prefix + key)
    else:
        values = given if isinstance(given, list) else [given]
    if not values:
        raise UserError(f"{prefix}{key}: is empty")
    return list(dict.fromkeys(map(valid, values)))


def _check_distribution(key: str, span: Range, prefix: str) -> None:
    if key in listed_settings():
        raise UserError(f"{prefix}{key}: needs a list or a step, as each of its values is prepared beforehand")
    if span.low >= span.high or (span.log and span.low <= 0):
        raise UserError(f"{prefix}{key}: needs low < high, and with log: true, low above 0")


def _steps(span: Range, key: str) -> list[float]:
    """Return the values of a stepped range. They are added up in decimals, so that 3 × 0.1 is 0.3."""
    if span.log:
        raise UserError(f"{key}: has a step and log: true; give one of them")
    low, high, step = (Decimal(str(number)) for number in (span.low, span.high, span.step))
    count = (high - low) / step
    if not 0 <= count < MAX_GRID:
        raise UserError(f"{key}: needs low <= high, and at most {MAX_GRID:,} steps between them")
    return [_number(low + step * index) for index in range(int(count) + 1)]


def _number(value: Decimal | float) -> float:
    """Return a whole number as an int, which a whole-number setting needs."""
    return int(value) if value == int(value) else float(value)

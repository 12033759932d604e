"""A search's config: the space file, then the demo's reductions, then the command line."""

import math
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

from pydantic import Field

from search.config.parse import Tree, flatten, merge, nest, parse_overrides, read_yaml, validate
from search.config.schema import Config
from trainables.errors import UserError, suggest
from trainables.settings import Settings, Strict

MAX_GRID = 10_000

# What makes the demo small enough for a laptop, with no download.
DEMO: Tree = {
    "tasks": ["acl"],
    "trial": {
        "backbone": "test_resnet",
        "pretrained": False,
        "epochs": 6,
        "batch_size": 8,
        "lr": 3e-3,
        "weight_decay": 1e-4,
    },
}


class Range(Strict):
    low: float
    high: float
    step: float = Field(gt=0)


def built_in_spaces() -> dict[str, Path]:
    package = Path(__file__).resolve().parents[1]
    folder = package / "spaces" if (package / "spaces").is_dir() else package.parent / "spaces"
    return {file.stem: file for file in sorted(folder.glob("*.yaml"))}


def load_config(arguments: Sequence[str]) -> tuple[Config, Tree]:
    """The validated config, and the settings that the demo changed (none on real data)."""
    typed = parse_overrides(arguments)
    name, space = _read_space(str(typed.get("space", Config().space)))
    varied = {**_section(space, "vary"), **_section(typed, "vary")}
    pinned = _section(typed, "trial")
    if both := sorted(pinned.keys() & _section(typed, "vary").keys()):
        raise UserError(f"trial.{both[0]} fixes the setting that vary.{both[0]} searches; give only one")
    demo: Tree = {}
    if not (typed.get("data") or space.get("data")):
        demo = {**DEMO, "trial": {key: value for key, value in DEMO["trial"].items() if key not in varied}}
    tree = merge(merge(space, demo), typed) | {"space": name}
    tree["vary"] = {key: values for key, values in _section(tree, "vary").items() if key not in pinned}
    shrunk = {key: value for key, value in flatten(demo).items() if key not in flatten(typed)}
    return _check(tree), shrunk


def _section(tree: Tree, key: str) -> Tree:
    section = tree.get(key) or {}
    if not isinstance(section, dict):
        raise UserError(f"{key}: should hold settings, as in {key}.augment_p, not {section!r}")
    return section


def _read_space(name: str) -> tuple[str, Tree]:
    spaces = built_in_spaces()
    path = spaces.get(name.lower()) or Path(name).expanduser()
    if not path.is_file():
        if path.suffix.lower() in (".yaml", ".yml"):
            raise UserError(f"space: {path} does not exist")
        raise UserError(f"space: there is none called '{name}'. {suggest(name, spaces)}")
    tree = {key: value for key, value in nest(read_yaml(path)).items() if value is not None}
    try:
        _check(tree)
    except UserError as error:
        raise UserError(f"{path}: {error}") from error
    for section, key in ((tree, "data"), (tree, "out"), (tree.get("trial", {}), "pretrained")):
        if isinstance(section.get(key), str):  # paths in a file are relative to that file
            section[key] = str(path.parent / Path(section[key]).expanduser())
    return path.stem, tree


def _check(tree: Tree) -> Config:
    vary = {key: _values(key, given) for key, given in _section(tree, "vary").items() if given is not None}
    if (size := math.prod(map(len, vary.values()))) > MAX_GRID:
        raise UserError(f"vary: the grid has {size:,} configs; the limit is {MAX_GRID:,}")
    config = validate(Config, tree | {"vary": vary})
    for plane, settings in config.per_plane.items():
        validate(Settings, settings, f"per_plane.{plane}.")
    return config


def _values(key: str, given: Any) -> list[Any]:
    """One setting's values, from a list, a stepped range or a single value."""
    values = given if isinstance(given, list) else [given]
    if isinstance(given, dict):
        validate(Settings, {key: getattr(Settings(), key, None)}, "vary.")
        low, high, step = (Decimal(str(x)) for x in validate(Range, given, f"vary.{key}.").model_dump().values())
        if not 0 <= (high - low) / step < MAX_GRID:
            raise UserError(f"vary.{key}: needs low <= high, and at most {MAX_GRID:,} steps between them")
        steps = (low + step * i for i in range(int((high - low) / step) + 1))
        values = [int(value) if value == int(value) else float(value) for value in steps]
    if not values:
        raise UserError(f"vary.{key}: is empty")
    return list(dict.fromkeys(getattr(validate(Settings, {key: value}, "vary."), key) for value in values))

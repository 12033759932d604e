"""From text to nested values, and from those to a validated model, with errors that name the key."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from kneetune.errors import UserError, raise_if_any, suggest
from kneetune.files import read_text

Tree = dict[str, Any]  # nested keys and values
# The values of these keys are taken as typed, since a folder may be called `2024` or `a: b`.
TEXT_KEYS = ("space", "data", "out", "labels", "base", "cluster", "storage", "roi.segmenter")
UNION_TAGS = ("bool", "str", "int", "float")  # that pydantic adds to the key of a value with several types
MAX_YAML_BYTES = 2**20


def parse_overrides(arguments: Sequence[str]) -> Tree:
    """Turn `key=value` arguments into a tree. A later one replaces an earlier one of the same key."""
    tree: Tree = {}
    for argument in arguments:
        key, equals, text = argument.partition("=")
        key = key.strip().lower()
        if not (key and equals):
            raise UserError(f"'{argument}' is not key=value, as in data=exams.csv or tasks=[acl,meniscus] (no spaces)")
        if not text.strip():
            raise UserError(f"{key}: has no value")
        if key.startswith("vary."):
            key, text = _vary_as_yaml(key, text.strip())
        tree = merge(tree, nest({key: _value(key, text)}))
    return tree


def _value(key: str, text: str) -> Any:
    if key in TEXT_KEYS or key.startswith("series."):
        return text
    try:
        return _plain(OmegaConf.from_dotlist([f"value={text}"]))["value"]
    except (yaml.YAMLError, OmegaConfBaseException) as error:
        raise UserError(f"{key}: cannot read '{text}'. A list is written [a,b], without spaces") from error


def _vary_as_yaml(key: str, text: str) -> tuple[str, str]:
    """Read `0,1` as a list, and `{low:0,high:1}` as a range, even once the shell has split that at its commas."""
    part_of_range = re.fullmatch(r"(low|high|step|log):([^,]+)", text)
    if part_of_range:
        return f"{key}.{part_of_range[1]}", part_of_range[2]
    if text.startswith("{"):
        return key, text.replace(":", ": ")
    if "," in text and not text.startswith("["):
        return key, f"[{text}]"
    return key, text


def read_yaml(path: Path) -> Tree:
    """Read a YAML mapping. Unlike PyYAML, OmegaConf reads `1e-5` as a number and refuses repeated keys."""
    text = read_text(path, MAX_YAML_BYTES)
    try:
        tree = _plain(OmegaConf.create(text))
    except (yaml.YAMLError, OmegaConfBaseException, AssertionError) as error:
        raise UserError(f"{path}: is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(tree, dict) or not tree:
        raise UserError(f"{path}: should hold 'key: value' lines")
    return tree


def _plain(config: Any) -> Any:
    return OmegaConf.to_container(config, resolve=False)  # `${...}` stays text


def nest(tree: dict[Any, Any]) -> Tree:
    """Lower-case the keys, and turn `a.b: 1` into `a: {b: 1}`."""
    nested: Tree = {}
    for key, value in tree.items():
        branch = nest(value) if isinstance(value, dict) else value
        for part in reversed(str(key).strip().lower().split(".")):
            branch = {part: branch}
        nested = merge(nested, branch)
    return nested


def merge(base: Tree, top: Tree) -> Tree:
    """Lay one tree over another, section by section."""
    merged = dict(base)
    for key, value in top.items():
        both_sections = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = merge(base[key], value) if both_sections else value
    return merged


def flatten(tree: Tree, prefix: str = "") -> Tree:
    """Turn `a: {b: 1}` into `a.b: 1`."""
    flat: Tree = {}
    for key, value in tree.items():
        if isinstance(value, dict):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def keys_of(model: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Yield every dotted key of a model, with its field."""
    for name, field in model.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from keys_of(field.annotation, f"{prefix}{name}.")
        elif not field.exclude:
            yield prefix + name, field


def validate[Model: BaseModel](model: type[Model], tree: Any, prefix: str = "", where: str = "") -> Model:
    """Validate a tree. For the errors, `prefix` is the key that it stands under, and `where` the file it came from."""
    try:
        return model.model_validate(tree)
    except ValidationError as error:
        known = [key for key, _ in keys_of(model, prefix)]
        problems: dict[str, str] = {}
        for details in error.errors():
            key, cause = _problem(details, prefix, known)
            problems.setdefault(key, cause)  # a value with several types fails once for each
        raise_if_any([f"{where}{key}: {cause}" for key, cause in problems.items()])
        raise


def _problem(details: ErrorDetails, prefix: str, known: list[str]) -> tuple[str, str]:
    """Put one of pydantic's errors in the user's terms: the key, and what is wrong with it."""
    location, value = details["loc"], details["input"]
    key = prefix + ".".join(map(str, location))
    if details["type"] == "extra_forbidden":
        key = next(iter(flatten({key: value})), key)  # the whole of `trail.epochs`, not just `trail`
        return key, f"unknown key. {suggest(key, known)}"
    if details["type"] == "missing":
        return key, "is required"

    if location and location[-1] in UNION_TAGS:
        key = key.rpartition(".")[0]
    if details["type"] == "model_type":
        cause = "should hold keys of its own"
    elif details["type"] == "literal_error":
        cause = f"should be {details['ctx']['expected']}"
    else:
        cause = details["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return key, f"{cause}, not {value!r:.80}"


def typed(value: object) -> str:
    """Write a value as the user would type it."""
    if value is None:
        return "null"
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, list):
        return f"[{','.join(map(typed, value))}]"
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e6:
        return str(int(value))
    return str(value)


def assignments(values: Mapping[str, object]) -> str:
    """Write keys and values as `key=value key=value`."""
    return " ".join(f"{key}={typed(value)}" for key, value in values.items())

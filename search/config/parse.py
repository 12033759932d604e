"""Text -> nested values -> a validated model, with errors that name the key."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from kneetune.errors import UserError, raise_if_any, suggest
from kneetune.files import read_text

Tree = dict[str, Any]
Model = TypeVar("Model", bound=BaseModel)
PATH_KEYS = (
    "space",
    "data",
    "out",
    "labels",
    "base",
    "cluster",
    "storage",
    "roi.segmenter",
)  # taken as typed: a folder may be called `2024` or `a: b`
UNION_TAGS = ("bool", "str", "int", "float")  # that pydantic adds to the key of a value with several types
MAX_YAML_BYTES = 2**20


def parse_overrides(arguments: Sequence[str]) -> Tree:
    tree: Tree = {}
    for argument in arguments:
        key, equals, text = argument.partition("=")
        key = key.strip().lower()
        if not (key and equals):
            raise UserError(f"'{argument}' is not key=value, as in data=exams.csv or tasks=[acl,meniscus] (no spaces)")
        if not text.strip():
            raise UserError(f"{key}: has no value")
        if key.startswith("vary."):
            key, text = _as_yaml(key, text.strip())
        try:
            value = (
                text
                if key in PATH_KEYS or key.startswith("series.")
                else _plain(OmegaConf.from_dotlist([f"value={text}"]))["value"]
            )
        except (yaml.YAMLError, OmegaConfBaseException) as error:
            raise UserError(f"{key}: cannot read '{text}'. A list is written [a,b], without spaces") from error
        tree = merge(tree, nest({key: value}))
    return tree


def _as_yaml(key: str, text: str) -> tuple[str, str]:
    """`0,1` is a list, and `{low:0,high:1}` a range, even once the shell has split it at its commas."""
    if part := re.fullmatch(r"(low|high|step|log):([^,]+)", text):
        return f"{key}.{part[1]}", part[2]
    if text.startswith("{"):
        return key, text.replace(":", ": ")
    return key, f"[{text}]" if "," in text and not text.startswith("[") else text


def read_yaml(path: Path) -> Tree:
    """A YAML mapping. Unlike PyYAML, OmegaConf reads `1e-5` as a number and refuses repeated keys."""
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
        value = nest(value) if isinstance(value, dict) else value
        for part in reversed(str(key).strip().lower().split(".")):
            value = {part: value}
        nested = merge(nested, value)
    return nested


def merge(base: Tree, top: Tree) -> Tree:
    merged = dict(base)
    for key, value in top.items():
        both = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = merge(base[key], value) if both else value
    return merged


def flatten(tree: Tree, prefix: str = "") -> Tree:
    flat: Tree = {}
    for key, value in tree.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def keys_of(model: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Every dotted key of a model."""
    for name, field in model.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from keys_of(field.annotation, f"{prefix}{name}.")
        elif not field.exclude:
            yield prefix + name, field


def validate(model: type[Model], tree: Any, prefix: str = "", where: str = "") -> Model:
    """`prefix` is the key that `tree` stands under, and `where` the file that it came from."""
    try:
        return model.model_validate(tree)
    except ValidationError as error:
        known = [key for key, _ in keys_of(model, prefix)]
        problems: dict[str, str] = {}
        for found in error.errors():
            key, value = prefix + ".".join(map(str, found["loc"])), found["input"]
            if found["type"] == "extra_forbidden":
                key = next(iter(flatten({key: value})), key)
                problems[key] = f"unknown key. {suggest(key, known)}"
            elif found["type"] == "missing":
                problems[key] = "is required"
            else:
                key = key.rpartition(".")[0] if found["loc"] and found["loc"][-1] in UNION_TAGS else key
                cause = found["msg"].removeprefix("Value error, ").removeprefix("Input ")
                if found["type"] == "model_type":
                    cause = "should hold keys of its own"
                elif found["type"] == "literal_error":
                    cause = f"should be {found['ctx']['expected']}"
                problems.setdefault(key, f"{cause}, not {value!r:.80}")
        raise_if_any([f"{where}{key}: {cause}" for key, cause in problems.items()])
        raise


def typed(value: object) -> str:
    """A value as the user would type it."""
    if isinstance(value, list):
        return f"[{','.join(map(typed, value))}]"
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e6:
        return str(int(value))
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def assignments(values: Mapping[str, object]) -> str:
    return " ".join(f"{key}={typed(value)}" for key, value in values.items())

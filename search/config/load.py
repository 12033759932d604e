"""A search's config: the space file, then the demo's reductions or a base run's keys, then the command line."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import kneetune
from kneetune.errors import UserError, suggest
from kneetune.kinds import kind_trained_by
from kneetune.search.config.parse import Tree, flatten, merge, nest, parse_overrides, read_yaml, validate
from kneetune.search.config.schema import Config
from kneetune.search.config.space import MAX_GRID, SETTINGS, Space, checked
from kneetune.trainables.settings import Settings

PAPERS_SPLITS = ["folds", "split"]  # under `paper`, they stand in for those keys where protocol=paper
# What a run takes from its base, so that its cells and splits are the same.
INHERITED = (
    "data",
    "tasks",
    "planes",
    "positive_from",
    "split",
    "folds",
    "protocol",
    "roi",
    "mask_axes",
    "mask_values",
)


def built_in_spaces() -> dict[str, Path]:
    folder = Path(kneetune.__file__).parent / "spaces"
    return {file.stem: file for file in sorted(folder.glob("*.yaml"))}


def space_file(name: str) -> Path:
    spaces = built_in_spaces()
    path = spaces.get(name.lower()) or Path(name).expanduser()
    if path.is_file():
        return path
    if path.suffix.lower() in (".yaml", ".yml"):
        raise UserError(f"space: {path} does not exist")
    raise UserError(f"space: there is none called '{name}'. {suggest(name, spaces)}")


def load_config(arguments: Sequence[str], inherit: bool = True) -> tuple[Config, Tree]:
    """The validated config, and the settings that the demo changed (none on real data).

    Without `inherit`, a base run is not opened: it may be on a cluster's head.
    """
    typed = parse_overrides(arguments)
    file = space_file(str(typed.get("space", Config().space)))
    space, own_demo = _read_space(file)
    pinned = _section(typed, "trial")
    if both := sorted(pinned.keys() & _section(typed, "vary").keys()):
        raise UserError(f"trial.{both[0]} fixes the setting that vary.{both[0]} searches; give only one")
    if (base := typed.get("base") or space.get("base")) and inherit:
        space = merge(space, _inherited(Path(base).expanduser()))
    demo: Tree = {}
    if not (typed.get("data") or space.get("data")):
        demo = merge(_demo(space, typed), own_demo)
    tree = merge(space, demo)
    paper = {key: _section(tree, "paper").pop(key) for key in PAPERS_SPLITS if key in _section(tree, "paper")}
    if str(merge(tree, typed).get("protocol")).lower() == "paper" and not base:
        tree = merge(tree, paper)
    vary = _vary(_section(tree, "vary"), _section(typed, "vary"))
    tree = merge(tree, typed) | {"space": file.stem, "vary": Space(checked(vary)).without(pinned).tree}
    if base:  # the winners stand in for the space's own recipe; `planning.base` lays these keys over them
        tree["base_overrides"] = merge({"trial": pinned}, {"per_plane": _section(typed, "per_plane")})
    if "epochs" in pinned and "fit_budget" not in typed:
        tree["fit_budget"] = False
    shrunk = {key: value for key, value in flatten(demo).items() if key not in flatten(typed)}
    return _check(tree), shrunk


def _section(tree: Tree, key: str) -> Tree:
    section = tree.get(key) or {}
    if not isinstance(section, dict):
        raise UserError(f"{key}: should hold settings, as in {key}.augment_p, not {section!r}")
    return section


def _vary(own: Tree, typed: Tree) -> Tree:
    """`vary.model=[mrnet]` keeps those of a name's options. A setting that is typed replaces the options' own."""
    chosen = {}
    for key, given in typed.items():
        if key not in SETTINGS and isinstance(own.get(key), dict) and isinstance(given, list | str):
            names = [str(name).lower() for name in (given if isinstance(given, list) else [given])]
            for name in names or [""]:
                if name not in own[key]:
                    raise UserError(f"vary.{key}: has no option '{name}'. {suggest(name, own[key])}")
            chosen[key] = {name: own[key][name] for name in names}
    merged = merge(own, typed) | chosen
    options = {key: given for key, given in merged.items() if key not in SETTINGS}
    return merged | Space(checked(options)).without(typed.keys() & SETTINGS).tree


def _demo(space: Tree, typed: Tree) -> Tree:
    network = merge(_section(space, "trial"), _section(typed, "trial")).get("network", Settings().network)
    demo = kind_trained_by(validate(Settings, {"network": network}, "trial.").network).demo
    varied = {*_section(space, "vary"), *_section(typed, "vary")}
    return demo | {"trial": {key: value for key, value in demo["trial"].items() if key not in varied}}


def _inherited(run: Path) -> Tree:
    if (run / "selection.yaml").is_file():
        raise UserError(
            f"base: {run} is a selection, and a base is one run: {read_yaml(run / 'selection.yaml')['runs']}"
        )
    if not (run / "config.yaml").is_file():
        raise UserError(f"base: {run} is not a run folder (it has no config.yaml)")
    config = _section(read_yaml(run / "config.yaml"), "config")
    return {key: config[key] for key in INHERITED if config.get(key) is not None}


def _read_space(path: Path) -> tuple[Tree, Tree]:
    """Its keys, and its `demo` section."""
    tree = {key: value for key, value in nest(read_yaml(path)).items() if value is not None}
    try:
        demo, paper = _section(tree, "demo"), dict(_section(tree, "paper"))
        tree.pop("demo", None)
        splits = {key: paper.pop(key) for key in PAPERS_SPLITS if key in paper}
        for variant in (tree, merge(tree, demo), merge(tree, splits)):
            _check(variant | {"paper": paper, "vary": checked(_section(variant, "vary"))})
    except UserError as error:
        raise UserError(f"{path}: {error}") from error
    weights: dict[str, Any] = tree.get("weights", {})
    paths = [(tree, "data"), (tree, "out"), (tree, "base"), (tree.get("trial", {}), "pretrained")]
    for section, key in [*paths, (tree.get("roi", {}), "segmenter"), *((weights, model) for model in weights)]:
        if isinstance(section.get(key), str):  # paths in a file are relative to that file
            section[key] = str(path.parent / Path(section[key]).expanduser())
    return tree, demo


def _check(tree: Tree) -> Config:
    space = Space(tree["vary"])
    config = validate(Config, tree)
    if not (config.trials or space.continuous) and space.size > MAX_GRID:
        raise UserError(f"vary: the grid has {space.size:,} configs; the limit is {MAX_GRID:,}. trials=50 samples it")
    given = {f"vary.{name}": name for name in space.names}
    given |= {f"trial.{name}": name for name in config.trial.model_dump(exclude_defaults=True)}
    for plane, settings in config.per_plane.items():
        changed = validate(Settings, settings, f"per_plane.{plane}.").model_dump(exclude_defaults=True)
        given |= {f"per_plane.{plane}.{name}": name for name in changed}
    for key, name in given.items():
        if name in config.trial.foreign() or (name == "network" and key != "trial.network"):
            raise UserError(f"{key}: does not apply to a search whose trial.network is {config.trial.network}")
    if config.asha.within and config.asha.within not in space.names and config.asha.within not in SETTINGS:
        raise UserError(
            f"asha.within: '{config.asha.within}' is not varied. {suggest(config.asha.within, space.names)}"
        )
    return _with_objective(config, "objective" in tree)


def _with_objective(config: Config, given: bool) -> Config:
    kind = kind_trained_by(config.trial.network)
    if not given:
        return config.model_copy(update={"objective": kind.objectives[0]})
    if config.objective not in kind.objectives:
        valid = ", ".join(kind.objectives)
        raise UserError(f"objective: '{config.objective}' cannot score a {kind.noun}; choose from {valid}")
    return config

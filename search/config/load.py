"""A search's config: the space file, then the demo's reductions or a base run's keys, then the command line."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import kneetune
from kneetune.errors import UserError, suggest
from kneetune.kinds import family_trained_by
from kneetune.search.config.parse import Tree, flatten, merge, nest, parse_overrides, read_yaml, validate
from kneetune.search.config.schema import Config
from kneetune.search.config.space import MAX_GRID, SETTINGS, Space, checked
from kneetune.trainables.settings import NETWORK_SETTINGS, Settings

PAPERS_SPLITS = ["folds", "split"]  # under `paper`, they stand in for those keys where protocol=paper
# What a run takes from its base, so that its cells and splits are the same.
INHERITED = [
    "data", "tasks", "planes", "positive_from", "kinds", "split", "folds", "protocol", "roi", "mask_axes",
    "mask_values",
]  # fmt: skip


def built_in_spaces() -> dict[str, Path]:
    folder = Path(kneetune.__file__).parent / "spaces"
    return {file.stem: file for file in sorted(folder.glob("*.yaml"))}


def space_file(name: str) -> Path:
    """Return the file that `space=` names: a built-in space, or else a path."""
    spaces = built_in_spaces()
    path = spaces.get(name.lower()) or Path(name).expanduser()
    if path.is_file():
        return path
    if path.suffix.lower() in (".yaml", ".yml"):
        raise UserError(f"space: {path} does not exist")
    raise UserError(f"space: there is none called '{name}'. {suggest(name, spaces)}")


def load_config(arguments: Sequence[str], inherit: bool = True) -> tuple[Config, Tree]:
    """Return the validated config, and the keys that the demo has changed (none on real data).

    Without `inherit`, a base run is not opened: it may be on a cluster's head.
    """
    typed = parse_overrides(arguments)
    typed_trial = _section(typed, "trial")
    # A setting that is typed is no longer searched, unless it is typed under `vary` too. Then it is the default.
    defaults = typed_trial.keys() & {key for key, given in _section(typed, "vary").items() if given is not None}
    pinned = typed_trial.keys() - defaults

    file = space_file(str(typed.get("space", Config().space)))
    tree, own_demo = _read_space(file)
    if tree.get("on_masks") and _asks_for_masks(tree, typed):
        return load_config([*arguments, f"space={tree['on_masks']}"], inherit)
    base = typed.get("base") or tree.get("base")
    if base and inherit:
        tree = merge(tree, _inherited(Path(base).expanduser()))
    demo: Tree = {}
    if not (typed.get("data") or tree.get("data")):
        demo = merge(_demo_of_family(tree, typed), own_demo)
        tree = merge(tree, demo)
    tree, papers_splits = _without_papers_splits(tree)
    if str(merge(tree, typed).get("protocol")).lower() == "paper" and not base:
        tree = merge(tree, papers_splits)

    vary = _merged_vary(_section(tree, "vary"), _section(typed, "vary"))
    tree = merge(tree, typed)
    tree["space"] = file.stem
    tree["vary"] = Space(checked(vary)).without(pinned).tree
    if "portfolio" in typed:
        _check_portfolio(_typed_recipes(tree["portfolio"], typed["portfolio"]), Space(checked(vary)))
    if base:  # its recommendations stand in for the space's own recipe, and `planning.base` lays these keys over them
        tree["base_overrides"] = {"trial": typed_trial, "per_plane": _section(typed, "per_plane")}
    tree["typed_defaults"] = sorted(defaults)
    tree["arguments"] = list(arguments)
    tree["typed_keys"] = list(flatten(typed))
    is_the_papers = str(tree.get("protocol")).lower() == "paper"
    if ("epochs" in typed_trial or is_the_papers) and "fit_budget" not in typed:
        tree["fit_budget"] = False
    shrunk = {key: value for key, value in flatten(demo).items() if key not in flatten(typed)}
    return _validated(tree), shrunk


def _asks_for_masks(space: Tree, typed: Tree) -> bool:
    """Tell whether the typed keys name another network than the space's own."""
    own = _section(space, "trial").get("network", Settings().network)
    return str(_section(typed, "trial").get("network", own)).lower() != own


def _section(tree: Tree, key: str) -> Tree:
    section = tree.get(key) or {}
    if not isinstance(section, dict):
        raise UserError(f"{key}: should hold settings, as in {key}.augment_p, not {section!r}")
    return section


def _without_papers_splits(tree: Tree) -> tuple[Tree, Tree]:
    """Take `paper.folds` and `paper.split` out of a tree, and return them beside what is left."""
    paper = dict(_section(tree, "paper"))
    splits = {key: paper.pop(key) for key in PAPERS_SPLITS if key in paper}
    return tree | {"paper": paper}, splits


def _merged_vary(own: Tree, typed: Tree) -> Tree:
    """Lay the typed `vary` keys over the space's own.

    `vary.model=[mrnet]` keeps only those of a name's options. A setting that is typed replaces the options' own.
    """
    merged = merge(own, typed)
    for name, given in typed.items():
        has_options = name not in SETTINGS and isinstance(own.get(name), dict)
        if has_options and isinstance(given, list | str):
            merged[name] = _kept_options(name, own[name], given)
    named = {name: options for name, options in merged.items() if name not in SETTINGS}
    return merged | Space(checked(named)).without(typed.keys() & SETTINGS).tree


def _kept_options(name: str, options: Tree, given: list[Any] | str) -> Tree:
    wanted = [str(option).lower() for option in (given if isinstance(given, list) else [given])]
    for option in wanted or [""]:  # an empty list is refused like an unknown option
        if option not in options:
            raise UserError(f"vary.{name}: has no option '{option}'. {suggest(option, options)}")
    return {option: options[option] for option in wanted}


def _demo_of_family(space: Tree, typed: Tree) -> Tree:
    """Return the keys that shrink a search for this network to a demo, but for the settings that are varied."""
    network = merge(_section(space, "trial"), _section(typed, "trial")).get("network", Settings().network)
    demo = family_trained_by(validate(Settings, {"network": network}, "trial.").network).demo
    varied = {*_section(space, "vary"), *_section(typed, "vary")}
    return demo | {"trial": {name: value for name, value in demo["trial"].items() if name not in varied}}


def _inherited(run: Path) -> Tree:
    if (run / "selection.yaml").is_file():
        runs = read_yaml(run / "selection.yaml").get("runs")
        raise UserError(f"base: {run} is a selection, and a base is one run: {runs}")
    if not (run / "config.yaml").is_file():
        raise UserError(f"base: {run} is not a run folder (it has no config.yaml)")
    config = _section(read_yaml(run / "config.yaml"), "config")
    inherited = {key: config[key] for key in INHERITED if config.get(key) is not None}
    # A network for each task can start from the base's one for all, but one for all has no single winner to start from.
    return inherited if config.get("multitask") else inherited | {"multitask": False}


def _read_space(path: Path) -> tuple[Tree, Tree]:
    """Return a space file's keys and its `demo` section. It is checked as it stands, as a demo, and as its paper's."""
    tree = {key: value for key, value in nest(read_yaml(path)).items() if value is not None}
    try:
        demo = _section(tree, "demo")
        tree.pop("demo", None)
        plain, papers_splits = _without_papers_splits(tree)
        for variant in (plain, merge(plain, demo), merge(plain, papers_splits)):
            _validated(variant | {"paper": plain["paper"], "vary": checked(_section(variant, "vary"))})
        _check_portfolio(plain.get("portfolio"), Space(checked(_section(plain, "vary"))))
    except UserError as error:
        raise UserError(f"{path}: {error}") from error

    for section, key in path_keys(tree):
        section[key] = str(path.parent / Path(section[key]).expanduser())  # paths in a file are relative to it
    return tree, demo


def path_keys(tree: Tree) -> list[tuple[Tree, str]]:
    """Return the section and the key of each path of a file or folder in a config's tree."""
    places = [(tree, "data"), (tree, "out"), (tree, "base")]
    places += [(tree.get("trial", {}), "pretrained"), (tree.get("roi", {}), "segmenter")]
    places += [(tree["weights"], model) for model in tree.get("weights", {})]
    return [(section, key) for section, key in places if isinstance(section.get(key), str)]


def _validated(tree: Tree) -> Config:
    space = Space(tree["vary"])
    config = validate(Config, tree)
    if not (config.trials or space.continuous) and space.size > MAX_GRID:
        raise UserError(f"vary: the grid has {space.size:,} configs; the limit is {MAX_GRID:,}. trials=50 samples it")
    _refuse_foreign_settings(config, space)
    within = config.asha.within
    if within and within not in space.names and within not in SETTINGS:
        raise UserError(f"asha.within: '{within}' is not varied. {suggest(within, space.names)}")

    family = family_trained_by(config.trial.network)
    valid = dict.fromkeys(metric for kind in family.kinds for metric in kind.objectives)
    if config.objective and config.objective not in valid:
        raise UserError(f"objective: '{config.objective}' cannot score a {family.noun}; choose from {', '.join(valid)}")
    return config


def _typed_recipes(portfolio: Any, typed: Any) -> Any:
    """Return the recipes that typed keys have touched. The others drop out if a typed `vary` excludes them."""
    return {name: portfolio.get(name) for name in typed} if isinstance(typed, dict) else portfolio


def _check_portfolio(portfolio: Any, space: Space) -> None:
    """Refuse a recipe of a portfolio that names no network, or is no point of the space."""
    if portfolio is None:
        return
    if not isinstance(portfolio, dict) or not all(isinstance(entry, dict | None) for entry in portfolio.values()):
        raise UserError("portfolio: should hold recipes, as in portfolio.fast.backbone=resnet18.tv_in1k, or be null")
    for name, entry in portfolio.items():
        if entry is None:
            continue
        if entry.keys().isdisjoint(NETWORK_SETTINGS):
            raise UserError(f"portfolio.{name}: names no network; give it one of {', '.join(NETWORK_SETTINGS)}")
        validate(Settings, entry, f"portfolio.{name}.")
        for setting, value in entry.items():
            if not space.allows(setting, value):
                raise UserError(f"portfolio.{name}.{setting}: {value} is not among the values of vary.{setting}")


def _refuse_foreign_settings(config: Config, space: Space) -> None:
    """Refuse a setting that belongs to another network than the search's, wherever it is given."""
    given = {f"vary.{name}": name for name in space.names}  # each key, with its setting
    given |= {f"trial.{name}": name for name in config.trial.model_dump(exclude_defaults=True)}
    for plane, settings in config.per_plane.items():
        changed = validate(Settings, settings, f"per_plane.{plane}.").model_dump(exclude_defaults=True)
        given |= {f"per_plane.{plane}.{name}": name for name in changed}
    for key, name in given.items():
        if name in config.trial.foreign() or (name == "network" and key != "trial.network"):
            raise UserError(f"{key}: does not apply to a search whose trial.network is {config.trial.network}")

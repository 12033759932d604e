"""A portfolio is a space's list of strong recipes. This module says which of them a cell can use."""

from collections.abc import Collection
from typing import Any

from kneetune.search.config.schema import Config
from kneetune.search.config.space import Space
from kneetune.trainables.settings import NETWORK_SETTINGS, Settings

Entry = dict[str, Any]  # the settings that one recipe lays over the space's `trial`


def usable_entries(config: Config, space: Space, recipe: Settings) -> list[Entry]:
    """Return the recipes whose network the user's keys allow, strongest first, without the settings that are fixed.

    `space` and `recipe` are the cell's own. Every entry that is returned names the same settings.
    """
    if config.base or recipe.pretrained is not True:  # their rates suit their own pretrained weights
        return []
    given = [entry for entry in (config.portfolio or {}).values() if entry]
    names = {name for entry in given for name in entry}
    usable = []
    for entry in given:
        settings = Settings.model_validate(recipe.model_dump() | entry)
        is_from_scratch = config.weights.get(model_of(settings.backbone)) is False
        if not is_from_scratch and all(_is_allowed(name, settings, space, recipe) for name in NETWORK_SETTINGS):
            usable.append(settings.model_dump(include=names & set(space.names)))
    return usable


def without_backbones(config: Config, backbones: Collection[str]) -> Config:
    """Return the config that does not search these backbones. The portfolio's recipes for them then drop out."""
    kept = [backbone for backbone in config.vary["backbone"] if backbone not in backbones]
    return config.model_copy(update={"vary": config.vary | {"backbone": kept}})


def model_of(backbone: str) -> str:
    """Return a backbone's name without the tag of its weights."""
    return backbone.partition(".")[0]


def _is_allowed(name: str, entry: Settings, space: Space, recipe: Settings) -> bool:
    value = getattr(entry, name)
    return space.allows(name, value) if name in space.names else value == getattr(recipe, name)

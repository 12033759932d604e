"""Exports of format version 1, read as version 2. Their files are never changed."""

from collections.abc import Callable
from typing import Any

from kneetune.files import digest
from kneetune.runs.migration import FIRST_DEFAULTS, upgrade_trial

Content = dict[str, Any]


def upgrade_export_file(content: Content, read_beside: Callable[[str], Content]) -> Content:
    """Return a YAML file's content in the current format. `read_beside` reads another file of the same export."""
    if content.get("version") != 1:
        return content
    upgraded = content | {"version": 2, "complete": True}
    if content["format"] == "kneetune-ensemble":
        names = {item["model"] for task in content["tasks"].values() for item in task["inputs"]}
        return upgraded | {"id": _id([read_beside(name) for name in names])}

    cell, settings = upgrade_trial(content["cell"], content["trial"])
    weights = dict(content["weights"])
    weights["replicas"] = weights.pop("members")
    return upgraded | {"id": _id([content]), "cell": cell, "trial": settings, "weights": weights, "seen": None}


def _id(members: list[Content]) -> str:
    """Return the digest by which version 1 named a segmenter, in the runs and exports that crop by it."""
    described = []
    for member in members:
        changed = {name: value for name, value in member["trial"].items() if value != FIRST_DEFAULTS.get(name)}
        described.append((member["weights"]["sha256"], changed))
    return digest(sorted(described, key=lambda pair: pair[0]))

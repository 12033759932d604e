"""A joined cluster's nodes: what they offer, and whether each can do a trial's work."""

import math
from collections.abc import Collection
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from kneetune.cache import cache_root
from kneetune.errors import UserError, raise_if_any
from kneetune.runs.description import library_versions
from kneetune.runs.storage import Storage
from kneetune.search.execution.cluster.find import bootstrap_config
from kneetune.search.execution.resources import Machine

MATCHED = ("torch", "timm", "albumentations")  # another version of these trains another model


def machines() -> list[Machine]:
    """The nodes that are up; or, where a cloud autoscales, the head and all the workers that it may launch."""
    config, nodes = bootstrap_config() or {}, _alive()
    if config.get("provider", {}).get("type", "local") == "local":
        return [_machine(node["Resources"]) for node in nodes]
    kinds = [kind for name, kind in config["available_node_types"].items() if name != config["head_node_type"]]
    workers = [_machine(kind.get("resources", {})) for kind in kinds for _ in range(kind.get("max_workers", 0))]
    heads = [_machine(node["Resources"]) for node in nodes if "node:__internal_head__" in node["Resources"]]
    return heads + workers[: config.get("max_workers")]


def driver_alone() -> bool:
    return len(machines()) == 1


def check_nodes(storage: Storage | None, entries: Collection[str]) -> None:
    """Every node that is up fetches the data and the weights now, so that a fault shows before any training."""
    token, nodes = storage and storage.check(), [node for node in _alive() if node["Resources"].get("CPU")]
    check = ray.remote(num_cpus=0, max_calls=1, max_retries=0)(_check_node)
    tasks = [
        check.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)).remote(
            storage, token, sorted(entries), library_versions()
        )
        for node in nodes
    ]
    problems = []
    for node, task in zip(nodes, tasks, strict=True):
        try:
            ray.get(task)
        except ray.exceptions.RayError as error:
            if node["NodeID"] in {other["NodeID"] for other in _alive()}:  # a node that was lost meanwhile is no fault
                cause = " ".join(str(getattr(error, "cause", error)).split())[-400:]
                problems.append(f"node {node['NodeManagerAddress']}: {cause}")
    if storage and token:
        storage.delete(token)
    raise_if_any(problems)


def _check_node(storage: Storage | None, token: str | None, entries: list[str], versions: dict[str, str]) -> None:
    own = library_versions()
    for name in MATCHED:
        if own[name].partition("+")[0] != versions[name].partition("+")[0]:
            raise UserError(f"has {name} {own[name]}, and the driver {versions[name]}; install the same on all")
    if storage:
        storage.delete(storage.check(token))
    for entry in entries:
        if storage:
            storage.fetch(entry)
        elif not (cache_root() / entry).exists():
            raise UserError("does not see the driver's cache, so storage= is needed")


def _alive() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def _machine(resources: dict[str, float]) -> Machine:
    return Machine(int(resources.get("CPU", 0)), int(resources.get("GPU", 0)), resources.get("memory", math.inf))

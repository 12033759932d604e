"""This module asks a joined cluster's nodes what they offer, and checks that each can do a trial's work."""

import math
from collections.abc import Collection
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from kneetune.cache import cache_root, verified
from kneetune.errors import UserError, raise_if_any
from kneetune.runs.description import library_versions
from kneetune.runs.storage import Storage
from kneetune.search.execution.checkup import Finding, check_up
from kneetune.search.execution.cluster.node_files import bootstrap_config
from kneetune.search.execution.cluster.places import ClusterConfig
from kneetune.search.execution.cluster.remote_calls import any_cpu_in_use, wait_for
from kneetune.search.execution.resources import Machine, Share
from kneetune.trainables.settings import Settings

MATCHED_LIBRARIES = ("torch", "timm", "albumentations")  # another version of these trains another model


def machines() -> list[Machine]:
    """Return the nodes that are up; or, where a cloud autoscales, the head and all the workers that it may launch."""
    config = bootstrap_config()
    nodes = _alive_nodes()
    autoscales = config.get("provider", {}).get("type", "local") != "local"
    if not autoscales:
        return [_machine(node["Resources"]) for node in nodes.values()]
    head = nodes[ray.get_runtime_context().get_node_id()]  # only the head has the config, so this node is the head
    return [_machine(head["Resources"]), *_launchable_workers(config)]


def driver_alone() -> bool:
    """Tell whether the driver's node is the only one that there can be."""
    return len(machines()) == 1


def check_nodes(storage: Storage | None, entries: Collection[str]) -> None:
    """Have every node that is up fetch these cache entries now, so that a fault shows before any training."""
    probe = storage.check() if storage else None  # a file in the storage, which each node must see
    check = ray.remote(num_cpus=0, max_calls=1, max_retries=0)(_check_node)
    checks = {}
    for node_id, node in _alive_nodes().items():
        if node["Resources"].get("CPU"):
            check_there = check.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node_id, soft=False))
            checks[node_id] = check_there.remote(storage, probe, sorted(entries), library_versions())
    problems = []
    for node_id, outcome in checks.items():
        try:
            ray.get(outcome)
        except ray.exceptions.RayError as error:
            if failed_node := _alive_nodes().get(node_id):  # a node that was lost meanwhile is no fault
                cause = str(getattr(error, "cause", error))
                problems.append(f"node {failed_node['NodeManagerAddress']}: {' '.join(cause.split())[-400:]}")
    if storage and probe:
        storage.delete(probe)
    raise_if_any(problems)


def check_up_nodes(timed: Settings, storage: Storage | None) -> dict[str, dict[str, list[Finding]]]:
    """Give every node that is up a checkup, all at once, and return the findings by the node's address.

    Where a cloud has yet to launch any GPU, one worker is asked for.
    """
    if any_cpu_in_use():
        raise UserError("the cluster is at work, and a checkup would disturb it; try again once it is idle")
    call = ray.remote(max_calls=1, max_retries=0)(check_up)
    calls = {}
    nodes = {node_id: node for node_id, node in _alive_nodes().items() if node["Resources"].get("CPU")}
    for node_id, node in nodes.items():
        whole = _machine(node["Resources"])
        there = NodeAffinitySchedulingStrategy(node_id, soft=False)
        on_node = call.options(num_cpus=whole.cpus, num_gpus=whole.gpus, scheduling_strategy=there)
        name = node["NodeManagerAddress"]
        calls[f"{name}, {node_id[:8]}" if name in calls else name] = on_node.remote(timed, storage)
    if any(machine.gpus for machine in machines()) and not any("GPU" in node["Resources"] for node in nodes.values()):
        calls["a newly launched worker"] = call.options(num_cpus=1, num_gpus=1).remote(timed, storage)
    return {name: _findings_of(outcome) for name, outcome in calls.items()}


def _findings_of(outcome: Any) -> dict[str, list[Finding]]:
    try:
        return wait_for(outcome, Share(cpus=1, gpus=1, slots=1))
    except UserError as error:
        return {"no answer": [Finding("start", str(error), is_sound=False)]}


def _check_node(
    storage: Storage | None, probe: str | None, entries: list[str], driver_versions: dict[str, str]
) -> None:
    """Check the node that this runs on: its libraries, its view of the storage, and its cache."""
    versions = library_versions()
    for name in MATCHED_LIBRARIES:
        if _release(versions[name]) != _release(driver_versions[name]):
            raise UserError(
                f"has {name} {versions[name]}, and the driver {driver_versions[name]}; install the same on all"
            )
    if storage:
        own_probe = storage.check(probe)
        storage.delete(own_probe)
    for entry in entries:
        if storage:
            storage.fetch(entry)
        elif (cache_root() / entry).exists():
            verified(entry)
        else:
            raise UserError("does not see the driver's cache, so storage= is needed")


def _release(version: str) -> str:
    """Drop the name of the build: 2.9.0+cpu and 2.9.0+cu130 are one release."""
    return version.partition("+")[0]


def _alive_nodes() -> dict[str, dict[str, Any]]:
    """Return Ray's description of each node that is up, by its id."""
    return {node["NodeID"]: node for node in ray.nodes() if node["Alive"]}


def _launchable_workers(config: ClusterConfig) -> list[Machine]:
    workers: list[Machine] = []
    for name, node_type in config["available_node_types"].items():
        if name != config["head_node_type"]:
            machine = _machine(node_type.get("resources", {}))
            workers.extend(machine for _ in range(node_type.get("max_workers", 0)))
    return workers[: config.get("max_workers")]


def _machine(resources: dict[str, float]) -> Machine:
    return Machine(
        cpus=int(resources.get("CPU", 0)),
        gpus=int(resources.get("GPU", 0)),
        memory=resources.get("memory", math.inf),
    )

"""This module decides where a search runs. docs/cluster.md lists the rules in their order."""

import os
from pathlib import Path

from kneetune.errors import UserError
from kneetune.search.execution.cluster.credentials import use_heads_credentials
from kneetune.search.execution.cluster.launched import is_cluster_config, known_configs, look_up, unaccounted_files
from kneetune.search.execution.cluster.node_files import (
    bootstrap_config,
    head_address,
    head_storage,
    is_ours,
    read_config,
)
from kneetune.search.execution.cluster.places import Joined, Remote


def find_cluster(choice: str | None) -> Joined | Remote | None:
    """Return the cluster to run on, or None for a Ray of the command's own. `choice` is the key `cluster`."""
    use_heads_credentials()
    if choice:
        return _chosen(choice)
    if address := os.environ.get("RAY_ADDRESS"):
        return _at_ray_address(address)
    if is_ours(bootstrap_config()):  # this machine is a head
        address = head_address()
        return Joined(address, head_storage()) if address else None
    return _only_launched()


def remembered(name: str) -> Remote:
    """Return the cluster that an earlier command submitted to."""
    if _is_dashboard(name):
        return Remote(name, dashboard=name)
    config = known_configs().get(name)
    cluster = look_up(config) if config else None
    if cluster is None:
        raise UserError(f"the cluster '{name}' is no longer launched")
    return cluster


def _is_dashboard(address: str) -> bool:
    return address.startswith(("http://", "https://"))


def _chosen(choice: str) -> Remote | None:
    if choice.lower() == "none":
        return None
    if _is_dashboard(choice):
        return Remote(choice, dashboard=choice)
    path = Path(choice).expanduser()
    if not path.is_file():
        raise UserError(f"cluster: {path} does not exist; give a cluster's YAML, a dashboard's address, or none")
    config = read_config(path)
    if not is_cluster_config(config):
        raise UserError(f"{path}: is not a Ray cluster's YAML (it needs cluster_name, provider and auth)")
    cluster = look_up(config, ask_head=True)
    if cluster is None:
        raise UserError(f"cluster: {choice} is not launched; run `ray up {choice}`")
    return cluster


def _at_ray_address(address: str) -> Joined | Remote | None:
    if address == "local":
        return None
    if address.startswith("ray://"):
        raise UserError(f"RAY_ADDRESS: Tune cannot run over {address}; give the dashboard's http:// address")
    if _is_dashboard(address):
        return Remote(address, dashboard=address)
    return Joined(address, head_storage())


def _only_launched() -> Remote | None:
    """Return the one cluster that was launched from this account and is still running, if there is one."""
    looked_up = [look_up(config) for config in known_configs().values()]
    running = [cluster for cluster in looked_up if cluster]
    if len(running) > 1:
        names = " and ".join(cluster.name for cluster in running)
        raise UserError(f"cluster: {names} are launched; name one's YAML, or none")
    if running:
        return running[0]
    for file in unaccounted_files():
        print(
            f"Running on THIS MACHINE: no launch of {file} is known here, and a reboot erases Ray's record of one. "
            f"If that cluster is up, pass cluster={file}. cluster=none leaves out this line."
        )
    return None

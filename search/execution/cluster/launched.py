"""This module knows which clusters `ray up` has launched from this account.

Ray keeps that in the temporary folder, which a reboot clears. So a cluster that was once seen running also gets a
note in the cache. Only local files are read, except that a cloud is asked about a cluster that was launched there,
and a head about a cluster that the user has named.
"""

import json
import os
import tempfile
from pathlib import Path

from kneetune.cache import cache_root
from kneetune.errors import DamagedFile, UserError
from kneetune.files import digest, write_text
from kneetune.home import is_readable_file
from kneetune.search.execution.cluster.credentials import choose_launch_credentials
from kneetune.search.execution.cluster.node_files import OUR_MOUNT, is_ours, ray_folder, read_config
from kneetune.search.execution.cluster.places import ClusterConfig, Remote
from kneetune.search.execution.cluster.ssh import runs_ray

PLACEHOLDER = "YOUR_"  # each of the shipped cluster files holds it, until it is edited
LAUNCH_AGAIN = "delete it, and if its cluster is still up, run `ray up --no-restart` on the cluster's YAML"


def notes_folder() -> Path:
    """Return the folder of the cache that holds the notes on clusters and on their jobs."""
    return cache_root() / "clusters"


def is_cluster_config(content: object) -> bool:
    """Tell whether this has the keys by which a cluster is looked up."""
    if not isinstance(content, dict) or not {"cluster_name", "provider", "auth"} <= content.keys():
        return False
    provider = content["provider"]
    if not isinstance(provider, dict) or "type" not in provider:
        return False
    return provider["type"] != "local" or "head_ip" in provider


def known_configs() -> dict[str, ClusterConfig]:
    """Return, by name, the newest config of each kneetune cluster that may be running."""
    cached = _cached_by_ray()
    superseded = {_note_file(config) for config in cached}
    notes = [_read_note(file) for file in notes_folder().glob("*.json") if file not in superseded]
    oldest_first = [*_in_working_folder(), *notes, *cached]
    return {config["cluster_name"]: config for config in oldest_first}


def unaccounted_files() -> list[Path]:
    """Return the cluster files in the working folder that are filled in, but of whose launch or end nothing is known.

    A reboot between `ray up` and the first search leaves things so.
    """
    known = {config["cluster_name"] for config in _cached_by_ray()}
    found = []
    for file in [Path("cluster.yaml"), *sorted(Path("clusters").glob("*.yaml"))]:
        try:
            config = _our_config(file)
        except UserError:  # it is still being edited, and `ray up` could not have read it either
            continue
        if config and _is_filled_in(config) and config["cluster_name"] not in known and not _has_record(config):
            found.append(file)
    return found


def look_up(config: ClusterConfig, ask_head: bool = False) -> Remote | None:
    """Return the cluster that this config describes, if it is running, and bring its note up to date.

    With `ask_head`, the head of one's own machines is asked where this machine has no record of it.
    """
    if config["provider"]["type"] == "local":
        head = _own_machines_head(config, ask_head)
    else:
        head, config = _cloud_head(config)
    if head is None:
        _note_file(config).unlink(missing_ok=True)
        return None
    write_text(_note_file(config), json.dumps(config))
    return Remote(config["cluster_name"], head=head, config=config)


def _note_file(config: ClusterConfig) -> Path:
    return notes_folder() / f"{digest(config['cluster_name'])}.json"


def _read_note(file: Path) -> ClusterConfig:
    try:
        config = json.loads(file.read_bytes())
    except ValueError as error:
        raise DamagedFile(file, LAUNCH_AGAIN) from error
    if not is_cluster_config(config):
        raise DamagedFile(file, LAUNCH_AGAIN)
    return config


def _cached_by_ray() -> list[ClusterConfig]:
    """Return the kneetune configs that `ray up` has cached for this account, the newest last."""
    files = Path(tempfile.gettempdir()).glob("ray-config-*")
    own_files = [file for file in files if file.lstat().st_uid == os.getuid()]
    configs = []
    for file in sorted(own_files, key=lambda file: file.lstat().st_mtime):
        try:
            config = json.loads(file.read_bytes())["config"]
        except (OSError, ValueError, KeyError, TypeError):
            continue  # it is another version's, or half written
        if is_cluster_config(config) and is_ours(config):
            configs.append(config)
    return configs


def _in_working_folder() -> list[ClusterConfig]:
    """Return the working folder's cluster.yaml if it may have been launched without Ray's cache of configs."""
    anything_launched = any(ray_folder().glob("cluster-*.state"))
    config = _our_config(Path("cluster.yaml")) if anything_launched else None
    return [config] if config and config["provider"]["type"] == "local" else []


def _our_config(file: Path) -> ClusterConfig | None:
    """Read a file if it describes a kneetune cluster. Any other file is none of kneetune's business."""
    if not (is_readable_file(file) and OUR_MOUNT in file.read_text(errors="replace")):
        return None
    config = read_config(file)
    return config if is_cluster_config(config) and is_ours(config) else None


def _is_filled_in(config: ClusterConfig) -> bool:
    return PLACEHOLDER not in str(config)


def _state_file(config: ClusterConfig) -> Path:
    return ray_folder() / f"cluster-{config['cluster_name']}.state"


def _has_record(config: ClusterConfig) -> bool:
    return _state_file(config).is_file() or _note_file(config).exists()


def _own_machines_head(config: ClusterConfig, ask_head: bool) -> str | None:
    """Return the head's address if Ray's state file says that it is running. Without that file, the note decides."""
    provider, state_file = config["provider"], _state_file(config)
    head = provider.get("external_head_ip", provider["head_ip"])
    if state_file.is_file():
        try:
            nodes = json.loads(state_file.read_bytes())
        except ValueError as error:
            raise DamagedFile(state_file, LAUNCH_AGAIN) from error
        running = nodes.get(provider["head_ip"], {}).get("state") == "running"
    elif _note_file(config).exists():
        running = True
    else:
        remote = Remote(config["cluster_name"], head=head, config=config)
        running = ask_head and _is_filled_in(config) and runs_ray(remote)
    return head if running else None


def _cloud_head(config: ClusterConfig) -> tuple[str | None, ClusterConfig]:
    """Ask the cloud for the head's address. Return it with the config, in which the SSH key is now filled in."""
    choose_launch_credentials(config["provider"]["type"])
    from ray.autoscaler import sdk

    try:
        head = sdk.get_head_node_ip(config)
        if "ssh_private_key" not in config["auth"]:
            config = sdk.bootstrap_config(config)
        return head, config
    except Exception as error:  # each cloud's library has its own kinds
        taken_down = isinstance(error, RuntimeError) and "not found" in str(error)
        if not taken_down:
            raise UserError(
                f"the cluster '{config['cluster_name']}' cannot be looked up ({error}); cluster=none runs without it"
            ) from error
    # Without Ray's cached config, no later command asks the cloud again.
    if cached := config["provider"].get("_config_cache_path"):
        Path(cached).unlink(missing_ok=True)
    return None, config

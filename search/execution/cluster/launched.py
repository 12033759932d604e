"""This module knows which clusters `ray up` has launched from this account.

Ray keeps that in the temporary folder, which a reboot clears. So a cluster that was once seen running also gets a
note in the cache. Only local files are read, except that a cloud is asked about a cluster that was launched there.
"""

import json
import os
import tempfile
from pathlib import Path

from kneetune.cache import cache_root
from kneetune.errors import DamagedFile, UserError
from kneetune.files import digest, write_text
from kneetune.search.execution.cluster.node_files import OUR_MOUNT, is_ours, ray_folder, read_config
from kneetune.search.execution.cluster.places import ClusterConfig, Remote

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


def look_up(config: ClusterConfig) -> Remote | None:
    """Return the cluster that this config describes, if it is running, and bring its note up to date."""
    if config["provider"]["type"] == "local":
        head = _own_machines_head(config)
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
    file = Path("cluster.yaml")
    anything_launched = any(ray_folder().glob("cluster-*.state"))
    if not (anything_launched and file.is_file() and OUR_MOUNT in file.read_text(errors="replace")):
        return []
    config = read_config(file)
    if is_cluster_config(config) and is_ours(config) and config["provider"]["type"] == "local":
        return [config]
    return []


def _own_machines_head(config: ClusterConfig) -> str | None:
    """Return the head's address if Ray's state file says that it is running. Without that file, the note decides."""
    provider = config["provider"]
    state_file = ray_folder() / f"cluster-{config['cluster_name']}.state"
    if state_file.is_file():
        try:
            nodes = json.loads(state_file.read_bytes())
        except ValueError as error:
            raise DamagedFile(state_file, LAUNCH_AGAIN) from error
        running = nodes.get(provider["head_ip"], {}).get("state") == "running"
    else:
        running = _note_file(config).exists()
    return provider.get("external_head_ip", provider["head_ip"]) if running else None


def _cloud_head(config: ClusterConfig) -> tuple[str | None, ClusterConfig]:
    """Ask the cloud for the head's address. Return it with the config, in which the SSH key is now filled in."""
    os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
    os.environ.setdefault("NO_GCE_CHECK", "true")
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

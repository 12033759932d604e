"""Where a search is to run. It reads local files alone, and asks a cloud only about a cluster launched there."""

import json
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from kneetune.cache import cache_root
from kneetune.errors import UserError
from kneetune.files import digest, read_text, write_text

BOOTSTRAP = "~/ray_bootstrap_config.yaml"  # `ray up` leaves it on the head
STORAGE = "~/kneetune/storage"  # and clusters/node.sh this
OUR_MOUNT = "~/kneetune/search"
Tree = dict[str, Any]


@dataclass(frozen=True)
class Joined:
    """This machine is a node of the cluster, and the driver runs here."""

    address: str
    storage: str | None


@dataclass(frozen=True)
class Remote:
    """The driver runs on the cluster's head: one that `ray up` launched, or one with a dashboard to submit to."""

    name: str
    dashboard: str | None = None
    head: str | None = None
    config: Tree | None = None


def find_cluster(choice: str | None) -> Joined | Remote | None:
    """`choice` is the key `cluster`. None is returned for a Ray of the command's own."""
    if choice and choice.lower() == "none":
        return None
    if choice and choice.startswith(("http://", "https://")):
        return Remote(choice, dashboard=choice)
    if choice:
        config = _read(Path(choice).expanduser())
        return _launched(config) or _refuse(f"cluster: {choice} is not launched; run `ray up {choice}`")
    if address := os.environ.get("RAY_ADDRESS"):
        if address.startswith("ray://"):
            raise UserError(f"RAY_ADDRESS: Tune cannot run over {address}; give the dashboard's http:// address")
        if address.startswith(("http://", "https://")):
            return Remote(address, dashboard=address)
        return None if address == "local" else Joined(address, _storage())
    if (head := bootstrap_config()) and _ours(head):  # `ray stop` removes the address
        running = _ray_folder() / "ray_current_cluster"
        return Joined(running.read_text().strip(), _storage()) if running.exists() else None
    launched = list(filter(None, map(_launched, _known_configs().values())))
    if len(launched) > 1:
        raise UserError(f"cluster: {' and '.join(c.name for c in launched)} are launched; name one's YAML, or none")
    return launched[0] if launched else None


def remembered(name: str) -> Remote:
    """The cluster that an earlier command submitted to."""
    if name.startswith(("http://", "https://")):
        return Remote(name, dashboard=name)
    config = _known_configs().get(name)
    return (config and _launched(config)) or _refuse(f"the cluster '{name}' is no longer launched")


def bootstrap_config() -> Tree | None:
    path = Path(BOOTSTRAP).expanduser()
    return yaml.safe_load(path.read_bytes()) if path.is_file() else None


def _refuse(message: str) -> Remote:
    raise UserError(message)


def _storage() -> str | None:
    path = Path(STORAGE).expanduser()
    return path.read_text().strip() if path.is_file() else None


def _ray_folder() -> Path:
    return Path(os.environ.get("RAY_TMPDIR") or os.environ.get("TMPDIR") or "/tmp") / "ray"


def _ours(config: Any) -> bool:
    return isinstance(config, dict) and OUR_MOUNT in (config.get("file_mounts") or {})


def _read(path: Path) -> Tree:
    if not path.is_file():
        raise UserError(f"cluster: {path} does not exist; give a cluster's YAML, a dashboard's address, or none")
    try:
        config = yaml.safe_load(read_text(path, 2**20))
    except yaml.YAMLError as error:
        raise UserError(f"{path}: is not valid YAML: {' '.join(str(error).split())}") from error
    if not (isinstance(config, dict) and {"cluster_name", "provider", "auth"} <= config.keys()):
        raise UserError(f"{path}: is not a Ray cluster's YAML (it needs cluster_name, provider and auth)")
    return config


def _known_configs() -> dict[str, Tree]:
    """By cluster name: what was seen launched before, and then what `ray up` has cached, the newest last."""
    configs = [json.loads(file.read_bytes()) for file in (cache_root() / "clusters").glob("*.json")]
    cached = [file for file in Path(tempfile.gettempdir()).glob("ray-config-*") if file.stat().st_uid == os.getuid()]
    for file in sorted(cached, key=lambda file: file.stat().st_mtime):
        try:
            configs.append(json.loads(file.read_bytes())["config"])
        except (OSError, ValueError, KeyError, TypeError):
            continue  # another version's, or half written
    own = Path("cluster.yaml")  # `ray up --no-config-cache` leaves only a state file
    if own.is_file() and any(_ray_folder().glob("cluster-*.state")) and OUR_MOUNT in own.read_text(errors="replace"):
        configs[:0] = [config for config in [_read(own)] if config["provider"]["type"] == "local"]
    return {config["cluster_name"]: config for config in configs if _ours(config)}


def _launched(config: Tree) -> Remote | None:
    """Ray keeps its state in the temporary folder, which a reboot clears, so a launched cluster is noted in ours."""
    name, provider = config["cluster_name"], config["provider"]
    note = cache_root() / "clusters" / f"{digest(name)}.json"
    if provider["type"] == "local":
        state = _ray_folder() / f"cluster-{name}.state"
        nodes = json.loads(state.read_bytes()) if state.is_file() else None
        running = note.exists() if nodes is None else nodes.get(provider["head_ip"], {}).get("state") == "running"
        head = provider.get("external_head_ip", provider["head_ip"]) if running else None
    else:
        head, config = _cloud_head(config)
    if head is None:
        note.unlink(missing_ok=True)
        return None
    write_text(note, json.dumps(config))
    return Remote(name, head=head, config=config)


def _cloud_head(config: Tree) -> tuple[str | None, Tree]:
    """The head's address, and the config with its key filled in."""
    os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
    os.environ.setdefault("NO_GCE_CHECK", "true")
    from ray.autoscaler import sdk

    try:
        head = sdk.get_head_node_ip(config)
        return head, config if "ssh_private_key" in config["auth"] else sdk.bootstrap_config(config)
    except Exception as error:  # each cloud's library has its own kinds
        if not (isinstance(error, RuntimeError) and "not found" in str(error)):
            raise UserError(
                f"the cluster '{config['cluster_name']}' cannot be looked up ({error}); cluster=none runs without it"
            ) from error
    # It was taken down. Without Ray's cached config, no later command asks the cloud again.
    if cached := config["provider"].get("_config_cache_path"):
        Path(cached).unlink(missing_ok=True)
    return None, config

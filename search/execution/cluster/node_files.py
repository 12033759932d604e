"""A launch leaves files on the head and on the launching machine. This module knows where they are."""

import os
import sys
from pathlib import Path

import yaml

from kneetune.errors import UserError
from kneetune.files import read_text
from kneetune.home import in_home, is_readable_file
from kneetune.search.execution.cluster.places import ClusterConfig

BOOTSTRAP_FILE = "ray_bootstrap_config.yaml"  # in the head's home: `ray up` leaves the cluster's YAML there
STORAGE_FILE = "kneetune/storage"  # in the head's home: clusters/node.sh notes the shared storage there
OUR_MOUNT = "~/kneetune/search"  # a cluster's YAML is kneetune's if it copies this to the nodes
MAX_YAML_BYTES = 2**20


def ray_folder() -> Path:
    """Return the folder in which Ray notes what it has launched or started. Ray heeds TMPDIR on Linux alone."""
    usual = os.environ.get("TMPDIR") if sys.platform == "linux" else None
    return Path(os.environ.get("RAY_TMPDIR") or usual or "/tmp") / "ray"


def read_config(path: Path) -> ClusterConfig:
    """Read a cluster's YAML. One that holds no mapping counts as empty."""
    try:
        config = yaml.safe_load(read_text(path, MAX_YAML_BYTES))
    except yaml.YAMLError as error:
        cause = " ".join(str(error).split())
        raise UserError(f"{path}: is not valid YAML: {cause}") from error
    return config if isinstance(config, dict) else {}


def is_ours(config: object) -> bool:
    """Tell whether a cluster's config installs kneetune on its nodes."""
    return isinstance(config, dict) and OUR_MOUNT in (config.get("file_mounts") or {})


def bootstrap_config() -> ClusterConfig:
    """Return the config of the launched cluster whose head this machine is. On any other machine it is empty."""
    path = in_home(BOOTSTRAP_FILE)
    return read_config(path) if is_readable_file(path) else {}


def head_storage() -> str | None:
    """Return the shared storage that this head was started with."""
    return _one_line(in_home(STORAGE_FILE))


def head_address() -> str | None:
    """Return the address of the Ray that was started on this machine, until `ray stop` removes it."""
    return _one_line(ray_folder() / "ray_current_cluster")


def _one_line(path: Path) -> str | None:
    return path.read_text().strip() if is_readable_file(path) else None

"""A cloud's machine gets its credentials from that cloud's metadata address, which kneetune otherwise never contacts.

They are allowed on a machine of a cloud in which the user has launched a cluster: the head, or the machine that ran
`ray up`. Which machine this is, is read from local files. A variable that the user has set is kept.
"""

import os
from pathlib import Path

from kneetune.home import is_readable_file
from kneetune.search.execution.cluster.node_files import bootstrap_config, is_ours

VENDOR_FILE = Path("/sys/class/dmi/id/sys_vendor")  # the firmware's word on who made this machine
# These are by Ray's name for the cloud.
VENDORS = {"aws": "Amazon EC2", "gcp": "Google"}
FOR_BUCKETS = {"aws": {"AWS_EC2_METADATA_DISABLED": "false"}, "gcp": {"GCE_METADATA_ROOT": "metadata.google.internal"}}
NOT_FOR_LAUNCHING = {"aws": {"AWS_EC2_METADATA_DISABLED": "true"}, "gcp": {"NO_GCE_CHECK": "true"}}


def use_heads_credentials() -> None:
    """On a cloud cluster's head, let a command that was typed there reach the bucket as a submitted one does."""
    config = bootstrap_config()
    if is_ours(config):
        _set_unless_given(FOR_BUCKETS.get(config.get("provider", {}).get("type"), {}))


def choose_launch_credentials(cloud: str) -> None:
    """Keep the clouds' libraries from every metadata address, but that of `cloud` if this machine is one of its own."""
    vendor = VENDOR_FILE.read_text().strip() if is_readable_file(VENDOR_FILE) else None
    for name, variables in NOT_FOR_LAUNCHING.items():
        if not (name == cloud and vendor == VENDORS[name]):
            _set_unless_given(variables)


def _set_unless_given(variables: dict[str, str]) -> None:
    for name, value in variables.items():
        os.environ.setdefault(name, value)

"""A search runs on a cluster in one of two ways: with its driver here, or with its driver on the cluster's head."""

from dataclasses import dataclass
from typing import Any

ClusterConfig = dict[str, Any]  # the content of a cluster's YAML


@dataclass(frozen=True)
class Joined:
    """This machine is a node of the cluster, and the driver runs here."""

    address: str
    storage: str | None  # what the cluster's YAML gave its head, if `ray up` launched it


@dataclass(frozen=True)
class Remote:
    """The driver runs on the cluster's head, as a job.

    A cluster that `ray up` launched has a `head` to log in to, and a `config`. Any other has a `dashboard` alone.
    """

    name: str
    dashboard: str | None = None
    head: str | None = None
    config: ClusterConfig | None = None

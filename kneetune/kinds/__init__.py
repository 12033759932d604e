"""The kinds of task. Other code asks a task's kind for what differs, and never tests which kind it is.

To add a kind, write its package here and its training in `trainables/tasks`, and list it below.
"""

from typing import Literal

from kneetune.kinds.binary import Binary, BinaryMetric
from kneetune.kinds.kind import TaskKind
from kneetune.kinds.segmentation import MaskMetric, Segmentation

KINDS: dict[str, TaskKind] = {kind.name: kind for kind in (Binary(), Segmentation())}
Metric = Literal[BinaryMetric, MaskMetric]


def kind_trained_by(network: str) -> TaskKind:
    """Return the kind of task that a value of `trial.network` stands for."""
    return next(kind for kind in KINDS.values() if kind.network == network)


def direction(metric: str) -> int:
    """Return what to multiply a metric by so that more is better."""
    return -1 if any(metric in kind.losses for kind in KINDS.values()) else 1

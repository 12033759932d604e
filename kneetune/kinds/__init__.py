"""The kinds of task, in their families. Other code asks them for what differs, and never tests which one it has.

To add a kind, write its package here and its training in `trainables/tasks`, and list it in its family.
"""

from typing import Literal

from kneetune.kinds.binary import BinaryMetric
from kneetune.kinds.classes import ClassMetric
from kneetune.kinds.classification import Classification
from kneetune.kinds.family import Family
from kneetune.kinds.graded import GradedMetric
from kneetune.kinds.kind import TaskKind
from kneetune.kinds.segmentation import MaskMetric, Segmentation

FAMILIES: dict[str, Family] = {family.name: family for family in (Classification(), Segmentation())}
KINDS: dict[str, TaskKind] = {kind.name: kind for family in FAMILIES.values() for kind in family.kinds}
Metric = Literal[BinaryMetric, GradedMetric, ClassMetric, MaskMetric]


def family_trained_by(network: str) -> Family:
    """Return the family of tasks that a value of `trial.network` stands for."""
    return next(family for family in FAMILIES.values() if family.network == network)


def direction(metric: str) -> int:
    """Return what to multiply a metric by so that more is better."""
    return -1 if any(metric in kind.losses for kind in KINDS.values()) else 1

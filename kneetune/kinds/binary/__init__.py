"""Binary tasks: each exam is positive or negative, and a model gives a probability."""

from typing import TYPE_CHECKING, Literal, get_args

from kneetune.kinds.label_kind import LabelKind

if TYPE_CHECKING:
    from kneetune.data.targets import Target
    from kneetune.report.views import Views
    from kneetune.trainables.tasks.classification.coding import Coding

BinaryMetric = Literal[
    "auc", "accuracy", "sensitivity", "specificity", "precision", "f1", "mcc", "kappa",
    "kappa_50", "kappa_60", "kappa_70", "kappa_80", "kappa_90", "brier", "log_loss", "ece",
]  # fmt: skip


class Binary(LabelKind):
    name = "binary"
    objectives = get_args(BinaryMetric)
    losses = ("brier", "log_loss", "ece")

    def coding(self, target: "Target") -> "Coding":
        from kneetune.trainables.tasks.binary.coding import BinaryCoding

        return BinaryCoding(target)

    @property
    def views(self) -> "Views":
        from kneetune.kinds.binary.views import BinaryViews

        return BinaryViews()

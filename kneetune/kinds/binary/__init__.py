"""Binary tasks: each exam is positive or negative, and a model gives a probability."""

from typing import TYPE_CHECKING, Literal, get_args

from kneetune.kinds.binary import scores
from kneetune.kinds.binary.scores import BinaryScores
from kneetune.kinds.kind import TaskKind

if TYPE_CHECKING:
    from kneetune.report.views import Views

BinaryMetric = Literal[
    "auc", "accuracy", "sensitivity", "specificity", "precision", "f1", "mcc", "kappa",
    "kappa_50", "kappa_60", "kappa_70", "kappa_80", "kappa_90", "brier", "log_loss", "ece",
]  # fmt: skip


class Binary(TaskKind):
    name = "binary"
    objectives = get_args(BinaryMetric)
    losses = ("brier", "log_loss", "ece")

    @property
    def views(self) -> "Views":
        from kneetune.kinds.binary.views import BinaryViews

        return BinaryViews()

    def cautions(self, corrected: BinaryScores | None, test: BinaryScores | None) -> list[str]:
        return scores.cautions(corrected, test)

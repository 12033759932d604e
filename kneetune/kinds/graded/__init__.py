"""Graded tasks: each exam has a grade on an ordered scale, such as Kellgren-Lawrence's 0 to 4."""

from typing import TYPE_CHECKING, Literal, get_args

from kneetune.kinds.label_kind import LabelKind

if TYPE_CHECKING:
    from kneetune.data.targets import Target
    from kneetune.report.views import Views
    from kneetune.trainables.tasks.classification.coding import Coding

GradedMetric = Literal["qwk", "mae", "auc", "accuracy", "balanced_accuracy"]


class Graded(LabelKind):
    name = "graded"
    objectives = get_args(GradedMetric)
    losses = ("mae",)

    def coding(self, target: "Target") -> "Coding":
        from kneetune.trainables.tasks.graded.coding import GradedCoding

        return GradedCoding(target)

    @property
    def views(self) -> "Views":
        from kneetune.kinds.graded.views import GradedViews

        return GradedViews()

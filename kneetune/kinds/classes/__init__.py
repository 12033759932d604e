"""Tasks of classes: each exam belongs to one of several classes, which have no order."""

from typing import TYPE_CHECKING, Literal, get_args

from kneetune.kinds.label_kind import LabelKind

if TYPE_CHECKING:
    from kneetune.data.targets import Target
    from kneetune.report.views import Views
    from kneetune.trainables.tasks.classification.coding import Coding

ClassMetric = Literal["auc", "accuracy", "balanced_accuracy", "log_loss"]


class Classes(LabelKind):
    name = "classes"
    objectives = get_args(ClassMetric)
    losses = ("log_loss",)

    def coding(self, target: "Target") -> "Coding":
        from kneetune.trainables.tasks.classes.coding import ClassCoding

        return ClassCoding(target)

    @property
    def views(self) -> "Views":
        from kneetune.kinds.classes.views import ClassViews

        return ClassViews()

"""Binary tasks: each exam is positive or negative, and a model gives a probability."""

from typing import TYPE_CHECKING, Any, ClassVar, Literal, get_args

from kneetune.kinds.kind import TaskKind

if TYPE_CHECKING:
    from kneetune.export.model import ExportedModel
    from kneetune.report.views import Views
    from kneetune.search.planning.cohort import Cohort
    from kneetune.search.selection.selector import Selector
    from kneetune.trainables.tasks.training import Training

BinaryMetric = Literal[
    "auc", "accuracy", "sensitivity", "specificity", "precision", "f1", "mcc", "kappa",
    "kappa_50", "kappa_60", "kappa_70", "kappa_80", "kappa_90", "brier", "log_loss", "ece",
]  # fmt: skip


class Binary(TaskKind):
    name = "binary"
    network = "classifier"
    noun = "classifier"
    objectives = get_args(BinaryMetric)
    losses = ("brier", "log_loss", "ece")
    demo: ClassVar[dict[str, Any]] = {
        "tasks": ["acl"],
        "trial": {
            "backbone": "test_resnet",
            "pretrained": False,
            "epochs": 6,
            "batch_size": 8,
            "lr": 3e-3,
            "weight_decay": 1e-4,
        },
    }

    @property
    def cohort(self) -> "type[Cohort]":
        from kneetune.kinds.binary.cohort import BinaryCohort

        return BinaryCohort

    @property
    def training(self) -> "Training":
        from kneetune.trainables.tasks.binary.training import BinaryTraining

        return BinaryTraining()

    @property
    def selector(self) -> "Selector":
        from kneetune.kinds.binary.selection import BinarySelector

        return BinarySelector()

    @property
    def model(self) -> "type[ExportedModel]":
        from kneetune.kinds.binary.model import Model

        return Model

    @property
    def views(self) -> "Views":
        from kneetune.kinds.binary.views import BinaryViews

        return BinaryViews()

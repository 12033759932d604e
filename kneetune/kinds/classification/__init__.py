"""Classification: the tasks that label whole exams. One network can serve any number of them, of any kinds."""

from typing import TYPE_CHECKING, Any, ClassVar

from kneetune.kinds.binary import Binary
from kneetune.kinds.classes import Classes
from kneetune.kinds.family import Family
from kneetune.kinds.graded import Graded
from kneetune.kinds.label_kind import LabelKind

if TYPE_CHECKING:
    from kneetune.data.targets import Target
    from kneetune.export.model import ExportedModel
    from kneetune.search.planning.cohort import Cohort
    from kneetune.search.selection.selector import Selector
    from kneetune.trainables.tasks.training import Training


class Classification(Family):
    name = "classification"
    network = "classifier"
    noun = "classifier"
    kinds: ClassVar[tuple[LabelKind, ...]] = (Binary(), Graded(), Classes())
    objective = "auc"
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

    def kind_of(self, target: "Target") -> LabelKind:
        return next(kind for kind in self.kinds if kind.name == target.kind)

    @property
    def cohort(self) -> "type[Cohort]":
        from kneetune.kinds.classification.cohort import LabelCohort

        return LabelCohort

    @property
    def training(self) -> "Training":
        from kneetune.trainables.tasks.classification.training import LabelTraining

        return LabelTraining()

    @property
    def selector(self) -> "Selector":
        from kneetune.kinds.classification.selection import LabelSelector

        return LabelSelector()

    @property
    def model(self) -> "type[ExportedModel]":
        from kneetune.kinds.classification.model import Model

        return Model

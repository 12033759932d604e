"""Segmentation: each exam has a mask, and a model gives a label for every voxel."""

from typing import TYPE_CHECKING, Any, ClassVar, Literal, get_args

from kneetune.kinds.family import Family
from kneetune.kinds.kind import TaskKind
from kneetune.kinds.segmentation import scores
from kneetune.kinds.segmentation.scores import MaskScores

if TYPE_CHECKING:
    from kneetune.data.targets import Target
    from kneetune.export.model import ExportedModel
    from kneetune.report.views import Views
    from kneetune.search.planning.cohort import Cohort
    from kneetune.search.selection.selector import Selector
    from kneetune.trainables.tasks.training import Training

MaskMetric = Literal["dice", "assd", "hd95"]
MASK_TASK = "mask"  # the name of a segmenter's one task


class MaskKind(TaskKind):
    name = "segmentation"
    objectives = get_args(MaskMetric)
    losses = ("assd", "hd95")

    @property
    def views(self) -> "Views":
        from kneetune.kinds.segmentation.views import MaskViews

        return MaskViews()

    def cautions(self, corrected: MaskScores | None, test: MaskScores | None) -> list[str]:
        return scores.cautions(test)


class Segmentation(Family):
    name = "segmentation"
    network = "unet"
    noun = "segmenter"
    kinds = (MaskKind(),)
    objective = "dice"
    demo: ClassVar[dict[str, Any]] = {"trial": {"unet_width": 8, "epochs": 4, "lr": 1e-2}}

    def kind_of(self, target: "Target") -> TaskKind:
        return self.kinds[0]

    @property
    def cohort(self) -> "type[Cohort]":
        from kneetune.kinds.segmentation.cohort import MaskCohort

        return MaskCohort

    @property
    def training(self) -> "Training":
        from kneetune.trainables.tasks.segmentation.training import SegmentationTraining

        return SegmentationTraining()

    @property
    def selector(self) -> "Selector":
        from kneetune.kinds.segmentation.selection import MaskSelector

        return MaskSelector()

    @property
    def model(self) -> "type[ExportedModel]":
        from kneetune.kinds.segmentation.model import SegmentationModel

        return SegmentationModel

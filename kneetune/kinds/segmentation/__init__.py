"""Segmentation: each exam has a mask, and a model gives a label for every voxel."""

from typing import TYPE_CHECKING, Any, ClassVar, Literal, get_args

from kneetune.kinds.kind import TaskKind

if TYPE_CHECKING:
    from kneetune.trainables.tasks.training import Training

MaskMetric = Literal["dice", "assd", "hd95"]
MASK_TASK = "mask"  # the name of a segmenter's one task


class Segmentation(TaskKind):
    name = "segmentation"
    network = "unet"
    noun = "segmenter"
    objectives = get_args(MaskMetric)
    losses = ("assd", "hd95")
    demo: ClassVar[dict[str, Any]] = {"trial": {"unet_width": 8, "epochs": 4, "lr": 1e-2}}

    @property
    def training(self) -> "Training":
        from kneetune.trainables.tasks.segmentation.training import SegmentationTraining

        return SegmentationTraining()

"""The calls that kneetune offers to Python programs. `kneetune` itself gives their names."""

from pathlib import Path
from typing import cast

from kneetune.export.model import UnfamiliarExams, open_model
from kneetune.kinds.classification.model import Model
from kneetune.kinds.segmentation.model import SegmentationModel

__all__ = ["Model", "SegmentationModel", "UnfamiliarExams", "load"]


def load(path: str | Path) -> Model | SegmentationModel:
    """Open an export folder, its `ensemble.yaml`, or one network's YAML.

    model = kneetune.load("runs/knee/export")
    table = model.predict("new_exams.csv")
    """
    return cast(Model | SegmentationModel, open_model(path))

"""Hyperparameter search for knee MRI models. From Python, predict with an export, without Ray:

model = kneetune.load("run/export")
table = model.predict("new_exams.csv")
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kneetune.errors import UserError

if TYPE_CHECKING:
    from kneetune.export.model import Model, load
    from kneetune.export.read import UnfamiliarExams
    from kneetune.export.segmenter import SegmentationModel

__all__ = ["Model", "SegmentationModel", "UnfamiliarExams", "UserError", "load"]

# These names need torch. They are imported at their first use, so that `kneetune --help` does not wait for it.
_MODULES = {
    "Model": "kneetune.export.model",
    "SegmentationModel": "kneetune.export.segmenter",
    "UnfamiliarExams": "kneetune.export.read",
    "load": "kneetune.export.model",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'kneetune' has no attribute '{name}'")
    return getattr(import_module(_MODULES[name]), name)

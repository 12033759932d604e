"""Hyperparameter search for knee MRI models. From Python, predict with an export, without Ray:

model = kneetune.load("run/export")
table = model.predict("new_exams.csv")
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from kneetune.errors import UserError

if TYPE_CHECKING:
    from kneetune.api import Model, SegmentationModel, UnfamiliarExams, load

if sys.platform == "win32":  # every way in passes here, and the file locks that come next do not exist there
    raise SystemExit("error: kneetune does not run on Windows itself. Install and run it under WSL 2.")

__all__ = ["Model", "SegmentationModel", "UnfamiliarExams", "UserError", "load"]


def __getattr__(name: str) -> Any:
    """Import the API at its first use. It needs torch, which `kneetune --help` must not wait for."""
    if name not in __all__:
        raise AttributeError(f"module 'kneetune' has no attribute '{name}'")
    return getattr(import_module("kneetune.api"), name)

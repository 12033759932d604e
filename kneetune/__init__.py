"""Predict with an export from Python, without Ray.

model = kneetune.load("run/export")
table = model.predict("new_exams.csv")
"""

from pathlib import Path

from search.export.model import Model, UnfamiliarExams
from trainables.errors import UserError

__all__ = ["Model", "UnfamiliarExams", "UserError", "load"]


def load(path: str | Path) -> Model:
    """Open an export folder, its `ensemble.yaml`, or one network's YAML."""
    return Model(path)

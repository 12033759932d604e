"""Predict with an export from Python, without Ray.

model = kneetune.load("run/export")
table = model.predict("new_exams.csv")
"""

from search.export.model import Model, load
from search.export.read import UnfamiliarExams
from search.export.segmenter import SegmentationModel
from trainables.errors import UserError

__all__ = ["Model", "SegmentationModel", "UnfamiliarExams", "UserError", "load"]

"""The marks of the images that trained or tuned a run's models, or the earlier models that its recipes came from.

They travel with the run's table of exams, and go from there into its export.
"""

from collections.abc import Iterable

import pandas as pd

KEY = "seen"


def note_seen(exams: pd.DataFrame, marks: Iterable[str]) -> None:
    # One string, since pandas copies a table's `attrs` item by item at every step.
    exams.attrs[KEY] = " ".join(sorted(marks))


def seen_marks(exams: pd.DataFrame) -> frozenset[str] | None:
    """Return the marks that a run's table of exams carries, or None if it carries none."""
    return frozenset(exams.attrs[KEY].split()) if KEY in exams.attrs else None

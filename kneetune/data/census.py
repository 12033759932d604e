"""Count what a data set holds, for the summary that `kneetune check` writes and prints."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kneetune.data.examine import Findings
from kneetune.data.exams import Exams
from kneetune.data.gaps import informative_gaps
from kneetune.data.groups import patients
from kneetune.data.soft import hardened, is_soft
from kneetune.data.survey import MISSING, UNREADABLE, Geometry, having_planes


def census(exams: Exams, tasks: Sequence[str], found: Findings) -> dict[str, Any]:
    """Return the counts of all exams and of each split, and what else a user should know before training."""
    patient_names = [names[0] if names else None for names in patients(exams, found.survey)]
    having = having_planes(found.survey)
    labels = dict(zip(tasks, exams.labels(tasks).T, strict=True))

    def counts(rows: np.ndarray) -> dict[str, Any]:
        return {
            "exams": int(rows.sum()),
            "patients": len({patient_names[row] for row in np.flatnonzero(rows)} - {None}) or None,
            **_label_counts(exams, {task: column[rows] for task, column in labels.items()}),
            "having": {plane: int(has_plane[rows].sum()) for plane, has_plane in having.items()},
        }

    # Where the splits could not be cut, the declared ones are counted.
    splits = found.splits.names if found.splits else np.array([exam.split or "train" for exam in exams.rows])
    present = [name for name in ("train", "tuning", "test") if name in splits]
    blank, geometry = [], {}
    for plane, stacks in found.survey.items():
        pairs = zip(exams.ids, stacks, strict=True)
        readable = {exam_id: facts for exam_id, facts in pairs if facts not in (UNREADABLE, MISSING)}
        blank += [f"{exam_id}, {plane}" for exam_id, facts in readable.items() if facts.blank]
        if readable:
            geometry[plane] = Geometry.of(list(readable.values())).model_dump()
    return {
        "demo": exams.demo,
        **counts(np.ones(len(exams), dtype=bool)),
        "kinds": {task: exams.target(task).kind for task in tasks},
        "patient_column": exams.patient_column,
        "planes": list(found.survey),
        "without_planes": int((~exams.having_any(list(having))).sum()),
        "gaps": informative_gaps(exams, tasks, list(having), splits != "test"),
        "ignored_columns": sorted({*exams.not_tasks, *exams.covariates} - {"side", *tasks}),
        "other_tasks": sorted({*exams.suggested} - {*tasks}),
        "notes": exams.notes,
        "blank": blank,
        "masks": sum(exam.mask is not None for exam in exams.rows),
        "folds": found.splits.folds if found.splits else None,
        "splits": {name: counts(splits == name) for name in present},
        "geometry": geometry,
    }


def _label_counts(exams: Exams, labels: dict[str, np.ndarray]) -> dict[str, dict[str, Any]]:
    """Count labels by task. Binary tasks have `positives` and `negatives`, and the others have `values`."""
    keys = ("positives", "negatives", "values", "hard", "soft", "unlabelled")
    counts: dict[str, dict[str, Any]] = {key: {} for key in keys}
    for task, column in labels.items():
        target = exams.target(task)
        by_value = [int((hardened(column) == value).sum()) for value in target.values]
        if target.kind == "binary":
            counts["negatives"][task], counts["positives"][task] = by_value
        else:
            counts["values"][task] = dict(zip(target.value_names, by_value, strict=True))
        counts["soft"][task] = int(is_soft(column).sum())
        counts["unlabelled"][task] = int(np.isnan(column).sum())
        counts["hard"][task] = len(column) - counts["soft"][task] - counts["unlabelled"][task]
    return counts

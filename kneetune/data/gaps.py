"""A *gap* is a plane that an exam lacks. Gaps that go with a label give it away, with no look at the images."""

from collections.abc import Sequence

import numpy as np

from kneetune.data.exams import Exams
from kneetune.data.targets import Target
from kneetune.data.values import plain_id

FALSE_ALARMS = 0.05  # the share of data sets with random gaps that may be flagged, over all planes and tasks
WARNING = "A model can learn the label from the gap, and will do worse where series are missing for other reasons."


def informative_gaps(exams: Exams, tasks: Sequence[str], planes: Sequence[str], rows: np.ndarray) -> list[str]:
    """Return a sentence for each plane whose absence goes with a task's labels, and then one on why that matters.

    `rows` tells which exams to look at; leave the test split out. Only each patient's first labelled exam is
    counted, since a patient's exams tend to share both their labels and their gaps.
    """
    having = {plane: exams.having(plane) for plane in planes}
    tested = []  # of (p-value, sentence)
    for task, labels in zip(tasks, exams.labels(tasks).T, strict=True):
        labelled = rows & ~np.isnan(labels)
        sample = _one_a_patient(exams, labelled)
        for plane, has_plane in having.items():
            if len(set(has_plane[sample])) < 2 or len(set(labels[sample])) < 2:
                continue
            p_value = _p_value(exams.target(task), labels[sample], has_plane[sample])
            contrast = _contrast(exams, task, labels[labelled], has_plane[labelled])
            tested.append((p_value, f"A missing {plane} series goes with '{task}': {contrast}."))
    found = [sentence for p_value, sentence in tested if p_value * len(tested) <= FALSE_ALARMS]  # Bonferroni
    return [*found, WARNING] if found else []


def _one_a_patient(exams: Exams, rows: np.ndarray) -> list[int]:
    first_row_of: dict[str | int, int] = {}
    for row in np.flatnonzero(rows).tolist():
        patient = exams.rows[row].patient
        first_row_of.setdefault(plain_id(patient) if patient else row, row)
    return list(first_row_of.values())


def _p_value(target: Target, labels: np.ndarray, has_plane: np.ndarray) -> float:
    """Test whether the exams that lack a plane have other labels than those that have it.

    Fisher's test is exact however rare the gap or the label is, where a test that assumes large counts would cry
    wolf. Labels with more than two values are cut in two in several ways, and the best p-value is corrected for that.
    """
    from scipy import stats  # late, as it is slow to import and only data with gaps needs it

    p_values = []
    for side in _cuts(target, labels):
        table = np.bincount(2 * side + has_plane, minlength=4).reshape(2, 2)
        p_values.append(stats.fisher_exact(table).pvalue)
    return float(min(p_values) * len(p_values))


def _cuts(target: Target, labels: np.ndarray) -> list[np.ndarray]:
    """Return the ways to cut labels in two: each class from the rest, at each grade, or at 0.5 and the median."""
    values = np.unique(labels)
    if len(values) == 2:
        return [labels == values[1]]
    if target.kind == "classes":
        return [labels == value for value in values]
    if target.kind == "graded":
        return [labels >= value for value in values[1:]]
    return [labels > 0.5, labels > np.median(labels)]


def _contrast(exams: Exams, task: str, labels: np.ndarray, has_plane: np.ndarray) -> str:
    """Say how the labels differ between the exams that lack a plane and those that have it."""
    target = exams.target(task)
    without, within = labels[~has_plane], labels[has_plane]
    lacking = f"the {len(without)} exams that lack it"
    if target.kind == "graded" or exams.is_soft(task):
        measure = "grade" if target.kind == "graded" else "label"
        return f"the mean {measure} is {without.mean():.2f} in {lacking}, and {within.mean():.2f} in the others"
    value = 1
    if target.kind == "classes":
        value = max(target.values, key=lambda own: np.mean(without == own) - np.mean(within == own))
    name = f"'{target.classes[value]}'" if target.kind == "classes" else "positive"
    return f"{np.mean(without == value):.0%} of {lacking} are {name}, and {np.mean(within == value):.0%} of the others"

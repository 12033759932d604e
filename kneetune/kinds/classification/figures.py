"""The figures that the kinds of label are drawn with: ROC, calibration, confusion and the ensemble's weights."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from kneetune.data.soft import hardened
from kneetune.kinds.classification.ensemble import LabelEnsemble
from kneetune.report.figure import GREY, HEAT, Figure, Trace, colour, figure
from kneetune.trainables.tasks.binary.metrics import BINS, WeightedExams

MAX_POINTS = 500  # of a curve
UNIT_AXIS = {"range": [-0.02, 1.02]}
DOTTED = {"color": GREY, "dash": "dot"}
DIAGONAL = {"x": [0, 1], "y": [0, 1], "mode": "lines", "line": DOTTED, "showlegend": False}
Curves = Mapping[str, tuple[np.ndarray, np.ndarray]]  # by name: labels from 0 to 1, and their probabilities


def weights_figures(model: LabelEnsemble) -> list[Figure]:
    """Draw the members' weights, if there are several."""
    if len(model.members) == 1:
        return []
    bars = {"type": "bar", "x": member_names(model), "y": [model.weight(member) for member in model.members]}
    return [figure("Ensemble weights", [bars], "", "weight", xaxis={"type": "category"})]


def member_names(model: LabelEnsemble) -> list[str]:
    """Name each member by its plane, and by its trial too where the plane has several."""
    planes = [model.pool.plane_name(member.record.cell, model.task) for member in model.members]
    return [
        plane if planes.count(plane) == 1 else f"{plane} {member.record.key}"
        for plane, member in zip(planes, model.members, strict=True)
    ]


def roc_figure(curves: Curves, split: str, first_is_bold: bool) -> Figure:
    traces: list[Trace] = [DIAGONAL]
    for index, (name, (labels, probabilities)) in enumerate(curves.items()):
        if WeightedExams(labels).scorable[0]:
            line = {"width": 3 if first_is_bold and index == 0 else 1.4, "color": colour(index)}
            traces.append(_roc_curve(name, hardened(labels), probabilities, line))
    title = f"ROC, on the {split} split"
    return figure(title, traces, "1 − specificity", "sensitivity", xaxis=UNIT_AXIS, yaxis=UNIT_AXIS)


def _roc_curve(name: str, labels: np.ndarray, probabilities: np.ndarray, line: Mapping[str, object]) -> Trace:
    falling = np.unique(probabilities)[::-1]
    thresholds = np.r_[np.inf, falling[:: math.ceil(len(falling) / MAX_POINTS)], -np.inf]

    def share_called(label: int) -> np.ndarray:
        own = np.sort(probabilities[labels == label])
        return 1 - np.asarray(np.searchsorted(own, thresholds)) / len(own)

    auc = WeightedExams(labels).score("auc", probabilities)[0]
    return {"x": share_called(0), "y": share_called(1), "mode": "lines", "name": f"{name} {auc:.3f}", "line": line}


def calibration_figure(curves: Curves) -> Figure:
    traces: list[Trace] = [DIAGONAL]
    for index, (name, (labels, probabilities)) in enumerate(curves.items()):
        bin_of_exam = np.minimum((probabilities * BINS).astype(int), BINS - 1)
        bins = [bin_of_exam == number for number in np.unique(bin_of_exam)]
        trace = {
            "x": [probabilities[inside].mean() for inside in bins],
            "y": [labels[inside].mean() for inside in bins],
            "name": name,
            "hovertext": [f"{inside.sum()} exams" for inside in bins],
            "mode": "lines+markers",
            "line": {"color": colour(index)},
            "marker": {"size": [5 + 25 * np.sqrt(inside.mean()) for inside in bins], "opacity": 1},
            "showlegend": len(curves) > 1,
        }
        traces.append(trace)
    return figure("Calibration", traces, "predicted", "observed", xaxis=UNIT_AXIS, yaxis=UNIT_AXIS)


def confusion_figure(title: str, names: Sequence[str], counts: Sequence[Sequence[int]]) -> Figure:
    """Draw counts that have a row for each true label, and a column for each call."""
    trace = {
        "type": "heatmap",
        "x": names,
        "y": names,
        "z": counts,
        "colorscale": HEAT,
        "zmin": 0,
        "showscale": False,
        "texttemplate": "%{z}",
        "textfont": {"size": 18 if len(names) < 6 else 11},
    }
    by_name = {"type": "category"}
    return figure(title, [trace], "predicted", "true", xaxis=by_name, yaxis=by_name | {"autorange": "reversed"})

"""Figures of a classifier's final ensemble: ROC, kappa, calibration, confusion and weights."""

import math

import numpy as np

from kneetune.kinds.classification.ensemble import LabelEnsemble
from kneetune.report.figure import GREY, HEAT, Figure, Trace, colour, figure
from kneetune.trainables.tasks.binary.metrics import BINS, WeightedExams

MAX_POINTS = 500  # of a curve
UNIT_AXIS = {"range": [-0.02, 1.02]}
DOTTED = {"color": GREY, "dash": "dot"}
DIAGONAL = {"x": [0, 1], "y": [0, 1], "mode": "lines", "line": DOTTED, "showlegend": False}


def model_figures(model: LabelEnsemble, split: str) -> list[Figure]:
    labels, probabilities = model.labels(split), model.probabilities(split)
    figures = [
        _roc(model, split),
        _kappa(labels, probabilities, model.threshold),
        _calibration(labels, probabilities),
        _confusion(labels, probabilities, model.threshold),
    ]
    if len(model.members) > 1:
        bars = {"type": "bar", "x": _member_names(model), "y": [model.weight(member) for member in model.members]}
        figures.append(figure("Ensemble weights", [bars], "", "weight", xaxis={"type": "category"}))
    return figures


def _member_names(model: LabelEnsemble) -> list[str]:
    """Name each member by its plane, and by its trial too where the plane has several."""
    planes = [model.pool.plane_name(member.record.cell, model.task) for member in model.members]
    return [
        plane if planes.count(plane) == 1 else f"{plane} {member.record.key}"
        for plane, member in zip(planes, model.members, strict=True)
    ]


def _roc(model: LabelEnsemble, split: str) -> Figure:
    labels = model.labels(split)
    traces = [DIAGONAL, _roc_curve("ensemble", labels, model.probabilities(split), {"width": 3, "color": colour(0)})]
    if len(model.members) > 1:
        for index, (name, member) in enumerate(zip(_member_names(model), model.members, strict=True), start=1):
            line = {"width": 1.2, "color": colour(index)}
            traces.append(_roc_curve(name, labels, model.alone(member).probabilities(split), line))
    title = f"ROC, on the {split} split"
    return figure(title, traces, "1 − specificity", "sensitivity", xaxis=UNIT_AXIS, yaxis=UNIT_AXIS)


def _roc_curve(name: str, labels: np.ndarray, probabilities: np.ndarray, line: dict[str, object]) -> Trace:
    falling = np.unique(probabilities)[::-1]
    thresholds = np.r_[np.inf, falling[:: math.ceil(len(falling) / MAX_POINTS)], -np.inf]

    def share_called(label: int) -> np.ndarray:
        own = np.sort(probabilities[labels == label])
        return 1 - np.asarray(np.searchsorted(own, thresholds)) / len(own)

    auc = WeightedExams(labels).score("auc", probabilities)[0]
    return {"x": share_called(0), "y": share_called(1), "mode": "lines", "name": f"{name} {auc:.3f}", "line": line}


def _kappa(labels: np.ndarray, probabilities: np.ndarray, exported: float) -> Figure:
    thresholds = np.linspace(0.02, 0.98, 49)
    kappas = [WeightedExams(labels).score("kappa", probabilities, threshold)[0] for threshold in thresholds]
    upright = {"type": "line", "x0": exported, "x1": exported, "yref": "paper", "y0": 0, "y1": 1, "line": DOTTED}
    trace = {"x": thresholds, "y": kappas, "mode": "lines"}
    return figure("Kappa, and the exported threshold", [trace], "threshold", "Cohen's kappa", shapes=[upright])


def _calibration(labels: np.ndarray, probabilities: np.ndarray) -> Figure:
    bin_of_exam = np.minimum((probabilities * BINS).astype(int), BINS - 1)
    bins = [bin_of_exam == number for number in np.unique(bin_of_exam)]
    trace = {
        "x": [probabilities[inside].mean() for inside in bins],
        "y": [labels[inside].mean() for inside in bins],
        "hovertext": [f"{inside.sum()} exams" for inside in bins],
        "mode": "lines+markers",
        "line": {"color": colour(0)},
        "marker": {"size": [5 + 25 * np.sqrt(inside.mean()) for inside in bins], "opacity": 1},
        "showlegend": False,
    }
    return figure("Calibration", [DIAGONAL, trace], "predicted", "observed", xaxis=UNIT_AXIS, yaxis=UNIT_AXIS)


def _confusion(labels: np.ndarray, probabilities: np.ndarray, threshold: float) -> Figure:
    called = probabilities >= threshold
    names = ["negative", "positive"]
    trace = {
        "type": "heatmap",
        "x": names,
        "y": names,
        "z": [[((labels == truth) & (called == call)).sum() for call in (0, 1)] for truth in (0, 1)],
        "colorscale": HEAT,
        "zmin": 0,
        "showscale": False,
        "texttemplate": "%{z}",
        "textfont": {"size": 18},
    }
    title = f"Confusion at the threshold {threshold:.2f}"
    return figure(title, [trace], "predicted", "true", yaxis={"autorange": "reversed"})

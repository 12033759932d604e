"""Figures of a binary task's final ensemble: ROC, kappa, calibration and confusion."""

import numpy as np

from kneetune.data.soft import hardened
from kneetune.kinds.classification.ensemble import LabelEnsemble
from kneetune.kinds.classification.figures import DOTTED, calibration_figure, confusion_figure, member_names, roc_figure
from kneetune.report.figure import Figure, figure
from kneetune.trainables.tasks.binary.metrics import WeightedExams


def model_figures(model: LabelEnsemble, split: str) -> list[Figure]:
    threshold = model.threshold
    assert isinstance(threshold, float)
    labels, probabilities = _curve(model, split)
    ensemble = {"ensemble": (labels, probabilities)}
    members = {}
    if len(model.members) > 1:
        for name, member in zip(member_names(model), model.members, strict=True):
            members[name] = _curve(model.alone(member), split)
    called = probabilities >= threshold
    confusion = [[((hardened(labels) == truth) & (called == call)).sum() for call in (0, 1)] for truth in (0, 1)]
    return [
        roc_figure(ensemble | members, split, first_is_bold=True),
        _kappa(labels, probabilities, threshold),
        calibration_figure(ensemble),
        confusion_figure(f"Confusion at the threshold {threshold:.2f}", ["negative", "positive"], confusion),
    ]


def _curve(model: LabelEnsemble, split: str) -> tuple[np.ndarray, np.ndarray]:
    scored = model.scored(split)
    return scored.labels, scored.probabilities[:, 0]


def _kappa(labels: np.ndarray, probabilities: np.ndarray, exported: float) -> Figure:
    thresholds = np.linspace(0.02, 0.98, 49)
    kappas = [WeightedExams(labels).score("kappa", probabilities, threshold)[0] for threshold in thresholds]
    upright = {"type": "line", "x0": exported, "x1": exported, "yref": "paper", "y0": 0, "y1": 1, "line": DOTTED}
    trace = {"x": thresholds, "y": kappas, "mode": "lines"}
    return figure("Kappa, and the exported threshold", [trace], "threshold", "Cohen's kappa", shapes=[upright])

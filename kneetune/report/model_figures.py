"""Pictures of a classifier's final ensemble: ROC, kappa, calibration, confusion and weights."""

import numpy as np

from kneetune.report.figure import GREY, Figure, Trace, colour, figure
from kneetune.search.selection.choice import Model
from kneetune.search.selection.pool import Pool
from kneetune.search.selection.schema import TaskSummary
from kneetune.trainables.tasks.binary.metrics import BINS, WeightedExams

MAX_POINTS = 500  # of a curve
UNIT = {"range": [-0.02, 1.02]}
DIAGONAL = {"x": [0, 1], "y": [0, 1], "mode": "lines", "line": {"color": GREY, "dash": "dot"}, "showlegend": False}


def ensemble_of(pool: Pool, task: str, found: TaskSummary) -> Model:
    """The summary's ensemble, from the saved outputs."""
    kept = {c.record.key: c for candidates in pool.cells.values() for c in reversed(candidates) if c.kept}
    return Model.ensemble(pool, task, [kept[winner.trial] for winner in found.planes.values()])


def model_figures(pool: Pool, task: str, found: TaskSummary) -> list[Figure]:
    split, model = "test" if found.test else "tuning", ensemble_of(pool, task, found)
    labels = pool.labels(split, [task])[:, 0]
    labels, values = labels[~np.isnan(labels)], model.probabilities(split)
    alone = zip(found.planes, model.members, strict=True) if len(model.members) > 1 else []
    curves = [_roc(plane, labels, model.alone(member).probabilities(split), 1.2) for plane, member in alone]
    curves = [_roc("ensemble", labels, values, 3), *curves]
    curves = [curve | {"line": curve["line"] | {"color": colour(index)}} for index, curve in enumerate(curves)]
    thresholds = np.linspace(0.02, 0.98, 49)
    kappa = [WeightedExams(labels).score("kappa", values, threshold)[0] for threshold in thresholds]
    cut = {"type": "line", "x0": model.threshold, "x1": model.threshold, "yref": "paper", "y0": 0, "y1": 1}
    figures = [
        figure(
            f"ROC, on the {split} split", [DIAGONAL, *curves], "1 − specificity", "sensitivity", xaxis=UNIT, yaxis=UNIT
        ),
        figure(
            "Kappa, and the exported threshold",
            [{"x": thresholds, "y": kappa, "mode": "lines"}],
            "threshold",
            "Cohen's kappa",
            shapes=[cut | {"line": {"color": GREY, "dash": "dot"}}],
        ),
        figure(
            "Calibration", [DIAGONAL, _calibration(labels, values)], "predicted", "observed", xaxis=UNIT, yaxis=UNIT
        ),
        figure(
            f"Confusion at the threshold {model.threshold:.2f}",
            [_confusion(labels, values >= model.threshold)],
            "predicted",
            "true",
            yaxis={"autorange": "reversed"},
        ),
    ]
    if len(found.planes) == 1:
        return figures
    weights = {"type": "bar", "x": list(found.planes), "y": [winner.weight for winner in found.planes.values()]}
    return [*figures, figure("Ensemble weights", [weights], "", "weight", xaxis={"type": "category"})]


def _roc(name: str, labels: np.ndarray, values: np.ndarray, width: float) -> Trace:
    cuts = np.unique(values)[::-1]
    cuts = np.r_[np.inf, cuts[:: -(-len(cuts) // MAX_POINTS)], -np.inf]
    x, y = (1 - np.searchsorted(np.sort(values[labels == c]), cuts) / (labels == c).sum() for c in (0, 1))
    auc = WeightedExams(labels).score("auc", values)[0]
    return {"x": x, "y": y, "mode": "lines", "name": f"{name} {auc:.3f}", "line": {"width": width}}


def _calibration(labels: np.ndarray, values: np.ndarray) -> Trace:
    bins = np.minimum((values * BINS).astype(int), BINS - 1)
    groups = [bins == number for number in np.unique(bins)]
    return {
        "x": [values[group].mean() for group in groups],
        "y": [labels[group].mean() for group in groups],
        "hovertext": [f"{group.sum()} exams" for group in groups],
        "mode": "lines+markers",
        "line": {"color": colour(0)},
        "marker": {"size": [5 + 25 * np.sqrt(group.mean()) for group in groups], "opacity": 1},
        "showlegend": False,
    }


def _confusion(labels: np.ndarray, called: np.ndarray) -> Trace:
    names = ["negative", "positive"]
    return {
        "type": "heatmap",
        "x": names,
        "y": names,
        "z": [[((labels == true) & (called == guess)).sum() for guess in (0, 1)] for true in (0, 1)],
        "colorscale": [[0, "#f3f6f9"], [1, "#4a9bd1"]],
        "zmin": 0,
        "showscale": False,
        "texttemplate": "%{z}",
        "textfont": {"size": 18},
    }

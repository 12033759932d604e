"""The tables and pictures of binary tasks."""

from collections.abc import Mapping

import numpy as np

from kneetune.kinds.binary.figures import model_figures
from kneetune.kinds.binary.published import published_table
from kneetune.kinds.binary.scores import BinaryScores
from kneetune.kinds.classification.ensemble import LabelEnsemble
from kneetune.kinds.classification.views import LabelViews
from kneetune.report.figure import Figure
from kneetune.report.tables import Table, score
from kneetune.search.selection.pool import Pool
from kneetune.search.selection.regression import to_scale
from kneetune.search.selection.schema import Summary


class BinaryViews(LabelViews[BinaryScores]):
    main_metrics = ("accuracy", "sensitivity", "precision", "specificity", "f1", "mcc")  # as the papers give

    def evaluation_tables(self, scores: Mapping[str, BinaryScores]) -> list[Table]:
        metrics = ("auc", "sensitivity", "specificity")
        rows = [
            [task, found.exams, found.positives, *(score(found, metric) for metric in metrics)]
            for task, found in scores.items()
        ]
        return [Table("evaluation", "At the exported thresholds", ["task", "exams", "positive", *metrics], rows)]

    def own_figures(self, model: LabelEnsemble, split: str) -> list[Figure]:
        return model_figures(model, split)

    def mistake(self, model: LabelEnsemble, label: float, probabilities: np.ndarray) -> tuple[float, str]:
        logit, threshold = to_scale(np.array([probabilities[0], model.threshold]), "logit")
        called = f"predicted {probabilities[0]:.3f} against a threshold of {model.threshold:.3f}"
        return abs(logit - threshold), f"{label:.2g}, {called}"

    def published_table(self, pool: Pool, summary: Summary) -> Table | None:
        return published_table(pool, summary)

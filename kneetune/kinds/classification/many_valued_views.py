"""The tables and figures that grades and classes share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

import numpy as np

from kneetune.kinds.classes.scores import ClassScores
from kneetune.kinds.classification.ensemble import LabelEnsemble
from kneetune.kinds.classification.figures import calibration_figure, confusion_figure, roc_figure
from kneetune.kinds.classification.views import LabelViews
from kneetune.kinds.graded.scores import GradedScores
from kneetune.report.figure import Figure
from kneetune.report.tables import Columns, Table, score, with_interval
from kneetune.search.selection.schema import TaskSummary

ManyValuedScores = GradedScores | ClassScores


class ManyValuedViews(LabelViews[ManyValuedScores], ABC):
    noun: ClassVar[str]  # what one of its values is called

    @abstractmethod
    def output_title(self, value: str) -> str:
        """Return what the output for this value tells from the rest."""

    def metrics_table(self, task: str, found: TaskSummary) -> Table:
        table = super().metrics_table(task, found)
        figures = [found.tuning, found.corrected, found.test]
        assert isinstance(found.tuning, ManyValuedScores)
        rows = list(table.rows)
        for name in found.tuning.aucs:
            rows.append([f"auc, {self.output_title(name)}", *(_auc(scores, name) for scores in figures)])
        return replace(table, rows=rows)

    def terminal_tables(self, task: str, found: TaskSummary) -> list[Table]:
        scores = found.test or found.tuning
        assert isinstance(scores, ManyValuedScores)
        return self._tables(f"{task}, on the {found.reported_split} split", scores)

    def evaluation_tables(self, scores: Mapping[str, ManyValuedScores]) -> list[Table]:
        return [table for task, found in scores.items() for table in self._tables(task, found)]

    def own_figures(self, model: LabelEnsemble, split: str) -> list[Figure]:
        scores = model.scores()[split]
        _, labels, probabilities = model.scored(split)
        outputs = zip(scores.aucs, model.coding.truth(labels).T, probabilities.T, strict=True)
        curves = {self.output_title(name): (truth, predicted) for name, truth, predicted in outputs}
        return [
            confusion_figure(f"Confusion, on the {split} split", scores.names, scores.confusion),
            roc_figure(curves, split, first_is_bold=False),
            calibration_figure(curves),
        ]

    def mistake(self, model: LabelEnsemble, label: float, probabilities: np.ndarray) -> tuple[float, str]:
        coding = model.coding
        names = dict(zip(coding.target.values, coding.target.value_names, strict=True))
        call = int(coding.calls(probabilities, model.threshold))
        distance = np.abs(probabilities - coding.truth(np.array([label]))).sum()
        return distance, f"{names.get(int(label), int(label))}, called {names[call]}"

    def _tables(self, title: str, scores: ManyValuedScores) -> list[Table]:
        """Return the main scores, and the confusion matrix with each output's AUC beside it."""
        assert scores.confusion is not None
        main: Columns = {"exams": [scores.exams], **{metric: [score(scores, metric)] for metric in self.main_metrics}}
        header = [self.noun, *scores.names, f"auc, {self.output_title('this')}"]
        rows = [[name, *row, _auc(scores, name)] for name, row in zip(scores.names, scores.confusion, strict=True)]
        about = f"A row for each true {self.noun}, and a column for each call"
        return [Table.of_columns("scores", title, main), Table("confusion", about, header, rows)]


def _auc(scores: object, name: str) -> str:
    """Write one output's AUC with its interval."""
    if not isinstance(scores, ManyValuedScores):
        return "-"
    return with_interval(scores.aucs.get(name), scores.intervals.get(f"auc_{name}"))

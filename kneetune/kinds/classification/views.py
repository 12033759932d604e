"""The tables and pictures that every kind of label has."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np

from kneetune.data.exams import Exams
from kneetune.data.framing import Framing
from kneetune.data.preprocess import prepare
from kneetune.data.soft import hardened
from kneetune.kinds.classification.ensemble import LabelEnsemble
from kneetune.kinds.classification.figures import weights_figures
from kneetune.kinds.scores import Scores
from kneetune.report.figure import Figure
from kneetune.report.picture import EXAMS, SIZE, Picture
from kneetune.report.study_figures import score_by_config
from kneetune.report.tables import Table, config_columns, estimate, number, score, with_star_explained
from kneetune.report.views import Views
from kneetune.runs.record import Record
from kneetune.search.selection.pool import Pool
from kneetune.search.selection.schema import Row, TaskSummary


class LabelViews[KindScores: Scores](Views[KindScores], ABC):
    suggested_out = "predictions.csv"
    pictures_title = "The most confident mistakes"
    shows_demo_exams = False
    main_metrics: ClassVar[Sequence[str]]  # those that a table shows beside the objective, where it has room

    @abstractmethod
    def own_figures(self, model: LabelEnsemble, split: str) -> list[Figure]:
        """Draw how an ensemble does on a split."""

    @abstractmethod
    def mistake(self, model: LabelEnsemble, label: float, probabilities: np.ndarray) -> tuple[float, str]:
        """Return how confident a wrong call was, and words that give the truth and the call."""

    def demo_exams(self, demo_data: Path) -> Path:
        return demo_data / "valid"

    def config_table(self, task: str, found: TaskSummary, metric: str) -> Table:
        rows, split = found.table, found.reported_split
        epochs = ["/".join(dict.fromkeys(str(entry.epochs_run) for entry in row.planes.values())) for row in rows]
        columns = config_columns(found, metric, epochs)
        if found.test:
            columns["test"] = [score(row.test, metric) for row in rows]

        planes = list(dict.fromkeys(plane for row in rows for plane in row.planes))
        if len(planes) == 1:  # there is room for further metrics
            for name in self.main_metrics:
                if name != metric:
                    columns[name] = [estimate(row.test or row.tuning, name) for row in rows]
        for plane in planes:
            if any(len(row.planes) > 1 and plane in row.planes for row in rows):
                columns[plane] = [number(getattr(row.planes.get(plane), split, None)) for row in rows]
        if any(entry.slices for row in rows for entry in row.planes.values()):
            columns["by slice"] = [_by_slice(row, metric) for row in rows]
        title = f"{task}: each config's epochs by plane, its tuning {metric}, and then its {split} scores"
        return Table.of_columns(f"study-{task}", with_star_explained(title, found), columns)

    def metrics_table(self, task: str, found: TaskSummary) -> Table:
        figures = (found.tuning, found.corrected, found.test)
        rows = [[metric, *(score(scores, metric) for scores in figures)] for metric in found.task_kind.objectives]
        return Table(f"metrics-{task}", "Every metric", ["metric", "tuning (optimistic)", "corrected", "test"], rows)

    def joining_lines(self, found: TaskSummary) -> list[str]:
        unused = [plane for plane, winner in found.planes.items() if not winner.weight]
        return [f"{plane} adds nothing on the tuning split, so its weight is 0" for plane in unused]

    def pictures(self, pool: Pool, task: str, found: TaskSummary, exams: Exams, export: Path) -> list[Picture]:
        """Show the middle slice of the exams that were called wrongly, and most confidently."""
        model = LabelEnsemble.of_summary(pool, task, found)
        ids, labels, probabilities = model.scored(found.reported_split)
        wrong = np.flatnonzero(np.abs(model.coding.calls(probabilities, model.threshold) - hardened(labels)) > 0)
        mistakes = {ids[row]: self.mistake(model, labels[row], probabilities[row]) for row in wrong}

        by_id = {exam.id: exam for exam in exams.rows}
        by_weight = sorted(model.members, key=model.weight, reverse=True)
        planes = [plane for member in by_weight for plane in member.record.cell.planes]
        pictures = []
        for exam_id in sorted(mistakes, key=mistakes.__getitem__, reverse=True)[:EXAMS]:
            images = by_id[exam_id].images
            plane = next((plane for plane in planes if plane in images), planes[0])
            slices = prepare(images[plane].load(), Framing(image_size=SIZE))
            caption = f"{exam_id}, {plane}: {task} is {mistakes[exam_id][1]}"
            pictures.append(Picture.of(caption, slices[len(slices) // 2]))
        return pictures

    def grid_figures(self, task: str, trials: Sequence[Record], varied: Sequence[str]) -> list[Figure]:
        return [score_by_config(task, trials, varied)]

    def model_figures(self, pool: Pool, task: str, found: TaskSummary) -> list[Figure]:
        model = LabelEnsemble.of_summary(pool, task, found)
        return [*self.own_figures(model, found.reported_split), *weights_figures(model)]


def _by_slice(row: Row, metric: str) -> str:
    """Write each plane's score over slices: on the test split, or where there is none on the tuning split."""
    by_plane = [entry.slices for entry in row.planes.values() if entry.slices]
    texts = [estimate(slices.test, metric) if slices.test else number(slices.tuning) for slices in by_plane]
    return "/".join(texts) or "-"

"""The tables and pictures of binary tasks."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from kneetune.data.exams import Exams
from kneetune.data.framing import Framing
from kneetune.data.preprocess import prepare
from kneetune.kinds.binary import Binary
from kneetune.kinds.binary.figures import model_figures
from kneetune.kinds.binary.published import published_table
from kneetune.kinds.binary.scores import BinaryScores
from kneetune.kinds.classification.ensemble import LabelEnsemble
from kneetune.report.figure import Figure
from kneetune.report.picture import EXAMS, SIZE, Picture
from kneetune.report.study_figures import score_by_config
from kneetune.report.tables import Table, config_columns, estimate, number, score, with_star_explained
from kneetune.report.views import Views
from kneetune.runs.record import Record
from kneetune.search.selection.pool import Pool
from kneetune.search.selection.regression import to_scale
from kneetune.search.selection.schema import Row, Summary, TaskSummary

DECISION_METRICS = ("accuracy", "sensitivity", "precision", "specificity", "f1", "mcc")


class BinaryViews(Views[BinaryScores]):
    suggested_out = "predictions.csv"
    pictures_title = "The most confident mistakes"
    shows_demo_exams = False

    def demo_exams(self, demo_data: Path) -> Path:
        return demo_data / "valid"

    def config_table(self, task: str, found: TaskSummary, metric: str) -> Table:
        rows, split = found.table, found.reported_split
        epochs = ["/".join(dict.fromkeys(str(entry.epochs_run) for entry in row.planes.values())) for row in rows]
        columns = config_columns(found, metric, epochs)
        if found.test:
            columns["test"] = [score(row.test, metric) for row in rows]

        planes = list(dict.fromkeys(plane for row in rows for plane in row.planes))
        if len(planes) == 1:  # there is room for the metrics that the papers give
            for name in DECISION_METRICS:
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
        rows = [[metric, *(score(scores, metric) for scores in figures)] for metric in Binary.objectives]
        return Table(f"metrics-{task}", "Every metric", ["metric", "tuning (optimistic)", "corrected", "test"], rows)

    def evaluation_table(self, scores: Mapping[str, BinaryScores]) -> Table:
        metrics = ("auc", "sensitivity", "specificity")
        rows = [
            [task, found.exams, found.positives, *(score(found, metric) for metric in metrics)]
            for task, found in scores.items()
        ]
        return Table("evaluation", "At the exported thresholds", ["task", "exams", "positive", *metrics], rows)

    def joining_lines(self, found: TaskSummary) -> list[str]:
        unused = [plane for plane, winner in found.planes.items() if not winner.weight]
        return [f"{plane} adds nothing on the tuning split, so its weight is 0" for plane in unused]

    def pictures(self, pool: Pool, task: str, found: TaskSummary, exams: Exams, export: Path) -> list[Picture]:
        """Show the middle slice of the exams that were called wrongly, and furthest from the threshold."""
        model, split = LabelEnsemble.of_summary(pool, task, found), found.reported_split
        ids = pool.split(split).index[model.labelled(split)]
        labels, probabilities = model.labels(split), model.probabilities(split)
        wrong = np.flatnonzero((probabilities >= model.threshold) != (labels == 1))
        margin = np.abs(to_scale(probabilities[wrong], "logit") - to_scale(np.array(model.threshold), "logit"))

        by_id = {exam.id: exam for exam in exams.rows}
        plane = max(model.members, key=model.weight).record.cell.planes[0]
        pictures = []
        for row in wrong[np.argsort(-margin)][:EXAMS]:
            slices = prepare(by_id[ids[row]].images[plane].load(), Framing(image_size=SIZE))
            called = f"predicted {probabilities[row]:.3f} against a threshold of {model.threshold:.3f}"
            caption = f"{ids[row]}, {plane}: {task} is {labels[row]:.0f}, {called}"
            pictures.append(Picture.of(caption, slices[len(slices) // 2]))
        return pictures

    def grid_figures(self, task: str, trials: Sequence[Record], varied: Sequence[str]) -> list[Figure]:
        return [score_by_config(task, trials, varied)]

    def model_figures(self, pool: Pool, task: str, found: TaskSummary) -> list[Figure]:
        return model_figures(LabelEnsemble.of_summary(pool, task, found), found.reported_split)

    def published_table(self, pool: Pool, summary: Summary) -> Table | None:
        return published_table(pool, summary)


def _by_slice(row: Row, metric: str) -> str:
    """Write each plane's score over slices: on the test split, or where there is none on the tuning split."""
    by_plane = [entry.slices for entry in row.planes.values() if entry.slices]
    texts = [estimate(slices.test, metric) if slices.test else number(slices.tuning) for slices in by_plane]
    return "/".join(texts) or "-"

"""The tables, figures and pictures of a segmentation."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from kneetune.data.exams import Exams
from kneetune.data.framing import Framing
from kneetune.data.preprocess import prepare
from kneetune.kinds.segmentation.scores import MaskScores
from kneetune.report.figure import HEAT, Figure, figure
from kneetune.report.picture import EXAMS, SIZE, Picture
from kneetune.report.tables import Table, config_columns, number, with_star_explained
from kneetune.report.views import Views
from kneetune.search.config.parse import typed
from kneetune.search.selection.pool import Pool
from kneetune.search.selection.schema import Row, TaskSummary


class MaskViews(Views[MaskScores]):
    suggested_out = "masks"
    pictures_title = "Masks"
    shows_demo_exams = True

    def demo_exams(self, demo_data: Path) -> Path:
        return demo_data

    def config_table(self, task: str, found: TaskSummary, metric: str) -> Table:
        """Show each config on the best plane, which every row lists first."""
        rows = found.table
        plane = next(iter(rows[0].planes))
        columns = config_columns(found, metric, [next(iter(row.planes.values())).epochs_run for row in rows])
        distance = "hd95" if metric == "hd95" else "assd"
        for name in ("dice", distance):
            for label in _reported(found).labels:
                values = [getattr(_reported(row).labels[label], name) for row in rows]
                columns[f"{name} {label.replace('_', ' ')}"] = [number(value) for value in values]
        title = (
            f"{task}, {plane}: tuning {metric}, then each label on the {found.reported_split} split, distances in mm"
        )
        return Table.of_columns(f"study-{task}", with_star_explained(title, found), columns)

    def metrics_table(self, task: str, found: TaskSummary) -> Table:
        return _labels_table(_reported(found), f"the {found.reported_split} split")

    def terminal_tables(self, task: str, found: TaskSummary) -> list[Table]:
        return [self.metrics_table(task, found)]

    def evaluation_tables(self, scores: Mapping[str, MaskScores]) -> list[Table]:
        (found,) = scores.values()
        return [_labels_table(found, f"{found.exams} exams")]

    def joining_lines(self, found: TaskSummary) -> list[str]:
        if len(found.planes) == 1:
            return []
        used = [plane for plane, winner in found.planes.items() if winner.weight]
        return [f"the export fuses {', '.join(used)}" if len(used) > 1 else f"the export uses one plane, {used[0]}"]

    def pictures(self, pool: Pool, task: str, found: TaskSummary, exams: Exams, export: Path) -> list[Picture]:
        """Show the given and the predicted mask of a few exams, each on the slice where its mask is largest."""
        # These need torch and albumentations, which a page without pictures does not wait for.
        from kneetune.data.mask_reader import Masks
        from kneetune.kinds.segmentation.model import SegmentationModel
        from kneetune.report.contact_sheet import fullest_slice, overlay

        model = SegmentationModel(export)
        given = Masks(exams, model.planes, pool.procedure.mask_axes, None)
        by_id = {exam.id: exam for exam in exams.rows}
        pictures = []
        for exam_id in pool.split(found.reported_split).index[:EXAMS]:
            exam = by_id[exam_id]
            predicted, image = model.segment(exam)
            masks = {"given": given.load(exam, model.planes[0], image)} if exam.mask else {}
            masks["predicted"] = image.grid.to_stack(predicted)
            index = fullest_slice(masks.get("given", masks["predicted"]))
            pixels = prepare(image, Framing(image_size=SIZE))[index]
            for name, mask in masks.items():
                pictures.append(Picture.of(f"{exam_id}: {name}", overlay(pixels, mask[index], image)))
        return pictures

    def config_figures(self, found: TaskSummary) -> list[Figure]:
        """Draw a grid over several names as heat maps, with the last name across and the others down."""
        names = list(dict.fromkeys(name for row in found.table for name in row.choices))
        if len(names) < 2:
            return []
        return [_heat_map(found, names, "dice", "Dice"), _heat_map(found, names, "assd", "Surface distance (mm)")]


def _reported(scored: TaskSummary | Row) -> MaskScores:
    return cast(MaskScores, scored.test or scored.tuning)


def _labels_table(scores: MaskScores, scored_on: str) -> Table:
    by_label = {**scores.labels, "mean": scores}
    rows = [[name, number(own.dice), number(own.assd), number(own.hd95)] for name, own in by_label.items()]
    return Table("labels", f"By label, on {scored_on}; distances in mm", ["label", "dice", "assd", "hd95"], rows)


def _heat_map(found: TaskSummary, names: list[str], metric: str, title: str) -> Figure:
    *down, across = names
    values = [getattr(_reported(row), metric) for row in found.table]
    # The colours span the better two thirds, since the configs that failed would flatten the scale.
    best_first = sorted(values, reverse=metric == "dice")
    lowest, highest = sorted([best_first[0], best_first[len(best_first) * 2 // 3]])
    trace = {
        "type": "heatmap",
        "x": [typed(row.choices.get(across)).replace("_", " ") for row in found.table],
        "y": [_short_name(row.choices, down) for row in found.table],
        "z": values,
        "zmin": lowest,
        "zmax": highest,
        "colorscale": HEAT,
        "reversescale": metric != "dice",
        "showscale": False,
        "texttemplate": "%{z:.3~r}",
    }
    axes = {"xaxis": {"type": "category"}, "yaxis": {"type": "category", "autorange": "reversed"}}
    return figure(f"{title} on the {found.reported_split} split, mean of the labels", [trace], across, "", **axes)


def _short_name(choices: Mapping[str, Any], names: list[str]) -> str:
    """Write `loss=dice boundary=true` as `dice + boundary`."""
    parts = []
    for name, value in choices.items():
        if name in names and value is not False:
            parts.append(name if value is True else typed(value))
    return " + ".join(parts).replace("_", " ") or "plain"

"""`report.html`: one page that needs no network. It holds no exam or patient id, unless pictures are passed in."""

from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2

from kneetune.errors import UserError
from kneetune.outputs import csv_text
from kneetune.report import advice, tables
from kneetune.report.console import duration
from kneetune.report.figure import Figure
from kneetune.report.picture import Picture
from kneetune.report.study_figures import curve_figures, study_figures
from kneetune.report.tables import Table
from kneetune.runs.record import Record, winners
from kneetune.runs.tables import trials_table
from kneetune.search.config.parse import assignments, typed
from kneetune.search.config.space import Space
from kneetune.search.selection.pool import Pool
from kneetune.search.selection.schema import Summary, TaskSummary

MARK = b'<meta name="generator" content="kneetune">'  # the template puts it near the start


def page_text(pool: Pool, summary: Summary | None, pictures: Sequence[Picture] = ()) -> str:
    """Return the page. With no summary, it is that of a run that has not ended."""
    records = [record for _, record in pool.records]
    counts = pool.exams["split"].value_counts()
    context: dict[str, Any] = {
        "title": " + ".join(dict.fromkeys(run.description.space for run in pool.runs)),
        "description": pool.description,
        "exams": ", ".join(f"{counts[name]} {name}" for name in ("train", "tuning", "test") if name in counts),
        "summary": summary,
        "trial_figures": _trial_figures(pool),
        "config_figures": [],
        "curves": curve_figures(records, pool.varied),
        "trials": _trials_table(records, pool.varied),
        "pictures": pictures,
        "plotly": (resources.files("plotly") / "package_data" / "plotly.min.js").read_text(encoding="utf-8"),
    }
    if summary:
        context |= _results(pool, summary, records)
    else:
        context["leaders"] = _leaders_table(records, pool.varied)
    loader = jinja2.PackageLoader("kneetune.report")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"score": tables.score, "csv": _csv_uri}
    return environment.get_template("report.html.j2").render(context)


def is_page(file: Path) -> bool:
    """Tell whether a file is a page that kneetune wrote, by its mark."""
    if not file.is_file():
        return False
    with file.open("rb") as opened:
        return MARK in opened.read(2000)


def pictures_of(pool: Pool, summary: Summary, export: Path, data: str) -> list[Picture]:
    """Return each task's pictures of patients, from the run's data."""
    from kneetune.data.readers import read_exams  # slow to import, and a page without pictures needs none of it

    exams = read_exams(data, labels=False)
    pictures = []
    for task, found in summary.tasks.items():
        missing = pool.split(found.reported_split).index.difference(exams.ids)
        if len(missing):
            raise UserError(f"data: {exams.path} is not this run's data; it has no exam '{missing[0]}'")
        try:
            pictures += found.task_kind.views.pictures(pool, task, found, exams, export)
        except (KeyError, ValueError) as error:
            cause = f"data: {exams.path} is not this run's data ({error}); `kneetune check` says more"
            raise UserError(cause) from error
    return pictures


def _trial_figures(pool: Pool) -> list[Figure]:
    figures = []
    for run in pool.runs:
        records = [record for owner, record in pool.records if owner is run]
        figures += study_figures(records, Space(run.description.config.get("vary", {})), run.description.varied)
    return figures


def _results(pool: Pool, summary: Summary, records: Sequence[Record]) -> dict[str, Any]:
    """Return what only the page of an ended run has."""
    tasks, config_figures = {}, []
    for task, found in summary.tasks.items():
        views = found.task_kind.views
        used = {plane: winner for plane, winner in found.planes.items() if winner.weight}
        tasks[task] = {
            "found": found,
            "won": {plane: assignments(winner.choices or winner.settings) for plane, winner in used.items()},
            "against_default": _against_default(found),
            "comparisons": tables.comparison_lines(task, found),
            "metrics": views.metrics_table(task, found),
            "figures": views.model_figures(pool, task, found),
        }
        config_figures += views.config_figures(found)

    effort = summary.search
    seconds = sum(epoch.seconds for record in records for epoch in record.epochs[record.shared_epochs :])
    saved = 1 - effort.epochs_run / effort.epochs_without_stopping
    kinds = dict.fromkeys(found.task_kind for found in summary.tasks.values())
    published = [kind.views.published_table(pool, summary) for kind in kinds]
    return {
        "tasks": tasks,
        "effort": f"{effort.epochs_run} of {effort.epochs_without_stopping} epochs were trained, in "
        f"{duration(seconds)} of worker time{_devices(records)}. "
        f"That is {saved:.0%} fewer than finishing every trial on its own.",
        "advice": advice.advice_table(summary),
        "caveats": advice.caveat_lines(summary),
        "gain_note": advice.GAIN_NOTE,
        "winners": tables.winners_table(summary),
        "config_tables": tables.config_tables(summary),
        "config_figures": config_figures,
        "published": [table for table in published if table],
        "pictures_title": ", ".join(dict.fromkeys(kind.views.pictures_title for kind in kinds)),
    }


def _devices(records: Sequence[Record]) -> str:
    devices = sorted({record.device for record in records if record.device})
    return f" (device and precision: {'; '.join(devices)})" if devices else ""


def _against_default(found: TaskSummary) -> str:
    """Compare two models. Each is one training, so this says nothing of their configs."""
    if "default" not in found.comparisons:
        return ""
    split, gap = tables.reported_difference(found.comparisons["default"])
    if gap.interval == [0, 0]:
        return "These weights score the same as those that the default config gave."
    return (
        f"On the {split} split these weights differ from those that the default config gave by "
        f"{tables.difference(gap)}. That compares two trainings, and other seeds may reverse it."
    )


def _leaders_table(records: Sequence[Record], varied: Sequence[str]) -> Table:
    rows = []
    for record in sorted(winners(records).values(), key=lambda record: record.cell.name):
        config = assignments(record.label(varied))
        rows.append([record.cell.short_task, record.cell.plane, config, tables.number(record.best().score)])
    return Table("leaders", "Best so far", ["task", "plane", "config", "tuning (optimistic)"], rows)


def _trials_table(records: Sequence[Record], varied: Sequence[str]) -> Table:
    """Return trials.csv's table, but with the outcome before the settings, where it is seen without scrolling."""
    header, rows = trials_table(records, varied)
    shown = sorted(header, key=lambda name: name in varied)
    if not any(record.error for record in records):
        shown.remove("error")
    return Table("trials", "Trials", shown, [[_as_text(row[header.index(name)]) for name in shown] for row in rows])


def _as_text(value: object) -> str:
    if value is None:
        return ""
    return f"{value:.4g}" if isinstance(value, float) else typed(value)


def _csv_uri(table: Table) -> str:
    rows = (["" if cell == "-" else cell for cell in row] for row in table.rows)
    return f"data:text/csv;charset=utf-8,{quote(csv_text(table.header, rows))}"

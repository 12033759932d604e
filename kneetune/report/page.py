"""`report.html`: one page that needs no network. It holds no exam or patient id, unless images are passed in."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2

from kneetune.files import write_text
from kneetune.kinds import direction
from kneetune.outputs import csv_text
from kneetune.report import tables
from kneetune.report.console import duration
from kneetune.report.model_figures import model_figures
from kneetune.report.published import published_table
from kneetune.report.study_figures import curve_figures, mask_figures, study_figures
from kneetune.report.tables import Table
from kneetune.runs.record import Record, winners
from kneetune.runs.tables import trials_table
from kneetune.search.config.parse import assignments, typed
from kneetune.search.config.space import Space
from kneetune.search.selection.masks import MaskScores
from kneetune.search.selection.pool import Pool
from kneetune.search.selection.schema import Summary, TaskSummary
from kneetune.trainables.tasks.binary.metrics import METRICS

GENERATOR = '<meta name="generator" content="kneetune">'


@dataclass(frozen=True)
class Picture:
    caption: str
    uri: str


def write_page(path: Path, pool: Pool, summary: Summary | None, images: Sequence[Picture] = ()) -> None:
    """With no summary, it is the page of a run that has not ended."""
    descriptions, records = [run.description for run in pool.runs], [record for _, record in pool.records]
    varied = list(dict.fromkeys(name for description in descriptions for name in description.varied))
    study = [
        figure
        for run, about in zip(pool.runs, descriptions, strict=True)
        for figure in study_figures(
            [r for own, r in pool.records if own is run], Space(about.config.get("vary", {})), about.varied
        )
    ]
    counts = pool.exams["split"].value_counts()
    context: dict[str, Any] = {
        "title": " + ".join(dict.fromkeys(description.space for description in descriptions)),
        "description": descriptions[0],
        "exams": ", ".join(f"{counts[name]} {name}" for name in ("train", "tuning", "test") if name in counts),
        "summary": summary,
        "study_figures": study + (mask_figures(summary) if summary else []),
        "curves": curve_figures(records, varied),
        "trials": _trials(records, varied),
        "images": images,
        "plotly": (resources.files("plotly") / "package_data" / "plotly.min.js").read_text(encoding="utf-8"),
    }
    context |= _concluded(pool, summary, records) if summary else {"leaders": _leaders(records, varied)}
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("kneetune.report"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"score": tables.score, "csv": _csv_uri}
    write_text(path, environment.get_template("report.html.j2").render(context))


def _concluded(pool: Pool, summary: Summary, records: Sequence[Record]) -> dict[str, Any]:
    effort, split = summary.search, tables.reported_split(summary)
    seconds = sum(epoch.seconds for record in records for epoch in record.epochs[record.shared_epochs :])
    saved = 1 - effort.epochs_run / effort.epochs_without_stopping
    tasks = {}
    for task, found in summary.tasks.items():
        scores = found.test or found.tuning
        tasks[task] = {
            "found": found,
            "won": {plane: assignments(w.choices or w.settings) for plane, w in found.planes.items() if w.weight},
            "verdict": _verdict(found, summary.objective),
            "comparisons": tables.comparison_lines(task, found),
            "metrics": tables.labels_table(scores, split) if isinstance(scores, MaskScores) else _metrics(task, found),
            "figures": [] if isinstance(scores, MaskScores) else model_figures(pool, task, found),
        }
    return {
        "tasks": tasks,
        "effort": f"{effort.epochs_run} of {effort.epochs_without_stopping} epochs were trained, in "
        f"{duration(seconds)} of worker time. That is {saved:.0%} fewer than finishing every trial on its own.",
        "winners": tables.winners_table(summary),
        "study_tables": tables.study_tables(summary),
        "published": published_table(pool, summary),
    }


def _verdict(found: TaskSummary, objective: str) -> str:
    comparison = found.comparisons.get("default")
    if comparison is None:
        return "There is no finished default config to compare it with."
    split, gap = ("test", comparison.test) if comparison.test else ("tuning", comparison.tuning)
    if gap.interval == [0, 0]:
        return "Nothing did better than the default config."
    outcome = "ties with" if gap.tied else "beats" if direction(objective) * gap.difference > 0 else "loses to"
    return f"It {outcome} the default config on the {split} split: {tables.difference(gap).removesuffix(', a tie')}."


def _metrics(task: str, found: TaskSummary) -> Table:
    rows = [[name, *(tables.score(s, name) for s in (found.tuning, found.corrected, found.test))] for name in METRICS]
    return Table(f"metrics-{task}", "Every metric", ["metric", "tuning (optimistic)", "corrected", "test"], rows)


def _leaders(records: Sequence[Record], varied: Sequence[str]) -> Table:
    best = sorted(winners(records).values(), key=lambda record: record.cell.name)
    rows = [[r.cell.task, r.cell.plane, assignments(r.label(varied)), tables.number(r.best().score)] for r in best]
    return Table("leaders", "Best so far", ["task", "plane", "config", "tuning (optimistic)"], rows)


def _trials(records: Sequence[Record], varied: Sequence[str]) -> Table:
    """As in trials.csv, but with the outcome before the settings, where it is seen without scrolling."""
    header, rows = trials_table(records, varied)
    shown = [name for name in header if name != "error" or any(record.error for record in records)]
    shown.sort(key=lambda name: name in varied)
    return Table("trials", "Trials", shown, [[_cell(row[header.index(name)]) for name in shown] for row in rows])


def _cell(value: object) -> str:
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else typed(value)


def _csv_uri(table: Table) -> str:
    rows = (["" if cell == "-" else cell for cell in row] for row in table.rows)
    return f"data:text/csv;charset=utf-8,{quote(csv_text(table.header, rows))}"

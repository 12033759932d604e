"""What a run found."""

import shlex
import textwrap
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from kneetune.errors import listing
from kneetune.report import tables
from kneetune.report.console import console, say, table
from kneetune.runs.record import Record
from kneetune.search.selection.masks import MaskScores
from kneetune.search.selection.schema import AnyScores, Summary

NARROWEST_WINNERS = 65  # columns that the table of winners needs, besides their settings


def show_failures(records: Sequence[Record]) -> bool:
    """Returns whether any trial failed."""
    causes = Counter(record.error for record in records if record.status == "failed")
    if causes:
        lines = [f"{count} × {cause}" for cause, count in causes.most_common()]
        say(f"{causes.total()} trials failed. The same command tries them again.{listing(lines)}")
    if diverged := sum(record.status == "diverged" for record in records):
        say(f"{diverged} trials diverged (their loss was no longer finite); a lower trial.lr may help.")
    return bool(causes)


def show_results(summary: Summary, folder: Path, demo_data: Path | None = None) -> None:
    say(f"\n{'DEMO results' if summary.demo else 'Results'}\n")
    masks = [scores for t in summary.tasks.values() if isinstance(scores := t.test or t.tuning, MaskScores)]
    by_label = [tables.labels_table(scores, tables.reported_split(summary)) for scores in masks]
    for one in [
        *tables.study_tables(summary),
        tables.winners_table(summary),
        tables.ensembles_table(summary),
        *by_label,
    ]:
        _show(one)
    for task, found in summary.tasks.items():
        for line in tables.comparison_lines(task, found):
            say(line)
    effort = summary.search
    statuses = ", ".join(f"{count} {status}" for status, count in effort.trials.items())
    say(f"Ran {effort.epochs_run} of {effort.epochs_without_stopping} epochs ({statuses}).")
    for cell in effort.cells_without_winner:
        say(f"{cell} has no usable trial, and is missing from the export.")
    for note in summary.notes:
        say(note)
    exams = shlex.quote(str(demo_data if masks else demo_data / "valid")) if demo_data else "PATH"
    say(f"\nReport: {folder / 'report.html'}\nExport: {folder / 'export'}")
    out = "masks" if masks else "predictions.csv"
    say(f"Next:   kneetune predict {shlex.quote(str(folder / 'export'))} data={exams} out={out}")


def show_evaluation(scores: dict[str, AnyScores], unlabelled: Sequence[str], path: Path) -> None:
    metrics, rows = ("auc", "sensitivity", "specificity"), []
    for task, found in scores.items():
        if isinstance(found, MaskScores):
            _show(tables.labels_table(found, "given"))
        else:
            rows.append([task, found.exams, found.positives, *(tables.score(found, metric) for metric in metrics)])
    if rows:
        console.print(table(["task", "exams", "positive", *metrics], rows))
    if unlabelled:
        say(f"Not scored, as the data has no labels for them: {', '.join(unlabelled)}")
    say("Every labelled exam was scored, so these hold only if the model never saw these patients.")
    say(f"All metrics, with 95% intervals: {path}")


def _show(one: tables.Table) -> None:
    """Winners with many settings would fold in their column, so they follow the table as lines."""
    say(one.title)
    if one.name != "winners" or max(len(str(row[2])) for row in one.rows) <= console.width - NARROWEST_WINNERS:
        console.print(table(one.header, one.rows))
        return
    console.print(table([*one.header[:2], *one.header[3:]], ([*row[:2], *row[3:]] for row in one.rows)))
    for task, plane, winner, *_ in one.rows:
        say(textwrap.fill(f"{task} {plane}: {winner}", console.width, subsequent_indent="    ", break_on_hyphens=False))
    say()

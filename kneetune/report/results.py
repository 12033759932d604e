"""What a run found, on the terminal."""

import textwrap
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from kneetune import events
from kneetune.errors import listing
from kneetune.report import tables
from kneetune.report.console import console, say, table
from kneetune.report.tables import Table
from kneetune.runs.record import Record
from kneetune.search.selection.schema import Summary

CONFIG_COLUMN = 2  # of the table of winners
OTHER_COLUMNS_WIDTH = 65  # characters that this table needs besides that column


def show_failures(records: Sequence[Record]) -> bool:
    """Say which trials failed or diverged, and return whether any failed."""
    causes = Counter(record.error for record in records if record.status == "failed")
    if causes:
        lines = [f"{count} × {cause}" for cause, count in causes.most_common()]
        say(f"{causes.total()} trials failed. The same command tries them again.{listing(lines)}")
    diverged = sum(record.status == "diverged" for record in records)
    if diverged:
        say(f"{diverged} trials diverged (their loss was no longer finite); a lower trial.lr may help.")
    return bool(causes)


def show_results(summary: Summary, folder: Path, demo_data: Path | None = None) -> None:
    say("\nDEMO results\n" if summary.demo else "\nResults\n")
    if summary.cautions:
        say("\n".join(summary.cautions) + "\n")

    for config_table in tables.config_tables(summary):
        show_table(config_table)
    _show_winners(tables.winners_table(summary))
    show_table(tables.ensembles_table(summary))
    for task, found in summary.tasks.items():
        for own_table in found.task_kind.views.terminal_tables(task, found):
            show_table(own_table)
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
    views = next(iter(summary.tasks.values())).task_kind.views
    events.hand_over(folder, views.demo_exams(demo_data) if demo_data else None, views.suggested_out)


def show_table(shown: Table) -> None:
    say(shown.title)
    console.print(table(shown.header, shown.rows))


def _show_winners(winners: Table) -> None:
    """Show the table of winners. Configs with many settings would fold in their column, so they follow it as lines."""
    widest = max(len(str(row[CONFIG_COLUMN])) for row in winners.rows)
    if widest <= console.width - OTHER_COLUMNS_WIDTH:
        show_table(winners)
        return

    header = [*winners.header[:CONFIG_COLUMN], *winners.header[CONFIG_COLUMN + 1 :]]
    rows = [[*row[:CONFIG_COLUMN], *row[CONFIG_COLUMN + 1 :]] for row in winners.rows]
    show_table(Table(winners.name, winners.title, header, rows))
    for task, plane, config, *_ in winners.rows:
        say(textwrap.fill(f"{task} {plane}: {config}", console.width, subsequent_indent="    ", break_on_hyphens=False))
    say()

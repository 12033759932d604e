"""What a run found, on the terminal."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from kneetune import events
from kneetune.errors import listing
from kneetune.report import advice, tables
from kneetune.report.console import console, say, table
from kneetune.report.tables import Table
from kneetune.runs.record import Record
from kneetune.search.selection.schema import Summary
from kneetune.trainables.cell import short_name

NAMING_COLUMNS = 2  # the task and the plane
CONFIG_COLUMNS = ("use", "as good", "trial")  # the headings of the columns that may be too wide
COLUMN_GAP = 3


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


def show_results(summary: Summary, folder: Path, demo_data: Path | None = None, arguments: Sequence[str] = ()) -> None:
    """Show a summary. `arguments` are those of the search's command, if they are known."""
    say("\nDEMO results\n" if summary.demo else "\nResults\n")
    if summary.cautions:
        say("\n".join(summary.cautions) + "\n")

    for config_table in tables.config_tables(summary):
        show_table(config_table)
    recommended = advice.advice_table(summary)
    if recommended:
        _show_with_configs(recommended)
    if any(found.gain for found in advice.recommendations(summary).values()):
        say(f"{advice.GAIN_NOTE} The export holds the winners below, whose settings may have won by luck.\n")
    for line in advice.caveat_lines(summary, arguments):
        say(line + "\n")
    _show_with_configs(tables.winners_table(summary))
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


def _show_with_configs(shown: Table) -> None:
    """Show a table of cells. Configs with many settings would fold in their columns, so they follow it as lines."""
    widths = [
        max(len(str(text)) for text in column) + COLUMN_GAP for column in zip(shown.header, *shown.rows, strict=True)
    ]
    moved = []
    for index in sorted(range(NAMING_COLUMNS, len(widths)), key=lambda index: -widths[index]):
        if sum(widths) > console.width and shown.header[index] in CONFIG_COLUMNS:
            moved.append(index)
            widths[index] = 0

    kept = [index for index in range(len(widths)) if index not in moved]
    rows = [[row[index] for index in kept] for row in shown.rows]
    show_table(Table(shown.name, shown.title, [shown.header[index] for index in kept], rows))
    tasks_by_line = defaultdict(list)  # tasks that share a network share its line
    for row in shown.rows:
        for index in sorted(moved):
            tasks_by_line[f"{row[1]}, {shown.header[index]}: {row[index]}"].append(str(row[0]))
    for line, tasks in tasks_by_line.items():
        say(
            textwrap.fill(
                f"{short_name(tasks)} {line}", console.width, subsequent_indent="    ", break_on_hyphens=False
            )
        )
    if moved:
        say()

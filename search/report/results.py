"""What a run found."""

import shlex
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from search.report.console import assignments, console, say, table
from search.runs.record import Record
from search.selection.summary import Summary, TaskSummary, Winner
from search.selection.uncertainty import Difference, Scores
from trainables.errors import listing


def show_failures(records: Sequence[Record]) -> bool:
    """Returns whether any trial failed."""
    causes = Counter(record.error for record in records if record.status == "failed")
    if causes:
        lines = [f"{count} × {cause}" for cause, count in causes.most_common()]
        say(f"{causes.total()} trials failed. The same command tries them again.{listing(lines)}")
    if diverged := sum(record.status == "diverged" for record in records):
        say(f"{diverged} trials diverged (their loss was no longer finite); a lower trial.lr may help.")
    return bool(causes)


def show_results(summary: Summary, export: Path, data: Path | None = None) -> None:
    metric, effort = summary.objective, summary.search
    tasks = summary.tasks.items()
    say(f"\n{'DEMO results' if summary.demo else 'Results'}: {metric}, with 95% intervals")
    winners = [
        [task, plane, assignments(w.settings) or "-", w.best_epoch, _score(w.tuning, metric, False),
         _score(w.test, metric), _ties(w)]
        for task, found in tasks
        for plane, w in found.planes.items()
    ]  # fmt: skip
    console.print(table(["task", "plane", "winner", "epoch", "tuning", "test", "ties with"], winners))
    ensembles = [[task, *(_score(s, metric) for s in (t.tuning, t.corrected, t.test))] for task, t in tasks]
    console.print(table(["ensemble", "tuning (optimistic)", "corrected", "test"], ensembles))
    for task, found in tasks:
        _show_comparisons(task, found)
    statuses = ", ".join(f"{count} {status}" for status, count in effort.trials.items())
    say(f"Ran {effort.epochs_run} of {effort.epochs_without_stopping} epochs ({statuses}).")
    for cell in effort.cells_without_winner:
        say(f"{cell} has no usable trial, and is missing from the export.")
    for note in summary.notes:
        say(note)
    say(f"\nExport: {export}")
    exams = shlex.quote(str(data)) if data else "PATH"
    say(f"Next:   kneetune predict {shlex.quote(str(export))} data={exams} out=predictions.csv")


def show_evaluation(scores: dict[str, Scores], unlabelled: Sequence[str], path: Path) -> None:
    metrics = ("auc", "sensitivity", "specificity")
    rows = [[task, s.exams, s.positives, *(_score(s, metric) for metric in metrics)] for task, s in scores.items()]
    console.print(table(["task", "exams", "positive", *metrics], rows))
    if unlabelled:
        say(f"Not scored, as the data has no labels for them: {', '.join(unlabelled)}")
    say("Every labelled exam was scored, so these hold only if the model never saw these patients.")
    say(f"All metrics, with 95% intervals: {path}")


def _show_comparisons(task: str, found: TaskSummary) -> None:
    for comparison in found.comparisons.values():
        split, difference = ("test", comparison.test) if comparison.test else ("tuning", comparison.tuning)
        say(f"{task}: ensemble against {comparison.against}, on {split}: {_difference(difference)}")
    if found.combination_gain:
        outcome = "another combination was taken" if found.combined else "the winners stay"
        say(f"{task}: searching combinations, cross-validated: {_difference(found.combination_gain)}; {outcome}")


def _score(scores: Scores | None, metric: str, interval: bool = True) -> str:
    if scores is None:
        return "-"
    low, high = scores.intervals[metric]
    return f"{getattr(scores, metric):.3f}" + f" ({low:.2f}-{high:.2f})" * interval


def _difference(found: Difference) -> str:
    low, high = found.interval
    return f"{found.difference:+.3f} ({low:+.3f} to {high:+.3f})" + ", a tie" * found.tied


def _ties(winner: Winner) -> str:
    return f"{sum(rival.tied for rival in winner.rivals)} of {len(winner.rivals)} finished" if winner.rivals else "-"

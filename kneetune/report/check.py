"""What `kneetune check` found."""

from pathlib import Path
from typing import Any

from kneetune.errors import listing
from kneetune.report.console import console, say, table


def show_check(path: Path, summary: dict[str, Any]) -> None:
    counts = [f"{summary['exams']} exams"]
    counts.append(
        f"{summary['patients']} patients" if summary["patients"] else "no patients named, so splits are by exam"
    )
    if summary["masks"]:
        counts.append(f"{summary['masks']} masks")
    line = f"{path}: {', '.join(counts)}"
    say(f"DEMO data {line}" if summary["demo"] else line)

    planes = []
    for plane, geometry in summary["geometry"].items():
        spans = [_span(geometry[key]) for key in ("slices", "size", "pixel_mm", "slice_mm")]
        planes.append([plane, summary["having"][plane], *spans, ", ".join(geometry["orientations"] or ["-"])])
    console.print(table(["plane", "exams", "slices", "pixels", "pixel mm", "slice mm", "orientation"], planes))

    folds = summary["folds"] or 1
    splits = {
        f"{folds} folds" if name == "tuning" and folds > 1 else name: own for name, own in summary["splits"].items()
    }
    sizes = [[name, own["exams"], own["patients"] or "-"] for name, own in splits.items()]
    console.print(table(["split", "exams", "patients"], sizes))
    tasks = [[task, kind, *(_balance(own, task) for own in splits.values())] for task, kind in summary["kinds"].items()]
    if tasks:
        console.print(table(["task", "kind", *splits], tasks))

    if any(summary["soft"].values()):
        say("A soft label counts as positive above 0.5, as negative below it, and as neither at 0.5.")
    if summary["patient_column"]:
        say(f"Patients are told apart by the column '{summary['patient_column']}'.")
    if summary["ignored_columns"]:
        say(f"Columns that are not labels: {', '.join(summary['ignored_columns'])}")
    if summary["other_tasks"]:
        say(f"Columns that tasks= can name as well: {', '.join(summary['other_tasks'])}")
    if summary["without_planes"]:
        say(f"Exams that have none of these planes, and are neither trained on nor scored: {summary['without_planes']}")
    for sentence in [*summary["notes"], *summary["gaps"]]:
        say(sentence)
    if summary["blank"]:
        say(f"These images are blank, and would be trained on as they are:{listing(summary['blank'])}")


def _span(ends: list[float] | None) -> str:
    """Write a range, or one number if its ends are equal."""
    return "-".join(dict.fromkeys(f"{end:.4g}" for end in ends)) if ends else "-"


def _balance(counts: dict[str, Any], task: str) -> str:
    """Write one split's labels of one task: a line for each grade or class, or one for a binary task."""
    if task in counts["values"]:
        lines = [f"{name}: {count}" for name, count in counts["values"][task].items()]
    else:
        positives = counts["positives"][task]
        lines = [f"{positives} of {positives + counts['negatives'][task]} positive"]
    if counts["soft"][task]:
        lines.append(f"{counts['hard'][task]} hard, {counts['soft'][task]} soft")
    if counts["unlabelled"][task]:
        lines.append(f"{counts['unlabelled'][task]} unlabelled")
    return "\n".join(lines)

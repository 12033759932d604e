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
        planes.append([plane, *spans, ", ".join(geometry["orientations"] or ["-"])])
    console.print(table(["plane", "slices", "pixels", "pixel mm", "slice mm", "orientation"], planes))

    tasks, folds = list(summary["positives"]), summary["folds"] or 1
    splits = []
    for split, own in summary["splits"].items():
        name = f"{folds} folds" if split == "tuning" and folds > 1 else split
        splits.append([name, own["exams"], own["patients"] or "-", *(_balance(own, task) for task in tasks)])
    console.print(table(["split", "exams", "patients", *tasks], splits))

    if summary["patient_column"]:
        say(f"Patients are told apart by the column '{summary['patient_column']}'.")
    if summary["ignored_columns"]:
        say(f"Columns that are not labels: {', '.join(summary['ignored_columns'])}")
    if summary["blank"]:
        say(f"These images are blank, and would be trained on as they are:{listing(summary['blank'])}")


def _span(ends: list[float] | None) -> str:
    """Write a range, or one number if its ends are equal."""
    return "-".join(dict.fromkeys(f"{end:.4g}" for end in ends)) if ends else "-"


def _balance(counts: dict[str, Any], task: str) -> str:
    positives, unlabelled = counts["positives"][task], counts["unlabelled"][task]
    text = f"{positives} of {positives + counts['negatives'][task]} positive"
    return f"{text}, {unlabelled} unlabelled" if unlabelled else text

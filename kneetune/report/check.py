"""What `kneetune check` found."""

from collections import Counter
from pathlib import Path
from typing import Any

from kneetune.data.hospital.draft import Draft, protocol_of
from kneetune.errors import listing
from kneetune.report.console import console, say, table


def show_series(draft: Draft) -> None:
    found = Counter((protocol_of(series), series.localizer or not series.plane) for series in draft.series)
    used = Counter(protocol_of(s) for knee in draft.knees for plane, s in knee.chosen.items() if plane in draft.planes)
    rows = [
        [
            plane,
            description,
            f"{echo:g}" if echo else "-",
            count,
            "set aside" if aside else used[plane, description, echo],
        ]
        for ((plane, description, echo), aside), count in sorted(found.items(), key=lambda i: (i[0][1], str(i[0][0])))
    ]
    console.print(table(["orientation", "description", "echo", "series", "chosen"], rows))


def show_check(path: Path, summary: dict[str, Any]) -> None:
    patients = f"{summary['patients']} patients" if summary["patients"] else "no patients named, so splits are by exam"
    masks = f", {summary['masks']} masks" * bool(summary["masks"])
    say(f"{'DEMO data ' * summary['demo']}{path}: {summary['exams']} exams, {patients}{masks}")
    planes = [
        [
            plane,
            *(_span(found[key]) for key in ("slices", "size", "pixel_mm", "slice_mm")),
            ", ".join(found["orientations"] or ["-"]),
        ]
        for plane, found in summary["geometry"].items()
    ]
    header = ["plane", "slices", "pixels", "pixel mm", "slice mm", "orientation"]
    console.print(table(header, planes))
    tasks = list(summary["positives"])
    names = {"tuning": f"{summary['folds']} folds"} if (summary["folds"] or 1) > 1 else {}
    splits = [
        [names.get(name, name), counts["exams"], counts["patients"] or "-", *(_balance(counts, task) for task in tasks)]
        for name, counts in summary["splits"].items()
    ]
    console.print(table(["split", "exams", "patients", *tasks], splits))
    if summary["ignored_columns"]:
        say(f"Columns that are not labels: {', '.join(summary['ignored_columns'])}")
    if summary["blank"]:
        say(f"These images are blank, and would be trained on as they are:{listing(summary['blank'])}")


def _span(ends: list[float] | None) -> str:
    return "-".join(dict.fromkeys(f"{end:.4g}" for end in ends)) if ends else "-"


def _balance(counts: dict[str, Any], task: str) -> str:
    positive, unlabelled = counts["positives"][task], counts["unlabelled"][task]
    return f"{positive} of {positive + counts['negatives'][task]} positive" + f", {unlabelled} unlabelled" * (
        unlabelled > 0
    )

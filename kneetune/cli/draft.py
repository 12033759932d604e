"""The part of `kneetune check` that drafts a manifest for a hospital's DICOM export."""

import itertools
from pathlib import Path

from kneetune.data.hospital.draft import location, make_draft
from kneetune.data.hospital.labels import join_labels
from kneetune.errors import UserError, listing
from kneetune.files import write_text
from kneetune.outputs import OutputFolder, csv_text
from kneetune.report.check import show_series
from kneetune.report.console import counted, say
from kneetune.search.config.commands import Check

LEFT_OUT = "left_out.csv"
MOST_REMARKS = 200


def draft_manifest(options: Check, outputs: OutputFolder) -> tuple[Path, list[str]]:
    """Write the draft. Return its path, and what is wrong with each file that could not be read."""
    root = Path(options.data).expanduser().absolute()
    if not root.is_dir():
        raise UserError(f"data: labels= and series= are for a folder of DICOM files, and {root} is no folder")
    say("Reading DICOM headers.")
    draft = make_draft(root, options.planes, {str(plane): text for plane, text in options.series.items()})
    if not draft.series:
        raise UserError(f"data: {root} holds no DICOM images, and no layout that kneetune knows; see docs/data.md")
    show_series(draft)
    columns: list[str] = []
    remarks: list[str] = []
    if options.labels:
        columns, remarks = join_labels(Path(options.labels).expanduser(), draft.knees)

    header = ["id", "patient", "side", *draft.planes, *columns, "note"]
    complete, lacking = [], []  # the rows of the exams that have every plane, and of those that do not
    for knee in draft.knees:
        paths = [location(knee.chosen[plane], outputs.path) if plane in knee.chosen else "" for plane in draft.planes]
        labels = [knee.labels.get(column, "") for column in columns]
        row = [knee.id, knee.patient, knee.side, *paths, *labels, "; ".join(knee.notes)]
        if all(paths):
            complete.append(row)
        else:
            lacking.append(row)

    outputs.remove(LEFT_OUT)
    if lacking:
        outputs.write(LEFT_OUT, csv_text(header, lacking))
        remarks.append(
            f"{outputs.path / LEFT_OUT}: {counted(len(lacking), 'exam')} with no usable series in some plane"
        )
    if not complete:
        raise UserError(f"data: no exam in {root} has a usable series in each of {', '.join(draft.planes)}")
    manifest = _write_under_a_free_name(outputs.path, csv_text(header, complete))
    with_notes = counted(sum(bool(row[-1]) for row in complete), "exam")
    say(f"Draft manifest: {manifest}. Read its notes, on {with_notes}.{listing(remarks, MOST_REMARKS)}\n")
    return manifest, draft.unreadable


def _write_under_a_free_name(folder: Path, text: str) -> Path:
    """Write a draft beside any earlier one that differs from it, since the user may have edited that."""
    numbered = (folder / f"manifest-{number}.csv" for number in itertools.count(2))
    names = itertools.chain([folder / "manifest.csv"], numbered)
    path = next(path for path in names if not path.exists() or path.read_bytes() == text.encode())
    write_text(path, text)
    return path

"""Draft a manifest for a hospital's DICOM export, for `check`, `predict` and `evaluate`."""

import itertools
import shlex
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from kneetune.data.exams import Exams
from kneetune.data.hospital.draft import Draft, location, make_draft
from kneetune.data.hospital.label_sheet import LabelSheet, find_label_sheet, read_label_sheet
from kneetune.data.hospital.labels import join_labels
from kneetune.data.hospital.layout import label_sheets, sheets_in
from kneetune.data.hospital.series_columns import Wishes
from kneetune.data.readers import UnknownLayout
from kneetune.errors import UserError, listing
from kneetune.files import write_text
from kneetune.outputs import OutputFolder, csv_text
from kneetune.report.console import counted, say
from kneetune.report.draft import draft_remarks, show_series

LEFT_OUT = "left_out.csv"
MOST_REMARKS = 200


@dataclass(frozen=True)
class LabelWishes:
    """Which labels a command wants joined to a draft."""

    sheet: str | None  # None: the one that lies in the export, if any
    columns: Collection[str]  # that are copied whatever they hold


def read_or_draft(
    data: str, read: Callable[[str], Exams], outputs: OutputFolder, wishes: Wishes, labels: LabelWishes | None
) -> tuple[Exams, list[str]]:
    """Read `data` with `read`; if it is a DICOM export, draft a manifest in `outputs` and read that.

    Also returns what is wrong with each of an export's files that could not be read.
    """
    if not (wishes.texts or (labels and labels.sheet)):
        try:
            return read(data), []
        except UnknownLayout:
            pass
    manifest, unreadable = _draft_manifest(Path(data).expanduser().absolute(), outputs, wishes, labels)
    return read(str(manifest)), unreadable


def _draft_manifest(
    root: Path, outputs: OutputFolder, wishes: Wishes, labels: LabelWishes | None
) -> tuple[Path, list[str]]:
    if not root.is_dir():
        raise UserError(f"data: labels= and series= are for a folder of DICOM files, and {root} is no folder")
    outputs.claim([LEFT_OUT])
    sheet = _label_sheet(root, labels) if labels else None  # before the headers, which take long
    say("Reading DICOM headers.")
    draft = make_draft(root, wishes)
    show_series(draft)

    label_remarks = []
    if sheet:
        label_remarks = join_labels(sheet, draft.knees)
    elif labels:
        label_remarks = [_how_to_add_labels(root)]
    manifest, remarks = _write(draft, sheet.copied if sheet else [], root, outputs)
    remarks += [*draft_remarks(draft), *label_remarks]
    with_notes = counted(sum(bool(knee.chosen and knee.notes) for knee in draft.knees), "exam")
    say(f"Draft manifest: {manifest}. Read its notes, on {with_notes}.{listing(remarks, MOST_REMARKS)}\n")
    return manifest, draft.unreadable


def _label_sheet(root: Path, labels: LabelWishes) -> LabelSheet | None:
    if labels.sheet:
        return read_label_sheet(Path(labels.sheet).expanduser(), labels.columns)
    return find_label_sheet(root, labels.columns)


def _how_to_add_labels(root: Path) -> str:
    nearby = [shlex.quote(f"labels={sheet}") for sheet in label_sheets(root.parent)]
    predict = shlex.join(["kneetune", "predict", "EXPORT", f"data={root}", "out=FOLDER"])
    searched = " or ".join(sheet.name for sheet in sheets_in(root)) or "the folder"
    return (
        f"labels: none were found in {searched}. To join some, add {' or '.join(nearby) or 'labels=SHEET'}. "
        f"To predict, run `{predict}`, which drafts the columns that the model needs"
    )


def _write(draft: Draft, label_columns: list[str], root: Path, outputs: OutputFolder) -> tuple[Path, list[str]]:
    """Write the manifest, and the list of the exams that have no series for it. Return its path, and any remarks."""
    names = [column.name for column in draft.columns]
    header = ["id", "patient", "side", *names, *label_columns, "note"]
    kept, left_out = [], []
    for knee in draft.knees:
        paths = [location(knee.chosen[name], outputs.path) if name in knee.chosen else "" for name in names]
        labels = [knee.labels.get(column, "") for column in label_columns]
        row = [knee.id, knee.patient, knee.side, *paths, *labels, "; ".join(knee.notes)]
        if knee.chosen:
            kept.append(row)
        else:
            left_out.append(row)

    remarks = []
    outputs.remove(LEFT_OUT)
    if left_out:
        outputs.write(LEFT_OUT, csv_text(header, left_out))
        remarks.append(f"{outputs.path / LEFT_OUT}: {counted(len(left_out), 'exam')} with no usable series at all")
    if not kept:
        raise UserError(f"data: no exam in {root} has a usable series for any of {', '.join(names)}{listing(remarks)}")
    return _write_under_a_free_name(outputs.path, csv_text(header, kept)), remarks


def _write_under_a_free_name(folder: Path, text: str) -> Path:
    """Write a draft beside any earlier one that differs from it, since the user may have edited that."""
    numbered = (folder / f"manifest-{number}.csv" for number in itertools.count(2))
    names = itertools.chain([folder / "manifest.csv"], numbered)
    path = next(path for path in names if not path.exists() or path.read_bytes() == text.encode())
    write_text(path, text)
    return path

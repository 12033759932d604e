"""`kneetune check`: validate, count and preview a data set, without training."""

import itertools
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from kneetune.data.examine import Findings, examine
from kneetune.data.exams import Exams
from kneetune.data.hospital.draft import location, make_draft
from kneetune.data.hospital.labels import join_labels
from kneetune.data.masks import Masks
from kneetune.data.readers import UnknownLayout, read_table
from kneetune.data.splits import patients
from kneetune.data.survey import UNREADABLE, Geometry
from kneetune.errors import UserError, listing
from kneetune.files import remove
from kneetune.outputs import claim, write_csv, write_json, write_yaml
from kneetune.report.check import show_check, show_series
from kneetune.report.console import counted, say
from kneetune.report.contact_sheet import draw_contact_sheet
from kneetune.search.config.parse import assignments, flatten
from kneetune.search.config.schema import Check, DataKeys
from kneetune.search.planning.cohort import parts, split_rule

VERSION = 1
MARKER, SHEET, LEFT_OUT = "check.yaml", "contact_sheet.png", "left_out.csv"


def run(options: Check) -> int:
    out = Path(options.out).expanduser().absolute()
    claim(out, MARKER, ["summary.json", SHEET, LEFT_OUT, "config.yaml"])
    exams, problems = _read(options, out)
    exams.require(list(options.positive_from))
    write_yaml(out / MARKER, {"version": VERSION, "data": str(exams.path)}, "What was checked.")
    try:
        tasks = exams.chosen_tasks(options.tasks)
    except UserError as error:
        tasks, problems = [], [*problems, str(error)]
    tasks = sorted({part for name in tasks for part in parts(name, exams.tasks)})
    planes = sorted({part for name in options.planes or exams.planes for part in parts(name, exams.planes)})
    found = examine(exams, tasks, planes, split_rule(options))
    masks = Masks(exams, planes, options.mask_axes, options.mask_values)
    problems += [*found.problems, *masks.problems()]

    summary = _summary(exams, tasks, found) | {"problems": problems}
    write_json(out / "summary.json", summary)
    remove(out / SHEET)
    show_check(exams.path, summary)
    if draw_contact_sheet(out / SHEET, exams, found.survey, masks):
        say(f"Contact sheet, with patient images: {out / SHEET}")
    say(f"Summary: {out / 'summary.json'}")
    if problems:
        say(f"\n{counted(len(problems), 'problem')}:{listing(problems, 200)}")
        return 1
    say("\nNo problems.")
    if tasks or summary["masks"]:
        given = flatten(options.model_dump(include=set(DataKeys.model_fields), exclude_defaults=True))
        keys = [assignments({key: value}) for key, value in {"data": exams.path, **given}.items()]
        say(f"Next: kneetune search space={'augmentation' if tasks else 'segmentation'} {shlex.join(keys)}")
    return 0


def _read(options: Check, out: Path) -> tuple[Exams, list[str]]:
    if not (options.labels or options.series):
        try:
            return read_table(options.data, positive_from=options.positive_from), []
        except UnknownLayout:
            pass  # it may be a DICOM export that has no labels yet
    manifest, unreadable = _draft(options, out)
    return read_table(manifest, positive_from=options.positive_from), unreadable


def _draft(options: Check, out: Path) -> tuple[Path, list[str]]:
    root = Path(options.data).expanduser().absolute()
    if not root.is_dir():
        raise UserError(f"data: labels= and series= are for a folder of DICOM files, and {root} is no folder")
    say("Reading DICOM headers.")
    draft = make_draft(root, options.planes, {str(plane): text for plane, text in options.series.items()})
    if not draft.series:
        raise UserError(f"data: {root} holds no DICOM images, and no layout that kneetune knows; see docs/data.md")
    show_series(draft)
    columns, remarks = join_labels(Path(options.labels).expanduser(), draft.knees) if options.labels else ([], [])
    header = ["id", "patient", "side", *draft.planes, *columns, "note"]
    rows: dict[bool, list[list[Any]]] = {True: [], False: []}  # by whether the exam has every plane
    for knee in draft.knees:
        paths = [location(knee.chosen[plane], out) if plane in knee.chosen else "" for plane in draft.planes]
        labels = [knee.labels.get(column, "") for column in columns]
        rows[all(paths)].append([knee.id, knee.patient, knee.side, *paths, *labels, "; ".join(knee.notes)])
    write_yaml(out / MARKER, {"version": VERSION, "data": str(root)}, "What was checked.")
    remove(out / LEFT_OUT)
    if rows[False]:
        write_csv(out / LEFT_OUT, header, rows[False])
        remarks.append(f"{out / LEFT_OUT}: {counted(len(rows[False]), 'exam')} with no usable series in some plane")
    if not rows[True]:
        raise UserError(f"data: no exam in {root} has a usable series in each of {', '.join(draft.planes)}")
    manifest = _write_draft(out, header, rows[True])
    marked = sum(bool(row[-1]) for row in rows[True])
    say(f"Draft manifest: {manifest}. Read its notes, on {counted(marked, 'exam')}.{listing(remarks, 200)}\n")
    return manifest, draft.unreadable


def _write_draft(out: Path, header: list[str], rows: list[list[Any]]) -> Path:
    """A draft never replaces an earlier one, which the user may have edited."""
    new = out / ".manifest.csv"
    write_csv(new, header, rows)
    names = (out / f"manifest{f'-{number}' * (number > 1)}.csv" for number in itertools.count(1))
    return new.replace(next(path for path in names if not path.exists() or path.read_bytes() == new.read_bytes()))


def _summary(exams: Exams, tasks: Sequence[str], found: Findings) -> dict[str, Any]:
    labels, named = exams.labels(tasks), patients(exams, found.survey)

    def counts(rows: np.ndarray) -> dict[str, Any]:
        kinds = {"positives": labels[rows] == 1, "negatives": labels[rows] == 0, "unlabelled": np.isnan(labels[rows])}
        return {
            "exams": len(rows),
            "patients": len({named[row][0] for row in rows if named[row]}) or None,
            **{kind: dict(zip(tasks, flags.sum(axis=0).tolist(), strict=True)) for kind, flags in kinds.items()},
        }

    names = found.splits.names if found.splits else np.array([exam.split or "train" for exam in exams.rows])
    readable = {plane: [f for f in stacks if f is not UNREADABLE] for plane, stacks in found.survey.items()}
    return {
        "version": VERSION,
        "demo": exams.demo,
        **counts(np.arange(len(exams))),
        "planes": list(found.survey),
        "ignored_columns": sorted(exams.not_tasks.keys() - {"side"}),
        "blank": [
            f"{exam.id}, {plane}"
            for plane, stacks in found.survey.items()
            for exam, facts in zip(exams.rows, stacks, strict=True)
            if facts.blank and facts is not UNREADABLE
        ],
        "masks": sum(exam.mask is not None for exam in exams.rows),
        "folds": found.splits.folds if found.splits else None,
        "splits": {
            name: counts(np.flatnonzero(names == name)) for name in ("train", "tuning", "test") if name in names
        },
        "geometry": {plane: Geometry.of(stacks).model_dump() for plane, stacks in readable.items() if stacks},
    }

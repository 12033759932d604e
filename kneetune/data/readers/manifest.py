"""A manifest: a sheet with a row per exam, a column of paths per plane, and label columns."""

import shlex
from collections.abc import Mapping
from pathlib import Path

from kneetune.data.exams import PLANES, Exam, Exams, Source, parse_side
from kneetune.data.formats import SUFFIXES, Library, Request
from kneetune.data.sheets import (
    COVARIATES,
    MISSING,
    SPLITS,
    Record,
    is_graded,
    not_a_label,
    parse_label,
    parse_number,
    read_records,
)
from kneetune.errors import UserError

RESERVED = {"id", "patient", "split", "mask", "note"}


def read(path: Path, labels: bool, positive_from: Mapping[str, float]) -> Exams:
    records, problems = read_records(path, keys=["id"])
    columns = [name for name in records[0][1] if name not in RESERVED]
    planes = [name for name in columns if _holds_images(name, records, path.parent)]
    if not planes:
        raise UserError(f"{path}: no column holds paths of images ({', '.join(SUFFIXES)}) or of folders")
    if "volume" in planes and (twice := set(planes) & set(PLANES)):
        raise UserError(f"{path}: 'volume' is cut into all three planes, so drop it or '{min(twice)}'")

    others = [name for name in columns if name not in planes] if labels else []
    not_tasks = {name: why for name in others if (why := _why_no_task(name, records, positive_from.get(name)))}
    tasks = sorted(name for name in others if name not in not_tasks)
    # A column of labels with one slip in it must not be dropped in silence, as free text and covariates are.
    doubts = [
        f"in '{name}', {reason}"
        for name, reason in not_tasks.items()
        if name not in COVARIATES and (not tasks or any(is_graded(name, [record]) for record in records))
    ]
    doubts += [f"'{name}' looks like a covariate" for name in tasks if name in COVARIATES - positive_from.keys()]
    graded = [name for name in others if name in (*positive_from, "kl") and is_graded(name, records)]
    stratify_by = sorted({*graded, *(name for name in tasks if name not in COVARIATES)})

    library, rows = Library(), []
    for line, cells in records:
        if wrong := _row_problem(cells, labels):
            problems.append(f"{path}, line {line}: {wrong}")
            continue
        given = {task: parse_label(cells[task], positive_from.get(task)) for task in tasks}
        rows.append(
            Exam(
                id=cells["id"],
                images=_sources(library, path.parent, cells, planes),
                labels={task: label for task, label in given.items() if label is not None},
                patient=cells.get("patient", "").lower() or None,
                split=SPLITS.get(cells.get("split", "").lower()),
                grades={name: parse_number(cells[name]) for name in graded},
                mask=_path(path.parent, cells.get("mask", "")),
            )
        )
    found = sorted(plane for name in planes for plane in (PLANES if name == "volume" else [name]))
    return Exams(path, rows, found, tasks, not_tasks, "; ".join(doubts) or None, problems, stratify_by=stratify_by)


def _path(folder: Path, text: str) -> Path | None:
    return None if text.lower() in MISSING else folder / text.replace("\\", "/")


def _holds_images(column: str, records: list[Record], folder: Path) -> bool:
    values = [cells[column].replace("\\", "/") for _, cells in records if cells[column]]
    if column in (*PLANES, "volume") or any(value.lower().endswith(SUFFIXES) for value in values):
        return bool(values)
    # A label such as `1` may also be the name of a folder, so a path needs a slash.
    places = [value.rpartition("#")[0] or value for value in values[:20] if "/" in value and len(value) < 255]
    return any((folder / place).exists() for place in places)


def _why_no_task(column: str, records: list[Record], positive_from: float | None) -> str | None:
    found, bad = set(), []
    for line, cells in records:
        try:
            found.add(parse_label(cells[column], positive_from))
        except ValueError:
            bad.append((line, cells[column]))
    if not bad:
        return "every cell is empty" if found == {None} else None
    if positive_from is not None:
        return f"line {bad[0][0]} has '{bad[0][1]}', which is no grade"
    if is_graded(column, records) and 10 * len(bad) > len(records):  # a stray 2 is a slip, not a grade
        return f"it holds grades; {shlex.quote(f'positive_from.{column}=2')} would make 2 and above positive"
    return not_a_label(bad)


def _row_problem(cells: dict[str, str], labels: bool) -> str | None:
    if not cells["id"]:
        return "the id is empty"
    if labels and cells.get("patient", "-").lower() in MISSING:
        return "the patient is empty; fill it in, so that no patient can end up in two splits"
    if labels and cells.get("split") and cells["split"].lower() not in SPLITS:
        return f"the split is '{cells['split']}'; use train, tuning (or val) or test"
    return None


def _sources(library: Library, folder: Path, cells: dict[str, str], columns: list[str]) -> dict[str, Source]:
    side, sources = parse_side(cells.get("side", "")), {}
    for column in columns:
        if path := _path(folder, cells[column]):
            for plane in PLANES if column == "volume" else [column]:
                sources[plane] = library.source(path, Request(plane, column == "volume", side))
    return sources

"""A manifest: a CSV with a row per exam, a column of paths per plane, and label columns."""

from pathlib import Path

from trainables.data.exams import PLANES, Exam, Exams, Source, Split
from trainables.data.images import SUFFIXES, plane_source, volume_sources
from trainables.data.sheets import MISSING, not_a_label, parse_label, read_rows
from trainables.errors import UserError, raise_if_any

SPLITS: dict[str, Split] = {
    "train": "train", "training": "train",
    "tuning": "tuning", "val": "tuning", "valid": "tuning", "validation": "tuning",
    "test": "test", "testing": "test",
}  # fmt: skip
# Missing a patient or split column would leak silently, so their usual spellings all count.
ALIASES = {
    "id": {"id", "examid"},
    "patient": {"patient", "patients", "patientid", "patientno", "patientnumber", "subject", "subjectid"},
    "split": {"split", "splits", "subset", "partition"},
}
RESERVED = {*ALIASES, "mask"}
# Often coded 0/1, and rarely what a knee model should predict.
COVARIATES = {"age", "sex", "gender", "male", "female", "side", "left", "right", "laterality", "site", "fold"}

Record = tuple[int, dict[str, str]]  # the line number, and the cells by column


def read(path: Path, labels: bool) -> Exams:
    records = _records(path)
    columns = [name for name in records[0][1] if name not in RESERVED]
    planes = [name for name in columns if _holds_images(name, records)]
    if not planes:
        raise UserError(f"{path}: no column holds image paths ({', '.join(SUFFIXES)})")
    if "volume" in planes and (twice := set(planes) & set(PLANES)):
        raise UserError(f"{path}: 'volume' is cut into all three planes, so drop it or '{min(twice)}'")

    others = [name for name in columns if name not in planes] if labels else []
    not_tasks = {name: reason for name in others if (reason := _why_no_task(name, records))}
    tasks = sorted(name for name in others if name not in not_tasks)
    doubts = [f"in '{name}', {reason}" for name, reason in not_tasks.items() if name not in COVARIATES]
    doubts += [f"'{name}' looks like a covariate" for name in tasks if name in COVARIATES]

    rows, problems = [], []
    for line, cells in records:
        if wrong := _row_problem(cells, labels):
            problems.append(f"{path}, line {line}: {wrong}")
            continue
        rows.append(
            Exam(
                id=cells["id"],
                images=_sources(path.parent, {plane: cells[plane] for plane in planes}),
                labels={task: label for task in tasks if (label := parse_label(cells[task])) is not None},
                patient=cells.get("patient", "").lower() or None,
                split=SPLITS.get(cells.get("split", "").lower()),
            )
        )
    raise_if_any(problems)
    found = sorted(plane for name in planes for plane in (PLANES if name == "volume" else [name]))
    return Exams(path, rows, found, tasks, not_tasks, unclear="; ".join(doubts) or None)


def _column_name(cell: str) -> str:
    letters = "".join(filter(str.isalnum, cell.lower()))
    return next((name for name, spellings in ALIASES.items() if letters in spellings), cell.lower())


def _records(path: Path) -> list[Record]:
    rows = read_rows(path)
    for start, (_, cells) in enumerate(rows[:50]):
        header = [_column_name(cell) for cell in cells]
        if "id" in header and sum(map(bool, header)) > 1:
            rows = rows[start + 1 :]
            break
    else:
        raise UserError(f"{path}: has no header row with an 'id' column and a column of image paths")
    problems = [
        f"{path}: has two columns for '{name}'" for name in sorted(set(header)) if name and header.count(name) > 1
    ]
    problems += [
        f"{path}, line {line}: has {len(cells)} cells, but the header has {len(header)}"
        for line, cells in rows
        if any(cells[len(header) :])
    ]
    raise_if_any(problems if rows else [f"{path}: has a header but no exams"])
    return [
        (line, {name: cell for name, cell in zip(header, cells + [""] * len(header), strict=False) if name})
        for line, cells in rows
    ]


def _holds_images(column: str, records: list[Record]) -> bool:
    values = [cells[column].lower() for _, cells in records if cells[column]]
    named = column in (*PLANES, "volume") and bool(values)
    return named or any(value.endswith(SUFFIXES) for value in values)


def _why_no_task(column: str, records: list[Record]) -> str | None:
    found = set()
    for line, cells in records:
        try:
            found.add(parse_label(cells[column]))
        except ValueError:
            return not_a_label(line, cells[column])
    return "every cell is empty" if found == {None} else None


def _row_problem(cells: dict[str, str], labels: bool) -> str | None:
    if not cells["id"]:
        return "the id is empty"
    if labels and cells.get("patient", "-").lower() in MISSING:
        return "the patient is empty; fill it in, so that no patient can end up in two splits"
    if labels and cells.get("split") and cells["split"].lower() not in SPLITS:
        return f"the split is '{cells['split']}'; use train, tuning (or val) or test"
    return None


def _sources(folder: Path, paths: dict[str, str]) -> dict[str, Source]:
    sources: dict[str, Source] = {}
    for column, text in paths.items():
        if text.lower() not in MISSING:
            file = folder / text.replace("\\", "/")
            sources |= volume_sources(file) if column == "volume" else {column: plane_source(file)}
    return sources

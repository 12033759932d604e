"""The run folder's CSV files: views of the records, for people."""

from collections.abc import Sequence

from search.outputs import write_csv
from search.runs.folder import RunFolder
from search.runs.record import Record
from trainables.results import Epoch


def write_trial_tables(folder: RunFolder, records: Sequence[Record]) -> None:
    varied = folder.description.varied
    records = sorted(records, key=lambda r: (r.cell.name, list(map(_sortable, r.varied(varied).values()))))
    by_slice = any(record.settings.sample == "slice" for record in records)
    figures = [name for name in Epoch.model_fields if name != "slice_score" or by_slice]
    naming = ["trial", "task", "plane", *varied]

    def name(record: Record) -> list[object]:
        return [record.key, record.cell.task, record.cell.plane, *record.varied(varied).values()]

    def outcome(record: Record) -> list[object]:
        best = [record.best().epoch, record.best().score] if record.eligible else [None, None]
        return [record.status, len(record.epochs), *best, record.default, record.error]

    _write(
        folder,
        "trials.csv",
        [*naming, "status", "epochs_run", "best_epoch", "score", "default", "error"],
        [[*name(record), *outcome(record)] for record in records],
    )
    _write(
        folder,
        "epochs.csv",
        [*naming, *figures],
        [[*name(r), *(getattr(epoch, figure) for figure in figures)] for r in records for epoch in r.epochs],
    )


def write_splits_table(folder: RunFolder) -> None:
    exams = folder.exams
    folds = [fold if fold >= 0 else None for fold in exams["fold"]]
    rows = zip(exams.index, exams["patient"], exams["split"], folds, strict=True)
    _write(folder, "splits.csv", ["id", "patient", "split", "fold"], [list(row) for row in rows])


def _sortable(value: object) -> tuple[bool, object]:
    return (False, value) if isinstance(value, int | float) else (True, str(value))


def _write(folder: RunFolder, name: str, header: list[str], rows: list[list[object]]) -> None:
    if folder.description.demo:
        header, rows = [*header, "demo"], [[*row, True] for row in rows]
    write_csv(folder.path / name, header, rows)

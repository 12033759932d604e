"""The run folder's CSV files: views of the records, for people."""

from collections.abc import Sequence

from kneetune.outputs import write_csv
from kneetune.runs.folder import RunFolder
from kneetune.runs.record import Record
from kneetune.trainables.results import Epoch

NAMING = ("trial", "task", "plane")


def trials_table(records: Sequence[Record], varied: Sequence[str]) -> tuple[list[str], list[list[object]]]:
    def outcome(record: Record) -> list[object]:
        best = [record.best().epoch, record.best().score] if record.eligible else [None, None]
        return [record.status, len(record.epochs), *best, record.default, record.error]

    header = [*NAMING, *varied, "status", "epochs_run", "best_epoch", "score", "default", "error"]
    return header, [[*name, *outcome(record)] for name, record in _named(records, varied)]


def write_trial_tables(folder: RunFolder, records: Sequence[Record]) -> None:
    varied = folder.description.varied
    _write(folder, "trials.csv", *trials_table(records, varied))
    by_slice = any(record.settings.sample == "slice" for record in records)
    figures = [name for name in Epoch.model_fields if name != "slice_score" or by_slice]
    rows = [
        [*name, *(getattr(epoch, figure) for figure in figures)]
        for name, record in _named(records, varied)
        for epoch in record.epochs
    ]
    _write(folder, "epochs.csv", [*NAMING, *varied, *figures], rows)


def write_splits_table(folder: RunFolder) -> None:
    exams = folder.exams
    folds = [fold if fold >= 0 else None for fold in exams["fold"]]
    rows = zip(exams.index, exams["patient"], exams["split"], folds, strict=True)
    _write(folder, "splits.csv", ["id", "patient", "split", "fold"], [list(row) for row in rows])


def _named(records: Sequence[Record], varied: Sequence[str]) -> list[tuple[list[object], Record]]:
    named: list[tuple[list[object], Record]] = [
        ([r.key, r.cell.task, r.cell.plane, *r.varied(varied).values()], r) for r in records
    ]
    return sorted(named, key=lambda pair: (pair[1].cell.name, [_sortable(value) for value in pair[0][len(NAMING) :]]))


def _sortable(value: object) -> tuple[bool, object]:
    return (False, value) if isinstance(value, int | float) else (True, str(value))


def _write(folder: RunFolder, name: str, header: list[str], rows: list[list[object]]) -> None:
    if folder.description.demo:
        header, rows = [*header, "demo"], [[*row, True] for row in rows]
    write_csv(folder.path / name, header, rows, public=name != "splits.csv")

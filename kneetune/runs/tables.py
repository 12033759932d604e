"""The run folder's CSV files are views of its records and its exams table, for people."""

from collections.abc import Sequence

from kneetune.outputs import write_csv
from kneetune.runs.folder import RunFolder
from kneetune.runs.record import Record
from kneetune.trainables.results import Epoch

NAMING = ("trial", "task", "plane")  # the first columns, which the varied settings follow
UNLISTED = ("replica_scores", "score_error", "scored")  # the figures that only the records hold
Row = list[object]


def trials_table(records: Sequence[Record], varied: Sequence[str]) -> tuple[list[str], list[Row]]:
    """Return the header and the rows of a table with one row a trial."""
    varied = _with_repetitions(records, varied)
    header = [*NAMING, *varied, "status", "epochs_run", "best_epoch", "score", "default", "error"]
    rows = [_naming(record, varied) + _outcome(record) for record in _in_order(records, varied)]
    return header, rows


def epochs_table(records: Sequence[Record], varied: Sequence[str]) -> tuple[list[str], list[Row]]:
    """Return the header and the rows of a table with one row for each trial and epoch."""
    varied = _with_repetitions(records, varied)
    figures = [name for name in Epoch.model_fields if name not in UNLISTED]
    if not any(record.settings.sample == "slice" for record in records):
        figures.remove("slice_score")
    rows = []
    for record in _in_order(records, varied):
        naming = _naming(record, varied)
        for epoch in record.epochs:
            values = epoch.figures()
            rows.append(naming + [values.get(figure) for figure in figures])
    headings = [f"last_{figure}" if figure in varied else figure for figure in figures]  # `lr` may be both
    return [*NAMING, *varied, *headings], rows


def write_trial_tables(folder: RunFolder, records: Sequence[Record]) -> None:
    """Write trials.csv and epochs.csv. They hold no id, so anyone may read them."""
    varied = folder.description.varied
    _write(folder, "trials.csv", *trials_table(records, varied), public=True)
    _write(folder, "epochs.csv", *epochs_table(records, varied), public=True)


def write_splits_table(folder: RunFolder) -> None:
    """Write splits.csv: each exam's patient and split, and its fold if it has one."""
    rows: list[Row] = [
        [exam, patient, split, fold if fold >= 0 else None]
        for exam, patient, split, fold in folder.exams[["patient", "split", "fold"]].itertuples()
    ]
    _write(folder, "splits.csv", ["id", "patient", "split", "fold"], rows, public=False)


def _with_repetitions(records: Sequence[Record], varied: Sequence[str]) -> Sequence[str]:
    """Add the columns that tell reruns and refits from the trials that they repeat, if there are any."""
    present = [name for name in ("rerun", "refit") if any(name in record.choices for record in records)]
    return list(dict.fromkeys([*varied, *present]))


def _naming(record: Record, varied: Sequence[str]) -> Row:
    return [record.key, record.cell.task, record.cell.plane, *record.varied(varied).values()]


def _outcome(record: Record) -> Row:
    best = record.best() if record.eligible else None
    best_epoch = best.epoch if best else None
    score = best.score if best else None
    return [record.status, len(record.epochs), best_epoch, score, record.default, record.error]


def _in_order(records: Sequence[Record], varied: Sequence[str]) -> list[Record]:
    """Sort trials by their cell, and then by their varied settings."""

    def order(record: Record) -> tuple[str, list[tuple[bool, object]]]:
        return record.cell.name, [_sortable(value) for value in record.varied(varied).values()]

    return sorted(records, key=order)


def _sortable(value: object) -> tuple[bool, object]:
    """Put numbers first, by size, and all else after them, as text."""
    if isinstance(value, int | float):
        return False, value
    return True, str(value)


def _write(folder: RunFolder, name: str, header: list[str], rows: list[Row], *, public: bool) -> None:
    if folder.description.demo:
        header = [*header, "demo"]
        rows = [[*row, True] for row in rows]
    write_csv(folder.path / name, header, rows, public=public)

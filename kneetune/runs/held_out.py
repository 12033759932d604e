"""The outputs of a run's kept weights on the splits that training did not score: `test.parquet` and its like.

Every row names the weights that made it. So outputs are never taken for those of other weights, even where a trial of
the same settings has been trained again.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from kneetune.runs.folder import RunFolder
from kneetune.runs.migration import upgrade_held_out
from kneetune.runs.parquet import read_table, write_table
from kneetune.runs.record import Record

TEST_SLICES = "test_slices"  # stands in for a split: the test exams' outputs, slice by slice
REMEDY = "run the search's command again to write it (with budget=1s, an interrupted search ends where it is)"


class Source(NamedTuple):
    """What some outputs came from: one trial's best weights, or those of several trials fused."""

    trial: str
    weights: str

    @classmethod
    def of(cls, records: Sequence[Record]) -> "Source":
        weights = "+".join(sorted(str(record.weights_id) for record in records))
        if len(records) == 1:
            return cls(records[0].key, weights)
        return cls("+".join(sorted(f"{record.key}@{record.best().epoch}" for record in records)), weights)


def held_out_file(folder: RunFolder, split: str) -> Path:
    return folder.path / f"{split}.parquet"


def labelled(folder: RunFolder, records: Sequence[Record], rows: pd.DataFrame) -> pd.DataFrame:
    """Turn a worker's `long_rows` into rows as they are stored. A fusion has no one epoch, and gets 0."""
    source = Source.of(records)
    epoch = records[0].best().epoch if len(records) == 1 else 0
    return folder.output_rows(source.trial, epoch, rows).assign(weights=source.weights)


def read_held_out(folder: RunFolder, split: str) -> dict[Source, pd.DataFrame]:
    """Return what is saved for a split, which may be nothing."""
    file = held_out_file(folder, split)
    if not file.exists():
        return {}
    table = upgrade_held_out(read_table(file, REMEDY))
    return {Source(*names): rows for names, rows in table.groupby(["trial", "weights"])}


def write_held_out(folder: RunFolder, split: str, tables: Sequence[pd.DataFrame]) -> None:
    write_table(held_out_file(folder, split), pd.concat(tables, ignore_index=True))

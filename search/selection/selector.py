"""What a family of tasks tells the code that chooses among its trials."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from kneetune.kinds import FAMILIES
from kneetune.runs.description import Description
from kneetune.runs.folder import RunFolder, having_any
from kneetune.runs.held_out import TEST_SLICES, Source
from kneetune.runs.record import Record
from kneetune.trainables.cell import Cell

if TYPE_CHECKING:
    from kneetune.search.selection.ensemble import Choice
    from kneetune.search.selection.pool import Pool


@dataclass(frozen=True)
class Needed:
    """Outputs that selection needs besides the tuning outputs of each epoch."""

    split: str
    records: Sequence[Record]  # one trial, or several to fuse
    by_slice: bool = False  # whether each test slice's output is needed too

    @property
    def source(self) -> Source:
        return Source.of(self.records)

    @property
    def files(self) -> list[str]:
        """The names of the tables that hold them, without `.parquet`."""
        return [self.split, TEST_SLICES] if self.by_slice else [self.split]


class Selector(ABC):
    """The choices that one family of tasks makes after training. None of them reads the test split."""

    @abstractmethod
    def output_names(self, description: Description, cell: Cell) -> Sequence[str]:
        """Return the names of what a trial records for each exam."""

    @abstractmethod
    def needed_outputs(self, folder: RunFolder, kept: Sequence[Record]) -> list[Needed]:
        """Return what must be scored, once training is over, of the trials whose weights were kept."""

    @abstractmethod
    def choose(self, pool: "Pool", cells: Sequence[Cell], combinations: bool) -> dict[str, "Choice"]:
        """Choose a model for each task of these cells. With `combinations`, look past each cell's winner."""


def needed_outputs(folder: RunFolder) -> list[Needed]:
    """Return all that must be scored before a model can be selected from this run."""
    kept = [record for record in folder.records() if record.weights_id and record.trained]
    needed = []
    for name, family in FAMILIES.items():
        own = [record for record in kept if record.cell.family == name]
        if own:
            needed += family.selector.needed_outputs(folder, own)
    splits = folder.exams["split"].to_numpy()
    return [item for item in needed if item.split in splits[having_any(folder.exams, item.records[0].cell.planes)]]

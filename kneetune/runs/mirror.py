"""A run's mirror is its copy in storage. Workers keep their checkpoints there, and it outlives the driver's disk.

Its files have the same names as in the run folder. As there, a record is written after what it names, and
nothing is deleted while a record names it.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from kneetune.errors import DamagedFile, UserError
from kneetune.files import digest
from kneetune.runs import layout
from kneetune.runs.description import Description, read_description
from kneetune.runs.parquet import read_table
from kneetune.runs.record import Record, read_record
from kneetune.runs.retry import retried
from kneetune.runs.storage import Storage

RUNS = "runs"  # the folder in storage that holds the mirrors


@dataclass(frozen=True)
class Mirror:
    storage: Storage
    name: str

    @classmethod
    def of(cls, folder: Path, description: Description, storage: Storage) -> "Mirror":
        """Return the mirror of a run. Its name follows from the run and its path, so a lost folder finds it again."""
        return cls(storage, f"{folder.name}-{digest(description.identity, str(folder))[:8]}")

    @property
    def address(self) -> str:
        return self.storage.address_of(f"{RUNS}/{self.name}")

    def stored(self, name: str) -> str:
        """Turn a name within the run into a name in storage."""
        return f"{RUNS}/{self.name}/{name}"

    def sizes(self) -> dict[str, int]:
        """List the sizes of its files, by their names within the run."""
        return self.storage.sizes(f"{RUNS}/{self.name}")

    def description(self) -> Description | None:
        """Read what the run is, or return None if the mirror holds no config.yaml."""
        if not self.storage.exists(self.stored(layout.CONFIG)):
            return None
        return self._read(layout.CONFIG, read_description)

    def exams(self) -> pd.DataFrame:
        return self._read(layout.EXAMS, lambda file: read_table(file, ""))

    def record(self, key: str) -> Record:
        return self._read(f"{layout.TRIALS}/{key}/{layout.RECORD}", read_record)

    def tuning_outputs(self, key: str) -> pd.DataFrame:
        return self._read(f"{layout.TRIALS}/{key}/{layout.TUNING}", lambda file: read_table(file, ""))

    def push(self, folder: Path, names: Iterable[str]) -> None:
        """Copy these files of the run folder to the mirror, in this order."""
        for name in names:
            retried(self.storage.put)(folder / name, self.stored(name))

    def delete(self, names: Iterable[str]) -> None:
        for name in names:
            retried(self.storage.delete)(self.stored(name))

    def _read[Content](self, name: str, reader: Callable[[Path], Content]) -> Content:
        """Read a file as the run folder's would be read. An error names the file in storage."""
        with TemporaryDirectory(prefix="kneetune-") as temporary:
            copy = Path(temporary, name)
            try:
                self.storage.get(self.stored(name), copy)
                return reader(copy)
            except (FileNotFoundError, UserError) as error:
                address = f"{self.address}/{name}"
                raise DamagedFile(address, f"delete {address.rpartition('/')[0]} to go on without it") from error


def earlier_runs(storage: Storage, parent: Path, name_prefix: str) -> Iterator[tuple[Path, Description, pd.DataFrame]]:
    """Yield the path, description and exams table of each mirrored run of a folder in `parent` whose name starts so.

    The folders themselves need not exist any more.
    """
    for name in storage.children(RUNS):
        folder_name = name.rpartition("-")[0]
        if not folder_name.startswith(name_prefix):
            continue
        mirror = Mirror(storage, name)
        folder = parent.expanduser().absolute() / folder_name
        try:
            description = mirror.description()
        except DamagedFile:  # nothing shows whose run it is, and another's must not stop this one
            continue
        if description and Mirror.of(folder, description, storage) == mirror:
            yield folder, description, mirror.exams()

"""Checkpoints: folders that are written once, and verified by whoever loads them."""

import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from safetensors import SafetensorError, safe_open

from kneetune.errors import DamagedFile
from kneetune.files import file_digest
from kneetune.runs.storage import Storage
from kneetune.trainables.results import STATE, WEIGHTS


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint as it is handed to a worker: where it is, and what its files must be."""

    name: str  # its folder: a name in `storage`, or without storage a path
    storage: Storage | None
    checksums: Mapping[str, str]  # by file name
    remedy: str  # what the user can do if it is damaged

    @contextmanager
    def opened(self, files: Sequence[str] = (WEIGHTS, STATE)) -> Iterator[Path]:
        """Yield a folder on this machine that holds these files, once each is verified."""
        if self.storage is None or self.storage.shared_folder:
            folder = Path(self.address)
            self._verify(folder, files)
            yield folder
            return
        with TemporaryDirectory(prefix="kneetune-") as temporary:
            for file in files:
                if self.storage.exists(f"{self.name}/{file}"):
                    self.storage.get(f"{self.name}/{file}", Path(temporary, file))
            self._verify(Path(temporary), files)
            yield Path(temporary)

    @contextmanager
    def weights(self) -> Iterator[Path]:
        """Yield its best weights, as a verified file on this machine."""
        with self.opened([WEIGHTS]) as folder:
            yield folder / WEIGHTS

    @property
    def address(self) -> str:
        """Its path or URL."""
        return f"{self.storage.address.rstrip('/')}/{self.name}" if self.storage else self.name

    def _verify(self, folder: Path, files: Sequence[str]) -> None:
        for file in files:
            if not is_intact(folder / file, self.checksums.get(file)):
                raise DamagedFile(f"{self.address}/{file}", self.remedy)


def is_intact(file: Path, checksum: str | None) -> bool:
    """Tell whether a checkpoint's file is as it was written. Without a checksum, tell whether it opens."""
    if not file.is_file():
        return False
    if checksum is not None:
        return file_digest(file) == checksum
    try:
        if file.suffix == ".safetensors":
            with safe_open(file, framework="numpy"):
                return True
        with zipfile.ZipFile(file) as archive:  # which is what torch.save writes
            return archive.testzip() is None
    except (SafetensorError, zipfile.BadZipFile):
        return False

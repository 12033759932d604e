"""Checkpoints: folders that a worker writes once under a new name, and that whoever loads them verifies."""

import os
import secrets
import shutil
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from safetensors import SafetensorError, safe_open

from kneetune.errors import DamagedFile, UserError
from kneetune.files import file_digest, make_private, sync
from kneetune.runs import layout
from kneetune.runs.record import Record
from kneetune.runs.retry import retried
from kneetune.runs.storage import Storage
from kneetune.trainables.results import STATE, WEIGHTS

LARGE_FILE = 200 * 10**6  # bytes
# An earlier PyTorch than the pinned one may give the last two in place of the system's message.
SIGNS_OF_A_FULL_DISK = (
    "No space left on device",
    "Disk quota exceeded",
    "PytorchStreamWriter failed",
    "unexpected pos",
)


class CannotWrite(UserError):
    """A checkpoint or a record cannot be written. Every other trial would meet the same, so the search ends."""

    @classmethod
    def at(cls, place: object, error: object) -> "CannotWrite":
        cause = "its disk is full" if is_full_disk(error) else " ".join(str(error).split())[:300]
        return cls(
            f"{place}: cannot be written ({cause}). "
            "What was recorded is safe: mend that, and run the same command to go on."
        )


def is_full_disk(error: object) -> bool:
    return any(sign in str(error) for sign in SIGNS_OF_A_FULL_DISK)


@dataclass(frozen=True)
class Saved:
    """What a worker reports of a checkpoint that it has written."""

    name: str  # of its folder, within the trial's
    checksums: dict[str, str]  # by file name


@dataclass(frozen=True)
class Destination:
    """The folder in which a worker puts a trial's checkpoints."""

    folder: str  # a name in `storage`, or without storage a path
    storage: Storage | None

    def write(self, epoch: int, save: Callable[[Path], object]) -> Saved:
        """Make a new checkpoint of the files that `save` puts in a folder.

        It needs no draft: nobody looks at it until a record names it, and a sweep deletes it if none ever does.
        """
        try:
            return self._write_under_a_new_name(epoch, save)
        except (OSError, RuntimeError, SafetensorError) as error:
            raise CannotWrite.at(_address(self.folder, self.storage), error) from error

    @retried
    def _write_under_a_new_name(self, epoch: int, save: Callable[[Path], object]) -> Saved:
        name = f"{layout.CHECKPOINT_PREFIX}{epoch}-{secrets.token_hex(4)}"
        return Saved(name, self._write(name, save))

    def _write(self, name: str, save: Callable[[Path], object]) -> dict[str, str]:
        if self.storage is None:
            return _write_in_place(Path(self.folder, name), save)
        if self.storage.shared_folder:
            return _write_in_place(self.storage.make_folder(self.folder) / name, save)
        with TemporaryDirectory(prefix="kneetune-") as temporary:
            save(Path(temporary))
            for file in Path(temporary).iterdir():
                self.storage.put(file, f"{self.folder}/{name}/{file.name}")
            return _checksums(Path(temporary))


def _write_in_place(folder: Path, save: Callable[[Path], object]) -> dict[str, str]:
    folder.mkdir(mode=0o700)
    try:
        save(folder)
        make_private(folder)
        for written in [*folder.iterdir(), folder, folder.parent]:
            sync(written)
        checksums = _checksums(folder)
        _drop_from_memory(folder)
        return checksums
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)  # a full disk needs the room
        raise


def _drop_from_memory(folder: Path) -> None:
    """Have the system forget its copy of a checkpoint's large files.

    They would crowd out the mapped images, and the driver would spend 40 ms a GB on freeing them when it deletes them.
    """
    if not hasattr(os, "posix_fadvise"):  # macOS
        return
    for path in folder.glob("*"):
        # The driver may be deleting a file that no trial needs any more.
        with suppress(FileNotFoundError), path.open("rb") as file:
            if path.stat().st_size > LARGE_FILE:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _checksums(folder: Path) -> dict[str, str]:
    return {file.name: file_digest(file) for file in sorted(folder.iterdir())}


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint as it is handed to a worker: where it is, and what its files must be."""

    folder: str  # a name in `storage`, or without storage a path
    storage: Storage | None
    checksums: Mapping[str, str]  # by file name
    remedy: str  # what the user can do if it is damaged

    @contextmanager
    def opened(self, files: Sequence[str] = (WEIGHTS, STATE)) -> Iterator[Path]:
        """Yield a folder on this machine that holds these files, once each is verified."""
        if self.storage is None or self.storage.shared_folder:
            folder = Path(_address(self.folder, self.storage))
            yield self._verified(folder, files)
            _drop_from_memory(folder)
            return
        with TemporaryDirectory(prefix="kneetune-") as temporary:
            for file in files:
                _download_if_present(self.storage, f"{self.folder}/{file}", Path(temporary, file))
            yield self._verified(Path(temporary), files)

    @contextmanager
    def weights(self) -> Iterator[Path]:
        """Yield its best weights, as a verified file on this machine."""
        with self.opened([WEIGHTS]) as folder:
            yield folder / WEIGHTS

    def _verified(self, copy: Path, files: Sequence[str]) -> Path:
        for file in files:
            if not is_intact(copy / file, self.checksums.get(file)):
                raise DamagedFile(_address(f"{self.folder}/{file}", self.storage), self.remedy)
        return copy


@retried
def _download_if_present(storage: Storage, name: str, target: Path) -> None:
    if storage.exists(name):
        storage.get(name, target)


def _address(name: str, storage: Storage | None) -> str:
    return storage.address_of(name) if storage else name


@retried
def is_intact(file: Path, checksum: str | None) -> bool:
    """Tell whether a checkpoint's file is as it was written. Without a checksum, tell whether it opens."""
    try:
        file.stat()  # `is_file` would take a fault of a shared folder for a lost file
    except (FileNotFoundError, NotADirectoryError):
        return False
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


def checkpoint_folder(record: Record) -> str:
    """Return the folder of a trial's checkpoint, as a name within the run.

    A record names a folder in its own trial's. Or it names `<key>/<folder>`: a first stage that another trial
    trained for both of them.
    """
    if record.checkpoint and "/" in record.checkpoint:
        return f"{layout.TRIALS}/{record.checkpoint}"
    return f"{layout.TRIALS}/{record.key}/{record.checkpoint}"


def shared_name(record: Record) -> str:
    """Return the name by which another trial's record can name this trial's checkpoint."""
    return checkpoint_folder(record).removeprefix(f"{layout.TRIALS}/")


def needed_files(record: Record) -> set[str]:
    """Return the checkpoint files that must be kept for a trial, as names within the run."""
    if record.checkpoint is None:
        return set()
    files = [WEIGHTS] if record.status in ("finished", "stopped") else [WEIGHTS, STATE]
    return {f"{checkpoint_folder(record)}/{file}" for file in files}


def unneeded(present: Sequence[str], needed: set[str]) -> set[str]:
    """Choose what to delete among these files of checkpoints: a whole folder, where none of its files is needed."""
    needed_folders = {name.rpartition("/")[0] for name in needed}
    chosen = set()
    for name in set(present) - needed:
        folder = name.rpartition("/")[0]
        chosen.add(name if folder in needed_folders else folder)
    return chosen

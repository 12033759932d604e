"""The cache holds prepared images, starting weights and the demo. Each entry is built once, and verified on every use.

An entry is a file or a folder, named `<kind>/<name>`. Beside it lie two hidden files: a lock, and a *seal*, which
notes the SHA-256 and the stamp of each of its files. A file is hashed again only if its stamp has changed.
"""

import errno
import fcntl
import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypedDict

from kneetune.errors import DamagedFile, UserError
from kneetune.files import digest, file_digest, make_private, remove, replacing, write_text
from kneetune.home import in_home

IN_USE = ".in-use"  # the file that every user of the cache holds a shared lock on
KEPT_KINDS = ("secrets", "clusters", "ray")  # these folders hold no entries that could be built again
DIGEST_NAME = re.compile(r"[0-9a-f]{16}(\.[a-z]+)?")
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EROFS)

Build = Callable[[Path], object]


class SealedFile(TypedDict):
    sha256: str
    stamp: list[int]  # size, inode, modification time and change time


Seal = dict[str, SealedFile]  # by the file's name within the entry; "" for an entry that is one file


def cache_root() -> Path:
    """Return the cache's folder, which is created private if it does not exist."""
    named = os.environ.get("KNEETUNE_CACHE")
    if named:
        root = Path(named).expanduser().absolute()
    else:
        root = Path(os.environ.get("XDG_CACHE_HOME") or in_home(".cache"), "kneetune").absolute()
    _make_folder(root)
    return root


def cached(name: str, build: Build) -> Path:
    """Return the entry `name`. If it is missing or damaged, one process calls `build(path)` while the others wait."""
    path = cache_root() / name
    if not _is_untouched(path):
        with locked(name):
            if not _is_intact(path):
                _build(path, build)
    return path


def store(name: str, build: Build) -> None:
    """Build the entry `name` anew, whether or not it exists."""
    with locked(name) as path:
        _build(path, build)


def verified(name: str) -> Path:
    """Return the entry `name` to a reader that cannot build it, or raise `DamagedFile`."""
    path = cache_root() / name
    if not _is_untouched(path):
        with locked(name):
            if not _is_intact(path):
                raise DamagedFile(path, "run the command again, and this cache entry is rebuilt")
    return path


def checksums(name: str) -> dict[str, str]:
    """Return the SHA-256 of each file of an entry, by its name within it; by "" for an entry that is one file."""
    seal = _read_seal(verified(name))
    return {inner: noted["sha256"] for inner, noted in seal.items()}


@contextmanager
def locked(name: str) -> Iterator[Path]:
    """Keep other processes and threads from writing the entry `name`. Yields its path."""
    path = cache_root() / name
    _make_folder(path.parent)
    with in_use(), _flock(_beside(path, "lock"), fcntl.LOCK_EX):
        yield path


@contextmanager
def in_use() -> Iterator[None]:
    """Keep `clear` from running. Any number of processes may do so at once, and one that dies lets go."""
    with _flock(cache_root() / IN_USE, fcntl.LOCK_SH):
        yield


def contents() -> dict[str, tuple[int, int]]:
    """Return the number of entries and of bytes that `clear` would delete, by kind (views, masks, weights ...)."""
    totals: dict[str, tuple[int, int]] = {}
    for path in _entries():
        count, size = totals.get(path.parent.name, (0, 0))
        totals[path.parent.name] = count + path.exists(), size + _size(path)
    return {kind: total for kind, total in totals.items() if total != (0, 0)}


def clear() -> int:
    """Delete the entries, and return the bytes freed. Whatever else the cache's folder holds is left alone."""
    root = cache_root()
    freed = 0
    try:
        with _flock(root / IN_USE, fcntl.LOCK_EX | fcntl.LOCK_NB):
            for path in _entries():
                freed += _size(path)
                for part in _parts(path):
                    remove(part)
    except BlockingIOError:
        raise UserError(f"{root}: a running kneetune command is using this cache; clean it once that ends") from None
    return freed


def _entries() -> list[Path]:
    """Return the entries that are ours. KNEETUNE_CACHE may name a folder that holds the user's own files too."""
    root = cache_root()
    found = set()
    for mark in [*root.glob("*/.*.seal"), *root.glob("*/.*.lock")]:
        path = mark.parent / mark.stem.removeprefix(".")
        # An entry whose build was killed has no seal yet, but its lock and a digest for a name give it away.
        is_ours = _read_seal(path) or DIGEST_NAME.fullmatch(path.name)
        if is_ours and path.parent.name not in KEPT_KINDS:
            found.add(path)
    return sorted(found)


def _parts(path: Path) -> list[Path]:
    """Return an entry and all that may lie beside it. Its marks come last, so that they outlive it."""
    return [path, *(_beside(path, suffix) for suffix in ("draft", "old", "seal", "lock"))]


def _size(path: Path) -> int:
    size = 0
    for part in _parts(path):
        with suppress(FileNotFoundError):  # a draft may go at any moment
            size += sum(file.stat().st_size for file in _files(part).values())
    return size


def _beside(path: Path, suffix: str) -> Path:
    return path.with_name(f".{path.name}.{suffix}")


def _files(path: Path) -> dict[str, Path]:
    """Return an entry's files by their names within it."""
    if path.is_file():
        return {"": path}
    return {file.relative_to(path).as_posix(): file for file in path.rglob("*") if file.is_file()}


def _stamp(file: Path) -> list[int]:
    """Return what changes whenever a file does. A program can set the modification time back, but not the last."""
    status = file.stat()
    return [status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns]


def _build(path: Path, build: Build) -> None:
    try:
        with replacing(path) as draft:
            build(draft)
            if draft.is_dir() != path.is_dir():  # a rename cannot put a file in a folder's place
                remove(path)
        seal = {inner: SealedFile(stamp=_stamp(file), sha256=file_digest(file)) for inner, file in _files(path).items()}
        _write_seal(path, seal)
    except OSError as error:
        if error.errno in NO_ROOM:
            raise _unwritable(path.parent, error.strerror) from error
        raise


def _write_seal(path: Path, seal: Seal) -> None:
    write_text(_beside(path, "seal"), json.dumps({"files": seal, "digest": digest(seal)}))


def _read_seal(path: Path) -> Seal:
    """Return an entry's seal, which is empty if it is missing or damaged."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        written = json.loads(_beside(path, "seal").read_bytes())
        seal: Seal = written["files"]
        if written["digest"] == digest(seal):
            return seal
    return {}


def _touched_files(path: Path, seal: Seal) -> dict[str, Path]:
    """Return the files of an entry that may have changed since it was sealed. Raises OSError if any came or went."""
    files = _files(path)
    if not seal or files.keys() != seal.keys():
        raise FileNotFoundError(path)
    sealed_at = _beside(path, "seal").stat().st_mtime_ns
    touched = {}
    for inner, file in files.items():
        stamp = _stamp(file)
        # File times tick coarsely, so a change in the very tick of the sealing would leave the stamp as it was.
        if stamp != seal[inner]["stamp"] or stamp[-1] >= sealed_at:
            touched[inner] = file
    return touched


def _is_untouched(path: Path) -> bool:
    """Tell quickly, and without a lock, whether an entry's files are surely those that were sealed."""
    try:
        return not _touched_files(path, _read_seal(path))
    except OSError:
        return False


def _is_intact(path: Path) -> bool:
    """Tell whether an entry's content is what was sealed, and if so note its new stamps. The lock must be held."""
    seal = _read_seal(path)
    try:
        touched = _touched_files(path, seal)
        for inner, file in touched.items():
            if file.stat().st_mode & 0o077:
                make_private(path)
            seal[inner]["stamp"] = _stamp(file)
            if file_digest(file) != seal[inner]["sha256"]:
                return False
    except OSError:
        return False
    if touched:
        with suppress(OSError):  # on a full disk, the entry is merely hashed again next time
            _write_seal(path, seal)
    return True


@contextmanager
def _flock(file: Path, operation: int) -> Iterator[None]:
    try:
        descriptor = os.open(file, os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        raise _unwritable(file.parent, error.strerror) from error
    try:
        fcntl.flock(descriptor, operation)
        yield
    finally:
        os.close(descriptor)


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise _unwritable(folder, error.strerror) from error
    if not os.access(folder, os.W_OK | os.X_OK):
        raise _unwritable(folder, os.strerror(errno.EACCES))


def _unwritable(folder: Path, cause: str | None) -> UserError:
    return UserError(f"{folder}: the cache cannot be written there ({cause}); set KNEETUNE_CACHE to a folder that can")

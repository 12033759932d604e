"""Digests, bounded reads, and writes that a crash cannot leave half done."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kneetune.errors import UserError


def digest(*parts: object) -> str:
    """Return a short, stable hash of JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def sync(path: Path) -> None:
    """Wait until a file, or a folder's entries, are on disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def remove(path: Path) -> None:
    """Delete a file, a link or a whole folder, if it exists."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def link_or_copy(source: str | Path, target: str | Path) -> None:
    """Give a file a second name, or else copy it. This is for files that are never changed in place."""
    try:
        os.link(source, target)
    except OSError:  # another file system, or one without hard links
        shutil.copyfile(source, target)


def _with_content(path: Path) -> list[Path]:
    """List a path after all that is under it. Links are left out, since what they lead to is not ours."""
    return [item for item in [*path.rglob("*"), path] if not item.is_symlink()]


def make_private(path: Path) -> None:
    """Make a file, or a folder and all that is in it, readable by its owner alone."""
    for item in _with_content(path):
        item.chmod(0o700 if item.is_dir() else 0o600)


@contextmanager
def replacing(path: Path, *, public: bool = False) -> Iterator[Path]:
    """Yield a draft path. The file or folder that is made there takes the place of `path` once it is whole.

    The result is readable by its owner alone, unless it is `public`: that is for what holds no patient's image or id.
    """
    workshop = path.with_name(f".{path.name}.draft")  # private, so that nobody can open a draft meanwhile
    draft, old = workshop / path.name, path.with_name(f".{path.name}.old")
    path.parent.mkdir(parents=True, exist_ok=True)
    remove(workshop)
    if old.exists() and not path.exists():  # a crash came between the two renames below
        old.rename(path)
    workshop.mkdir(mode=0o700)
    try:
        yield draft
        if not public:
            make_private(draft)
        for written in _with_content(draft):
            sync(written)
        if draft.is_dir() and path.exists():  # a rename cannot overwrite a folder
            remove(old)
            path.rename(old)
        draft.replace(path)
        sync(path.parent)
        remove(old)
    finally:
        remove(workshop)


def read_text(path: Path, limit: int) -> str:
    """Read a user's UTF-8 file, unless it is larger than `limit` bytes."""
    check_bytes(path, path.stat().st_size, limit)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path}: is not UTF-8 text; save it as UTF-8 ({error.reason})") from error


def check_bytes(path: Path, size: int, limit: int) -> None:
    if size > limit:
        raise UserError(f"{path}: is larger than the limit of {limit // 2**20} MB")


def write_text(path: Path, text: str, *, public: bool = False) -> None:
    with replacing(path, public=public) as draft:
        draft.write_text(text, encoding="utf-8")

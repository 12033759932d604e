"""A stand-in is the folder on this machine that stands for a run on a cluster, and that receives its results.

Its `remote.yaml` says where the run is, and holds a digest of each file that was fetched. Any other file, and a fetched
one that has changed since, is the user's, and is never overwritten.
"""

import itertools
import os
import shutil
from collections.abc import Collection
from pathlib import Path

import yaml
from pydantic import Field, ValidationError

from kneetune.errors import DamagedFile
from kneetune.files import file_digest, replacing
from kneetune.outputs import write_yaml
from kneetune.strict import Strict

MARKER = "remote.yaml"
MARK = "This run is on a cluster. Its results are copied here."  # the comment that opens it; it must never change
REMEDY = "delete it, and the same search command makes a new folder to stand for the run"
EXPORT = "export"


class RemoteRun(Strict):
    """This is the content of `remote.yaml`."""

    version: int = 1
    cluster: str
    folder: str  # on the head
    job: str  # the latest one that ran it
    fetched: dict[str, str] = Field(default_factory=dict)  # digests, by path within the stand-in


def is_stand_in(folder: Path) -> bool:
    """Tell whether kneetune made this folder stand for a run on a cluster. A file's name alone does not say so."""
    marker = folder / MARKER
    if not marker.is_file():
        return False
    mark_line = f"# {MARK}\n".encode()
    with marker.open("rb") as file:
        opening = file.read(len(mark_line))
    if opening != mark_line and mark_line.startswith(opening.rstrip(b"\0")):  # it is cut short, empty or zeroed
        raise DamagedFile(marker, REMEDY)
    return opening == mark_line


def read_remote_run(folder: Path) -> RemoteRun:
    """Read which run a stand-in stands for."""
    marker = folder / MARKER
    try:
        content = marker.read_bytes()
        run = RemoteRun.model_validate(yaml.safe_load(content))
    except (FileNotFoundError, yaml.YAMLError, ValidationError) as error:
        raise DamagedFile(marker, REMEDY) from error
    if not content.endswith(b"\n"):  # it was cut in the middle of a value
        raise DamagedFile(marker, REMEDY)
    return run


def open_stand_in(wanted: Path, run: RemoteRun) -> Path:
    """Make a folder stand for `run`, and return it. That is `wanted`, unless something else is there."""
    folder = wanted
    while not _is_vacant(folder):
        earlier = _run_behind(folder)
        if earlier and earlier.cluster == run.cluster and earlier.folder == run.folder:
            run = run.model_copy(update={"fetched": earlier.fetched})
            break
        folder = folder.with_name(f"{folder.name}-cluster")
    _write_marker(folder, run)
    return folder


def take_in(arrived: Path, folder: Path) -> Path | None:
    """Move the whole results in `arrived` into a stand-in, in place of the earlier ones.

    What is in their way and is not known to have been fetched goes into a new subfolder, which is then returned.
    """
    run = read_remote_run(folder)
    digests = {name: file_digest(arrived / name) for name in _files_under(arrived)}
    results = sorted(path.name for path in arrived.iterdir())

    def is_users(name: str) -> bool:
        file = folder / name
        if file.is_symlink() or not file.is_file():
            return os.path.lexists(file)
        return file_digest(file) not in (run.fetched.get(name), digests.get(name))

    in_the_way = {Path(name).parts[0] for name in digests if is_users(name)}
    export = folder / EXPORT
    if export.is_symlink() or export.is_file():
        in_the_way.add(EXPORT)
    additions = [name for name in _files_under(folder, EXPORT) if is_users(name)]
    if EXPORT in in_the_way:
        # This export is not as it was fetched, so any file of an export's kinds may be one of its networks.
        export_suffixes = {Path(name).suffix for name in _files_under(arrived, EXPORT)}
        additions = [name for name in additions if Path(name).suffix not in export_suffixes]
    for name in additions:
        _copy(folder / name, arrived / name)

    kept = _keep(folder, in_the_way) if in_the_way else None
    for name in results:
        with replacing(folder / name, public=True) as draft:  # the results hold no ids
            (arrived / name).rename(draft)
    _write_marker(folder, run.model_copy(update={"fetched": digests}))
    return kept


def _write_marker(folder: Path, run: RemoteRun) -> None:
    write_yaml(folder / MARKER, run.model_dump(), MARK, public=True)


def _is_vacant(folder: Path) -> bool:
    if folder.is_dir():
        return not any(folder.iterdir())
    return not os.path.lexists(folder)


def _run_behind(folder: Path) -> RemoteRun | None:
    """Return the run that a folder stands for, if that can be told."""
    try:
        return read_remote_run(folder) if is_stand_in(folder) else None
    except DamagedFile:
        return None


def _files_under(root: Path, subfolder: str = "") -> list[str]:
    """Return the path from `root` of each file and link under its subfolder."""
    paths = (root / subfolder).rglob("*")
    return [str(path.relative_to(root)) for path in paths if path.is_symlink() or not path.is_dir()]


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy2(source, target, follow_symlinks=False)


def _keep(folder: Path, names: Collection[str]) -> Path:
    """Put these entries of a stand-in in a new subfolder, and return that."""
    candidates = (folder / f"kept-{number}" for number in itertools.count(1))
    kept = next(path for path in candidates if not os.path.lexists(path))
    kept.mkdir()
    for name in names:
        path = folder / name
        if name == EXPORT and path.is_dir() and not path.is_symlink():
            shutil.copytree(path, kept / name, symlinks=True)  # a copy, so that there is an export at every moment
        else:
            path.rename(kept / name)
    return kept

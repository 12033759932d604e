"""Image files and folders -> stacks of slices. A file that cannot be used raises ValueError or OSError."""

from dataclasses import dataclass
from pathlib import Path

from kneetune.data.exams import Side, Source, Stack
from kneetune.data.formats import arrays, dicom, scans
from kneetune.data.formats.folder import Folder, file_stamp

SUFFIXES = (*arrays.SUFFIXES, *scans.SUFFIXES, *dicom.SUFFIXES)


@dataclass(frozen=True)
class Request:
    """What is wanted of a file."""

    plane: str  # the name that the data gives it
    reslice: bool = False  # cut the volume along that plane, whichever it was acquired in
    side: Side | None = None  # overrides a DICOM header's
    channel: int | None = None  # of a 4D volume

    @property
    def cut(self) -> str | None:
        """The plane to reslice along, if any."""
        return self.plane if self.reslice else None


class Library:
    """Makes the sources of one data set. A folder is listed only once, however many series it holds."""

    def __init__(self) -> None:
        self.folders: dict[Path, Folder] = {}

    def source(self, path: Path, request: Request) -> Source:
        """`path` is a file, a folder of slices, or `folder#key` for one of a folder's DICOM series."""
        name, mark, key = path.name.rpartition("#")
        place, key = (path.parent / name, key) if mark and not path.exists() else (path, "")
        if not place.is_dir():
            # A detached header's voxels lie in another file, whose changes its stamp would miss.
            stamp = None if path.suffix.lower() == ".mhd" else lambda: (file_stamp(path), vars(request))
            return Source(str(path), lambda: _load_file(path, request), stamp)
        folder = self.folders.setdefault(place, Folder(place))
        return Source(str(path), lambda: _load_folder(folder, key, request), lambda: (folder.stamp, key, vars(request)))


def _load_file(path: Path, request: Request) -> Stack:
    if not path.is_file():
        raise ValueError("no such file")
    name = path.name.lower()
    if name.endswith(scans.SUFFIXES):
        image = scans.read(path, request.channel)
        plane = request.cut or scans.acquired_plane(image, request.plane)
        return scans.to_stack(image, plane, request.side)
    if name.endswith(arrays.SUFFIXES):
        return arrays.to_stack(arrays.read(path), request.cut)
    if frames := dicom.read_frames(path):
        return dicom.choose(dicom.group(frames), "").load(request.cut, request.side)
    raise ValueError(f"not a known image format ({', '.join(SUFFIXES)})")


def _load_folder(folder: Folder, key: str, request: Request) -> Stack:
    series, unreadable = folder.dicom
    if unreadable:  # it may be the first or last slice of this very series
        raise ValueError(unreadable[0])
    if series:
        return dicom.choose(series, key).load(request.cut, request.side)
    return arrays.to_stack(arrays.read_slices(folder.files), request.cut)

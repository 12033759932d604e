"""Image files and folders are loaded as stacks of slices. One that cannot be used raises ValueError or OSError."""

from dataclasses import dataclass
from pathlib import Path

from kneetune.data.exams import Side, Source, Stack
from kneetune.data.formats import arrays, dicom_headers, scans
from kneetune.data.formats.dicom_series import choose_series, sort_into_series
from kneetune.data.formats.folder import Folder, file_stamp

SUFFIXES = (*arrays.SUFFIXES, *scans.SUFFIXES, *dicom_headers.SUFFIXES)


@dataclass(frozen=True)
class Request:
    """A request says which stack is wanted of a file."""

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
        """Return the source of a file, of a folder of slices, or of `folder#key`: one of a folder's DICOM series."""
        place, key = path, ""
        if "#" in path.name and not path.exists():
            folder_name, _, key = path.name.rpartition("#")
            place = path.parent / folder_name
        if not place.is_dir():
            return _file_source(path, request)
        folder = self.folders.setdefault(place, Folder(place))
        return Source(
            name=str(path),
            load=lambda: _load_folder(folder, key, request),
            stamp=lambda: (folder.stamp, key, vars(request)),
        )


def _file_source(path: Path, request: Request) -> Source:
    def stamp() -> object:
        return file_stamp(path), vars(request)

    # A detached header's voxels lie in another file, whose changes its stamp would miss.
    is_detached = path.suffix.lower() == ".mhd"
    return Source(str(path), lambda: _load_file(path, request), None if is_detached else stamp)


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
    frames = dicom_headers.read_frames(path)  # DICOM files often have no suffix
    if not frames:
        raise ValueError(f"not a known image format ({', '.join(SUFFIXES)})")
    return choose_series(sort_into_series(frames), key="").load(request.cut, request.side)


def _load_folder(folder: Folder, key: str, request: Request) -> Stack:
    series, unreadable = folder.dicom
    if unreadable:  # it may be the first or last slice of this very series
        raise ValueError(unreadable[0])
    if series:
        return choose_series(folder.series_by_key.get(key, series), key).load(request.cut, request.side)
    return arrays.to_stack(arrays.read_slices(folder.files), request.cut)

"""A folder of images is listed and indexed once, however many exams point into it."""

import os
import threading
from functools import cached_property
from pathlib import Path

from kneetune.data.formats.dicom_headers import Frame, read_frames
from kneetune.data.formats.dicom_series import Series, sort_into_series
from kneetune.data.parallel import in_order
from kneetune.files import digest

MAX_FILES = 2_000_000


def file_stamp(path: Path) -> tuple[str, int, int, int]:
    """Return what changes whenever a file does. A program can set the modification time back, but not the last."""
    status = path.stat()
    return str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Folder:
    """A folder of slices or DICOM series. Several threads may use it at once.

    One that has a `title` is expected to be large: its headers are read in threads, under a progress bar.
    """

    def __init__(self, path: Path, title: str = "") -> None:
        self.path = path
        self.title = title
        self._lock = threading.Lock()
        self._dicom: tuple[list[Series], list[str]] | None = None

    @cached_property
    def files(self) -> list[Path]:
        """Every visible file below it."""
        found: list[Path] = []
        for root, folders, names in os.walk(self.path):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            found += [Path(root, name) for name in sorted(names) if not name.startswith(".")]
            if len(found) > MAX_FILES:
                raise ValueError(f"holds more than the limit of {MAX_FILES:,} files")
        return found

    @cached_property
    def stamp(self) -> str:
        """A text that changes whenever any of its files does."""
        return digest([file_stamp(file) for file in self.files])

    @property
    def dicom(self) -> tuple[list[Series], list[str]]:
        """Its DICOM series, and what is wrong with each DICOM file that cannot be read."""
        with self._lock:
            if self._dicom is None:
                self._dicom = self._read_headers()
        return self._dicom

    @cached_property
    def series_by_key(self) -> dict[str, list[Series]]:
        """An index to its DICOM series, since one folder may hold those of thousands of exams."""
        found: dict[str, list[Series]] = {}
        for series in self.dicom[0]:
            found.setdefault(series.key, []).append(series)
        return found

    def _read_headers(self) -> tuple[list[Series], list[str]]:
        outcomes = in_order(self._read, self.files, self.title) if self.title else map(self._read, self.files)
        frames: list[Frame] = []
        unreadable = []
        for outcome in outcomes:
            if isinstance(outcome, str):
                unreadable.append(outcome)
            else:
                frames += outcome
        return sort_into_series(frames), unreadable

    def _read(self, file: Path) -> list[Frame] | str:
        """Return a file's frames, or what is wrong with it."""
        try:
            return read_frames(file)
        except (ValueError, OSError) as error:
            return f"{file.relative_to(self.path)}: {error}"

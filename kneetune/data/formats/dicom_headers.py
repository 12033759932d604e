"""A DICOM file's header is read into *frames*, one for each slice that the file holds.

Patient tags stay in memory, to join labels by. Only a pseudonym of the PatientID is ever written out or shown.
"""

import re
import warnings
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from kneetune.data.exams import Side
from kneetune.data.formats.arrays import check_size
from kneetune.data.formats.contrast import Contrast, ContrastTags, contrast_of
from kneetune.data.values import parse_side

SUFFIXES = (".dcm", ".ima")
PREAMBLE = 128  # bytes before the letters DICM
LOCALIZER = re.compile(r"locali[sz]er|scout|survey|3.?pl|tri.?plan|(?<![a-z])loc(?![a-z])", re.IGNORECASE)
SIDE_WORD = re.compile(r"(?<![a-z0-9/>])(left|right|lt|rt|l|r)(?![a-z0-9/>])", re.IGNORECASE)
SIDE_TAGS = ("SeriesDescription", "BodyPartExamined", "StudyDescription")
MAX_FRAMES = 10_000  # in one file

Vector = tuple[float, ...]


@dataclass(frozen=True)
class Study:
    """A study says who was scanned, and when. That is kept out of `repr`, and so out of every message."""

    uid: str = field(repr=False)
    patient: str = field(repr=False)
    accession: str = field(repr=False)
    date: str = field(repr=False)


@dataclass(frozen=True)
class Acquisition:
    """An acquisition is what the frames of one series share."""

    study: Study
    uid: str
    number: int
    description: str
    echo: float | None  # the echo time in milliseconds, or else the echo's number
    side: Side | None
    localizer: bool
    derived: bool
    shape: tuple[int, int]
    spacing: Vector | None  # between rows, between columns, and the slice thickness


@dataclass(frozen=True, slots=True)
class Frame:
    """A frame says where one slice lies, in its file and in the scanner."""

    acquisition: Acquisition
    file: Path
    index: int  # within the file
    whole: bool  # whether the file is long enough for its pixels
    position: Vector | None
    axes: Vector | None  # the directions of a row and of a column
    contrast: Contrast


def normal_of(axes: Vector) -> np.ndarray:
    """Return the direction across a frame with these axes."""
    return np.cross(axes[:3], axes[3:])


def read_frames(path: Path) -> list[Frame]:
    """Return a file's frames; none if it is no DICOM image."""
    import pydicom  # slow to import, and most data needs none of it

    warnings.filterwarnings("ignore", module="pydicom")  # its warnings quote tags
    pydicom.config.logger.disabled = True
    with path.open("rb") as file:
        file.seek(PREAMBLE)
        if file.read(4) != b"DICM" and path.suffix.lower() not in SUFFIXES:
            return []
        file.seek(0)
        try:
            header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
            kind = getattr(header.file_meta.get("MediaStorageSOPClassUID"), "name", "Image")
            if "Rows" not in header and "Image" not in kind:
                return []  # a report, a directory or a presentation state
            count = int(header.get("NumberOfFrames") or 1)
            shape = (count, int(header.Rows), int(header.Columns), int(header.get("SamplesPerPixel") or 1))
            whole = _is_whole(header, shape, file_size=path.stat().st_size, header_size=file.tell())
            frames = []
            if count <= MAX_FRAMES:
                frames = [_frame(FrameTags(header, index), path, whole) for index in range(count)]
        except Exception as error:  # pydicom raises many kinds, and their messages may quote tags
            raise ValueError(f"truncated, or its DICOM header is damaged ({type(error).__name__})") from None
    check_size(shape)
    if count > MAX_FRAMES:
        raise ValueError(f"claims {count:,} frames; the limit is {MAX_FRAMES:,}")
    return frames


def _is_whole(header: Any, shape: tuple[int, ...], file_size: int, header_size: int) -> bool:
    """Tell whether a file is long enough for pixels of this shape: (frames, rows, columns, samples)."""
    syntax = header.file_meta.get("TransferSyntaxUID")
    if syntax and (syntax.is_compressed or syntax.is_deflated):
        return file_size >= shape[0]  # only decoding can tell more than that each frame takes a byte
    pixel_bytes = np.prod(shape, dtype=float) * int(header.BitsAllocated) / 8
    return bool(file_size - header_size >= pixel_bytes)


class FrameTags:
    """Looks up one frame's tags. A multi-frame file keeps them in sequences, and a single-frame file at the top."""

    def __init__(self, header: Any, index: int) -> None:
        self.header = header
        self.index = index
        per_frame = header.get("PerFrameFunctionalGroupsSequence") or []
        shared = header.get("SharedFunctionalGroupsSequence") or []
        self.has_own_tags = bool(per_frame)
        self.groups = [*per_frame[index : index + 1], *shared]

    def value(self, keyword: str, sequence: str) -> Any:
        """Return the frame's own value, or else the one that the file's frames share, or else the top one."""
        items = [item for group in self.groups for item in group.get(sequence) or []]
        for place in [*items, self.header]:
            value = place.get(keyword)
            if value not in (None, ""):
                return value
        return None

    def vector(self, keyword: str, sequence: str) -> Vector | None:
        numbers = self.value(keyword, sequence)
        return tuple(map(float, numbers)) if numbers else None

    def text(self, keyword: str) -> str:
        """Return a tag at the top of the header; "" if there is none."""
        return str(self.header.get(keyword) or "").strip()

    def codes(self, keyword: str, sequence: str = "") -> tuple[str, ...]:
        """Return the words of a tag that may hold several, such as ImageType."""
        return tuple(re.findall(r"\w+", str(self.value(keyword, sequence) or "").upper()))

    def milliseconds(self, keyword: str, sequence: str = "") -> float | None:
        """Return a time, or None if it is absent or is not one number. No image is refused for that."""
        try:
            return float(self.value(keyword, sequence))
        except (TypeError, ValueError):
            return None


def _frame(tags: FrameTags, path: Path, whole: bool) -> Frame:
    position = tags.vector("ImagePositionPatient", "PlanePositionSequence")
    axes = tags.vector("ImageOrientationPatient", "PlaneOrientationSequence")
    if position and axes and tags.index and not tags.has_own_tags:  # the frames are only said to be evenly spaced
        position = tuple(position + tags.index * _slice_step(tags) * normal_of(axes))
    return Frame(_interned(_acquisition(tags)), path, tags.index, whole, position, axes, _contrast(tags))


def _contrast(tags: FrameTags) -> Contrast:
    modifiers = "MRModifierSequence"
    found = ContrastTags(
        description=tags.text("SeriesDescription"),
        image_type=tags.codes("ImageType"),
        sequence=tags.codes("ScanningSequence"),
        options=tags.codes("ScanOptions") + tags.codes("SpectrallySelectedSuppression"),
        declared=tags.text("AcquisitionContrast"),
        repetition=tags.milliseconds("RepetitionTime", "MRTimingAndRelatedParametersSequence"),
        echo=tags.milliseconds("EffectiveEchoTime", "MREchoSequence") or tags.milliseconds("EchoTime"),
        inversion=tags.milliseconds("InversionTimes", modifiers) or tags.milliseconds("InversionTime"),
    )
    return contrast_of(found)


def _acquisition(tags: FrameTags) -> Acquisition:
    header = tags.header
    description = tags.text("SeriesDescription")
    image_type = tags.text("ImageType")
    echo = tags.value("EffectiveEchoTime", "MREchoSequence") or header.get("EchoTime") or header.get("EchoNumbers")
    study = Study(
        uid=tags.text("StudyInstanceUID"),
        patient=tags.text("PatientID"),
        accession=tags.text("AccessionNumber"),
        date=tags.text("StudyDate"),
    )
    return Acquisition(
        study=study,
        uid=tags.text("SeriesInstanceUID"),
        number=int(header.get("SeriesNumber") or 0),
        description=description,
        echo=round(float(echo), 2) if echo else None,
        side=_side(tags),
        localizer="LOCALIZER" in image_type or bool(LOCALIZER.search(description)),
        derived="DERIVED" in image_type,
        shape=(int(header.Rows), int(header.Columns)),
        spacing=_spacing(tags),
    )


def _slice_step(tags: FrameTags) -> float:
    between = tags.value("SpacingBetweenSlices", "PixelMeasuresSequence")
    thickness = tags.value("SliceThickness", "PixelMeasuresSequence")
    return float(between or thickness or 1)


def _spacing(tags: FrameTags) -> Vector | None:
    pixel = tags.vector("PixelSpacing", "PixelMeasuresSequence")
    pixel = pixel or tags.vector("ImagerPixelSpacing", "PixelMeasuresSequence")
    if not pixel or 0 in pixel:
        return None
    return tuple(round(abs(millimetres), 5) for millimetres in (*pixel, _slice_step(tags)))


def _side(tags: FrameTags) -> Side | None:
    """Return the side that a laterality tag gives, or else the first description that names just one."""
    tagged = tags.value("FrameLaterality", "FrameAnatomySequence")
    tagged = tagged or tags.text("ImageLaterality") or tags.text("Laterality")
    side = parse_side(str(tagged))
    if side:
        return side
    for keyword in SIDE_TAGS:
        named = {parse_side(word) for word in SIDE_WORD.findall(tags.text(keyword))}
        if len(named) == 1:
            return named.pop()
    return None


@lru_cache(maxsize=4096)
def _interned(acquisition: Acquisition) -> Acquisition:
    """Return one object for a whole series, in place of an equal one for each frame."""
    return acquisition

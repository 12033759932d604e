"""DICOM files -> frames -> series -> a stack. pydicom reads the headers, and SimpleITK decodes the pixels.

Patient tags stay in memory, to join labels by: only `pseudonym` of the PatientID is ever written or shown.
"""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from kneetune.data.exams import Side, Stack
from kneetune.data.formats import scans
from kneetune.data.formats.arrays import check_size
from kneetune.data.values import parse_side
from kneetune.files import digest

SUFFIXES = (".dcm", ".ima")
LOCALIZER = re.compile(r"locali[sz]er|scout|survey|3.?pl|tri.?plan|(?<![a-z])loc(?![a-z])", re.IGNORECASE)
SIDE_WORD = re.compile(r"(?<![a-z0-9/>])(left|right|lt|rt|l|r)(?![a-z0-9/>])", re.IGNORECASE)
SIDE_TAGS = ("SeriesDescription", "BodyPartExamined", "StudyDescription")
MAX_FRAMES = 10_000  # in one file
GAP = 1.5  # a step this many times the usual one means missing slices


@dataclass(frozen=True)
class Study:
    """Who and when. Kept out of `repr`, and so out of every message."""

    uid: str = field(repr=False)
    patient: str = field(repr=False)
    accession: str = field(repr=False)
    date: str = field(repr=False)


@dataclass(frozen=True)
class Acquisition:
    """What the frames of one series share."""

    study: Study
    uid: str
    number: int
    description: str
    echo: float | None  # the echo time in milliseconds, or else the echo's number
    side: Side | None
    localizer: bool
    derived: bool
    shape: tuple[int, int]
    spacing: tuple[float, ...] | None  # between rows, between columns, and the slice thickness


@dataclass(frozen=True, slots=True)
class Frame:
    acquisition: Acquisition
    file: Path
    index: int  # within the file
    whole: bool  # whether the file is long enough for its pixels
    position: tuple[float, ...] | None
    axes: tuple[float, ...] | None  # the directions of a row and of a column


def read_frames(path: Path) -> list[Frame]:
    """A file's frames; none if it is no DICOM image."""
    import pydicom  # slow to import, and most data needs none of it

    warnings.filterwarnings("ignore", module="pydicom")  # its warnings quote tags
    pydicom.config.logger.disabled = True
    with path.open("rb") as file:
        if file.read(132)[128:] != b"DICM" and path.suffix.lower() not in SUFFIXES:
            return []
        file.seek(0)
        try:
            header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
            kind = getattr(header.file_meta.get("MediaStorageSOPClassUID"), "name", "Image")
            if "Rows" not in header and "Image" not in kind:
                return []  # a report, a directory or a presentation state
            count = int(header.get("NumberOfFrames") or 1)
            shape = (count, int(header.Rows), int(header.Columns), int(header.get("SamplesPerPixel") or 1))
            syntax = header.file_meta.get("TransferSyntaxUID")
            packed = bool(syntax and (syntax.is_compressed or syntax.is_deflated))
            needed = count if packed else np.prod(shape, dtype=float) * int(header.BitsAllocated) / 8
            whole = path.stat().st_size - file.tell() * (not packed) >= needed
            frames = [_frame(header, path, index, whole) for index in range(count if count <= MAX_FRAMES else 0)]
        except Exception as error:  # pydicom raises many kinds, and their messages may quote tags
            raise ValueError(f"truncated, or its DICOM header is damaged ({type(error).__name__})") from None
    check_size(shape)
    if count > MAX_FRAMES:
        raise ValueError(f"claims {count:,} frames; the limit is {MAX_FRAMES:,}")
    return frames


def _frame(header: Any, path: Path, index: int, whole: bool) -> Frame:
    per_frame = header.get("PerFrameFunctionalGroupsSequence") or []
    groups = [*per_frame[index : index + 1], *(header.get("SharedFunctionalGroupsSequence") or [])]

    def value(keyword: str, sequence: str) -> Any:
        """Multi-frame files keep a frame's tags in sequences, and single-frame files at the top."""
        places = [*(item for group in groups for item in group.get(sequence) or []), header]
        return next((place.get(keyword) for place in places if place.get(keyword) not in (None, "")), None)

    def numbers(keyword: str, sequence: str) -> tuple[float, ...] | None:
        found = value(keyword, sequence)
        return tuple(map(float, found)) if found else None

    def text(keyword: str) -> str:
        return str(header.get(keyword) or "").strip()

    pixel = numbers("PixelSpacing", "PixelMeasuresSequence") or numbers("ImagerPixelSpacing", "PixelMeasuresSequence")
    step = value("SpacingBetweenSlices", "PixelMeasuresSequence") or value("SliceThickness", "PixelMeasuresSequence")
    position = numbers("ImagePositionPatient", "PlanePositionSequence")
    axes = numbers("ImageOrientationPatient", "PlaneOrientationSequence")
    if position and axes and index and not per_frame:  # frames that are only said to be evenly spaced
        position = tuple(position + index * float(step or 1) * np.cross(axes[:3], axes[3:]))
    echo = value("EffectiveEchoTime", "MREchoSequence") or header.get("EchoTime") or header.get("EchoNumbers")
    tagged = value("FrameLaterality", "FrameAnatomySequence") or text("ImageLaterality") or text("Laterality")
    worded = [{parse_side(word) for word in SIDE_WORD.findall(text(tag))} for tag in SIDE_TAGS]
    acquisition = Acquisition(
        study=Study(text("StudyInstanceUID"), text("PatientID"), text("AccessionNumber"), text("StudyDate")),
        uid=text("SeriesInstanceUID"),
        number=int(header.get("SeriesNumber") or 0),
        description=text("SeriesDescription"),
        echo=round(float(echo), 2) if echo else None,
        side=parse_side(str(tagged)) or next((sides.pop() for sides in worded if len(sides) == 1), None),
        localizer="LOCALIZER" in text("ImageType") or bool(LOCALIZER.search(text("SeriesDescription"))),
        derived="DERIVED" in text("ImageType"),
        shape=(int(header.Rows), int(header.Columns)),
        spacing=tuple(round(abs(float(mm)), 5) for mm in (*pixel, step or 1)) if pixel and all(pixel) else None,
    )
    return Frame(_shared(acquisition), path, index, whole, position, axes)


@lru_cache(maxsize=4096)
def _shared(acquisition: Acquisition) -> Acquisition:
    """One object for a whole series, in place of one for each frame."""
    return acquisition


@dataclass(frozen=True)
class Series:
    """One echo of one series."""

    acquisition: Acquisition
    frames: Sequence[Frame]

    @property
    def key(self) -> str:
        about = self.acquisition
        return digest(about.uid, about.echo, about.side, about.shape, about.spacing, about.derived)[:8]

    @cached_property
    def plane(self) -> str | None:
        """None if its frames lie in several planes, or do not say."""
        first = self.frames[0].axes
        if first is None or not all(
            f.axes and f.position and np.allclose(f.axes, first, atol=0.01) for f in self.frames
        ):
            return None
        return scans.plane_across(np.cross(first[:3], first[3:]))

    @property
    def localizer(self) -> bool:
        return self.acquisition.localizer or (self.plane is None and self.frames[0].axes is not None)

    def __str__(self) -> str:
        about = self.acquisition
        echo = f", echo {about.echo:g}" if about.echo else ""
        return f"'{about.description}' (series {about.number}, {self.plane or 'no single plane'}{echo})"

    def ordered(self) -> tuple[list[Frame], float]:
        """The frames by position, and the distance between them. File names and instance numbers may lie."""
        axes = self.frames[0].axes
        if cut := next((frame for frame in self.frames if not frame.whole), None):
            raise ValueError(f"{cut.file.name}: truncated: it holds fewer pixels than its header says")
        if len(self.frames) == 1:
            return list(self.frames), (self.acquisition.spacing or (1.0,))[-1]
        if self.plane is None or axes is None:
            raise ValueError(f"{self} has no one orientation, or no positions to order its slices by")
        depths = np.array([frame.position for frame in self.frames]) @ np.cross(axes[:3], axes[3:])
        frames, steps = [self.frames[i] for i in depths.argsort()], np.diff(np.sort(depths))
        for at, cause in (
            (steps.argmin(), "are at the same position"),
            (steps.argmax(), "have slices missing between"),
        ):
            if steps[at] < 1e-3 or steps[at] > GAP * steps.min():
                raise ValueError(f"in {self}, {frames[at].file.name} and {frames[at + 1].file.name} {cause}")
        return frames, float(steps.mean())

    def load(self, reslice: str | None, side: Side | None) -> Stack:
        about, (frames, step) = self.acquisition, self.ordered()
        check_size((len(frames), *about.shape))
        decoded = {file: _pixels(file) for file in {frame.file for frame in frames}}
        voxels = np.stack([decoded[frame.file][frame.index] for frame in frames])
        patient = about.study.patient or None
        rows, columns, _ = about.spacing or (1.0, 1.0, 1.0)
        axes, plane = frames[0].axes, self.plane
        if plane is None or axes is None:  # a radiograph, say
            if reslice:
                raise ValueError(f"{self} is no volume, so it cannot be resliced")
            return Stack(voxels, about.spacing and (step, rows, columns), patient_id=patient)
        image = sitk.GetImageFromArray(voxels, isVector=False)
        image.SetSpacing((columns, rows, step))
        image.SetOrigin(frames[0].position)
        image.SetDirection(np.array([axes[:3], axes[3:], np.cross(axes[:3], axes[3:])]).T.ravel().tolist())
        stack = scans.to_stack(image, reslice or plane, side or about.side)
        return replace(stack, patient_id=patient, spacing=about.spacing and stack.spacing)


def _pixels(file: Path) -> np.ndarray:
    """(frames, rows, columns), rescaled as the header says."""
    try:
        pixels = sitk.GetArrayFromImage(scans.decode(file, "GDCMImageIO"))
    except ValueError as error:
        raise ValueError(f"{file.name}: {error}") from error
    return pixels.mean(axis=-1, dtype=np.float32) if pixels.ndim == 4 else pixels


def group(frames: Iterable[Frame]) -> list[Series]:
    series: dict[Acquisition, list[Frame]] = defaultdict(list)
    for frame in frames:
        series[frame.acquisition].append(frame)
    return [Series(acquisition, members) for acquisition, members in series.items()]


def choose(series: Sequence[Series], key: str) -> Series:
    """The series with this key; or, with none, the only one that is no localizer."""
    found = [s for s in series if s.key == key] if key else [s for s in series if not s.localizer] or series
    if len(found) == 1:
        return found[0]
    options = "; ".join(f"#{s.key} for {s}" for s in (found or series)[:12])
    raise ValueError(f"{'holds several series' if found else 'holds no such series'}. End the path with {options}")

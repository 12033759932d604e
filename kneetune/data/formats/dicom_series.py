"""DICOM frames are sorted into series, and a series is decoded into a stack by SimpleITK."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from kneetune.data.exams import Side, Stack
from kneetune.data.formats import scans
from kneetune.data.formats.arrays import check_size
from kneetune.data.formats.contrast import UNKNOWN, Contrast
from kneetune.data.formats.dicom_headers import Acquisition, Frame, normal_of
from kneetune.files import digest

GAP = 1.5  # a step this many times the shortest one means missing slices
SAME_POSITION = 1e-3  # millimetres
SERIES_SHOWN = 12


@dataclass(frozen=True)
class Series:
    """The frames of one echo of one DICOM series."""

    acquisition: Acquisition
    frames: Sequence[Frame]
    contrast: Contrast  # that of its first frame, unless a sheet knows better

    @cached_property
    def key(self) -> str:
        """What follows the `#` in a path that names this series among a folder's."""
        about = self.acquisition
        return digest(about.uid, about.echo, about.side, about.shape, about.spacing, about.derived)[:8]

    @cached_property
    def plane(self) -> str | None:
        """The plane that its frames lie in; None if they lie in several, or do not say."""
        axes = self.frames[0].axes
        if axes is None:
            return None
        if not all(frame.axes and frame.position for frame in self.frames):
            return None
        if not all(np.allclose(other, axes, atol=0.01) for other in {frame.axes or () for frame in self.frames}):
            return None
        return scans.plane_across(normal_of(axes))

    @property
    def localizer(self) -> bool:
        """Whether it is a scout, by its tags or because its frames lie in several planes."""
        return self.acquisition.localizer or (self.plane is None and self.frames[0].axes is not None)

    def __str__(self) -> str:
        about = self.acquisition
        echo = f", echo {about.echo:g}" if about.echo else ""
        return f"'{about.description}' (series {about.number}, {self.plane or 'no single plane'}{echo})"

    def ordered(self) -> tuple[list[Frame], float]:
        """Return the frames by position, and the distance between them. File names and instance numbers may lie."""
        for frame in self.frames:
            if not frame.whole:
                raise ValueError(f"{frame.file.name}: truncated: it holds fewer pixels than its header says")
        if len(self.frames) == 1:
            spacing = self.acquisition.spacing
            return list(self.frames), spacing[-1] if spacing else 1.0
        axes = self.frames[0].axes
        if self.plane is None or axes is None:
            raise ValueError(f"{self} has no one orientation, or no positions to order its slices by")

        depths = np.array([frame.position for frame in self.frames]) @ normal_of(axes)
        frames = [self.frames[index] for index in depths.argsort()]
        steps = np.diff(np.sort(depths))

        def ends_of(step: np.integer) -> str:
            return f"{frames[step].file.name} and {frames[step + 1].file.name}"

        if steps.min() < SAME_POSITION:
            raise ValueError(f"in {self}, {ends_of(steps.argmin())} are at the same position")
        if steps.max() > GAP * steps.min():
            raise ValueError(f"in {self}, {ends_of(steps.argmax())} have slices missing between")
        return frames, float(steps.mean())

    def load(self, reslice: str | None, side: Side | None) -> Stack:
        """Decode the series, cut along the plane `reslice` if given. `side` overrides the headers'."""
        about = self.acquisition
        frames, step = self.ordered()
        check_size((len(frames), *about.shape))
        decoded = {file: _pixels(file) for file in {frame.file for frame in frames}}
        voxels = np.stack([decoded[frame.file][frame.index] for frame in frames])
        between_rows, between_columns, _ = about.spacing or (1.0, 1.0, 1.0)

        axes = frames[0].axes
        if self.plane is None or axes is None:  # a radiograph, say
            if reslice:
                raise ValueError(f"{self} is no volume, so it cannot be resliced")
            stack = Stack(voxels, (step, between_rows, between_columns))
        else:
            image = sitk.GetImageFromArray(voxels, isVector=False)
            image.SetSpacing((between_columns, between_rows, step))
            image.SetOrigin(frames[0].position)
            image.SetDirection(np.column_stack([axes[:3], axes[3:], normal_of(axes)]).ravel().tolist())
            stack = scans.to_stack(image, reslice or self.plane, side or about.side)
            stack = replace(stack, contrast=self.contrast.name or UNKNOWN)
        return replace(stack, patient_id=about.study.patient or None, spacing=stack.spacing if about.spacing else None)


def _pixels(file: Path) -> np.ndarray:
    """Return a file's (frames, rows, columns), rescaled as its header says. Colour becomes grey."""
    try:
        pixels = sitk.GetArrayFromImage(scans.decode(file, "GDCMImageIO"))
    except ValueError as error:
        raise ValueError(f"{file.name}: {error}") from error
    return pixels.mean(axis=-1, dtype=np.float32) if pixels.ndim == 4 else pixels


def sort_into_series(frames: Iterable[Frame]) -> list[Series]:
    frames_of: dict[Acquisition, list[Frame]] = defaultdict(list)
    for frame in frames:
        frames_of[frame.acquisition].append(frame)
    return [Series(acquisition, own, own[0].contrast) for acquisition, own in frames_of.items()]


def choose_series(available: Sequence[Series], key: str) -> Series:
    """Return the series with this key; or, with no key, the only one that is no localizer."""
    if key:
        fitting = [series for series in available if series.key == key]
    else:
        fitting = [series for series in available if not series.localizer] or list(available)
    if len(fitting) == 1:
        return fitting[0]
    cause = "holds several series" if fitting else "holds no such series"
    options = "; ".join(f"#{series.key} for {series}" for series in (fitting or available)[:SERIES_SHOWN])
    raise ValueError(f"{cause}. End the path with {options}")

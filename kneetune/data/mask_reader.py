"""Segmentation masks are read here, and laid on their images' grids."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import SimpleITK as sitk

from kneetune.data.exams import Exam, Exams, Source, Stack
from kneetune.data.formats import Library, Request, scans
from kneetune.data.parallel import in_order
from kneetune.data.survey import stamp_of


class Masks:
    """Reads the masks of a data set.

    `axes` overrides the masks' headers: it says where their stored x, y and z run to, such as "PIL".
    `values` are the labels that a mask may hold, where the layout declares none or others.
    """

    def __init__(self, exams: Exams, planes: Sequence[str], axes: str | None, values: Sequence[int] | None) -> None:
        self.exams = exams
        self.planes = planes
        self.axes = axes
        declared = values or exams.mask_names
        self.values = sorted({0, *declared}) if declared else None

    def load(self, exam: Exam, plane: str, image: Stack) -> np.ndarray:
        """Return uint8 labels in the shape of `image`. A mask that does not fit is a ValueError, never resampled."""
        mask = self._read(exam, plane, image)
        misfit = self._misfit(mask, image)
        if misfit:
            has_header = mask.corners is not None
            advice = "; if its header is wrong, state its axes, as in mask_axes=PIL" if has_header else ""
            raise ValueError(f"is on another grid: {misfit}{advice}")
        undeclared = np.setdiff1d(_values_in(mask.voxels), self.values or range(256)).tolist()
        if undeclared:
            raise ValueError(f"holds the undeclared values {undeclared[:5]}; expected {self.values or '0 to 255'}")
        return mask.voxels.astype(np.uint8)

    def stamp(self, exam: Exam, plane: str) -> object:
        """Return a value that changes whenever what `load` gives may have; None if that cannot be told."""
        assert exam.mask is not None
        image_stamp = stamp_of(exam.images[plane])
        mask_stamp = stamp_of(Library().source(exam.mask, Request(plane)))
        if image_stamp is None or mask_stamp is None:
            return None
        return [image_stamp, mask_stamp, self.axes, self.values]

    def as_exams(self) -> Exams:
        """Return the exams with their masks in place of their images, to be surveyed and cached like those."""
        rows = []
        for exam in self.exams.rows:
            rows.append(replace(exam, images={plane: self._source(exam, plane) for plane in self.planes}))
        return replace(self.exams, rows=rows, problems=[], derived="masks")

    def problems(self) -> list[str]:
        """Read every mask, and return what is wrong with each that cannot be used."""
        masked = [exam for exam in self.exams.rows if exam.mask]
        return [problem for problem in in_order(self._problem, masked, "Checking masks") if problem]

    def _source(self, exam: Exam, plane: str) -> Source:
        def load() -> Stack:
            image = exam.images[plane].load()
            voxels = self.load(exam, plane, image)
            return replace(image, voxels=voxels, values=_values_in(voxels))

        def stamp() -> object:
            return self.stamp(exam, plane)

        return Source(str(exam.mask), load, stamp if stamp() else None)

    def _problem(self, exam: Exam) -> str | None:
        """Say why an exam's mask fits none of its planes. An exam has one mask, so one plane is enough."""
        causes = []
        for plane in self.planes:
            if plane not in exam.images:
                continue
            try:
                image = exam.images[plane].load()
            except (OSError, ValueError):
                return None  # the image's own problem is reported already
            try:
                self.load(exam, plane, image)
                return None
            except (OSError, ValueError) as error:
                causes.append(error)
        return f"{exam.mask}: {causes[0]}" if causes else None

    def _misfit(self, mask: Stack, image: Stack) -> str | None:
        """Say how a mask's grid differs from its image's, if it does."""
        if mask.voxels.shape != image.voxels.shape:
            return f"{mask.voxels.shape} voxels, its image {image.voxels.shape}"
        if self.axes or mask.corners is None or image.corners is None:
            return None
        apart = np.linalg.norm(mask.corners - image.corners, axis=1).max()
        half_a_voxel = min(image.spacing or (1,)) / 2
        return f"a corner lies {apart:.1f} mm from its image's" if apart > half_a_voxel else None

    def _read(self, exam: Exam, plane: str, image: Stack) -> Stack:
        """Read a mask, and turn it as its image was turned."""
        assert exam.mask is not None
        is_scan = exam.mask.is_file() and exam.mask.name.lower().endswith(scans.SUFFIXES)
        if is_scan and image.orientation:
            scan = scans.read(exam.mask)
            if self.axes:
                scan.SetDirection(sitk.DICOMOrientImageFilter.GetDirectionCosinesFromOrientation(self.axes))
            return scans.to_stack(scan, image.orientation, image.side)
        file_names = [source.name for source in exam.images.values()]
        is_resliced = file_names.count(exam.images[plane].name) > 1
        mask = Library().source(exam.mask, Request(plane, is_resliced, image.side)).load()
        if (mask.corners is None) != (image.corners is None):
            raise ValueError("cannot be laid on its image, as only one of the two says how it is oriented")
        return mask


def _values_in(voxels: np.ndarray) -> list[int]:
    """Return the distinct values in order. pandas finds them without sorting the voxels, as NumPy would."""
    return sorted(pd.unique(voxels.ravel("K")).tolist())

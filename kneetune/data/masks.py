"""Segmentation masks, laid on their images' grids."""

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
    """`axes` overrides the masks' headers: where their stored x, y and z run to, such as "PIL"."""

    def __init__(self, exams: Exams, planes: Sequence[str], axes: str | None, values: Sequence[int] | None) -> None:
        self.exams, self.planes, self.axes = exams, planes, axes
        declared = values or exams.mask_names
        self.values = sorted({0, *declared}) if declared else None

    def load(self, exam: Exam, plane: str, image: Stack) -> np.ndarray:
        """uint8 labels with the shape of `image`. A mask that does not fit raises ValueError; none is resampled."""
        mask = self._read(exam, plane, image)
        advice = "; if its header is wrong, state its axes, as in mask_axes=PIL" * (mask.corners is not None)
        if mask.voxels.shape != image.voxels.shape:
            raise ValueError(f"is on another grid: {mask.voxels.shape} voxels, its image {image.voxels.shape}{advice}")
        if not self.axes and mask.corners is not None and image.corners is not None:
            apart = np.linalg.norm(mask.corners - image.corners, axis=1).max()
            if apart > min(image.spacing or (1,)) / 2:
                raise ValueError(f"is on another grid: a corner lies {apart:.1f} mm from its image's{advice}")
        if undeclared := np.setdiff1d(pd.unique(mask.voxels.ravel("K")), self.values or range(256)).tolist():
            raise ValueError(f"holds the undeclared values {undeclared[:5]}; expected {self.values or '0 to 255'}")
        return mask.voxels.astype(np.uint8)

    def stamp(self, exam: Exam, plane: str) -> object:
        """It changes whenever what `load` gives may have; None if that cannot be told."""
        assert exam.mask is not None
        stamps = stamp_of(exam.images[plane]), stamp_of(Library().source(exam.mask, Request(plane)))
        return [*stamps, self.axes, self.values] if all(stamps) else None

    def as_exams(self) -> Exams:
        """The exams with their masks in place of their images, to be surveyed and cached like those."""

        def source(exam: Exam, plane: str) -> Source:
            def load() -> Stack:
                image = exam.images[plane].load()
                voxels = self.load(exam, plane, image)
                return replace(image, voxels=voxels, values=sorted(pd.unique(voxels.ravel("K")).tolist()))

            stamp = self.stamp(exam, plane)
            return Source(str(exam.mask), load, (lambda: self.stamp(exam, plane)) if stamp else None)

        rows = [replace(exam, images={p: source(exam, p) for p in self.planes}) for exam in self.exams.rows]
        return replace(self.exams, rows=rows, problems=[], derived="masks")

    def problems(self) -> list[str]:
        masked = [exam for exam in self.exams.rows if exam.mask]
        return [problem for problem in in_order(self._problem, masked, "Checking masks") if problem]

    def _problem(self, exam: Exam) -> str | None:
        """An exam has one mask, so it need fit only one of its planes."""
        causes = []
        for plane in self.planes:
            try:
                image = exam.images[plane].load()
            except (KeyError, OSError, ValueError):
                return None  # the image's own problem is reported already
            try:
                self.load(exam, plane, image)
                return None
            except (OSError, ValueError) as error:
                causes.append(error)
        return f"{exam.mask}: {causes[0]}"

    def _read(self, exam: Exam, plane: str, image: Stack) -> Stack:
        assert exam.mask is not None
        if image.orientation and exam.mask.is_file() and exam.mask.name.lower().endswith(scans.SUFFIXES):
            scan = scans.read(exam.mask)
            if self.axes:
                scan.SetDirection(sitk.DICOMOrientImageFilter.GetDirectionCosinesFromOrientation(self.axes))
            return scans.to_stack(scan, image.orientation, image.side)
        resliced = sum(source.name == exam.images[plane].name for source in exam.images.values()) > 1
        mask = Library().source(exam.mask, Request(plane, resliced, image.side)).load()
        if (mask.corners is None) != (image.corners is None):
            raise ValueError("cannot be laid on its image, as only one of the two says how it is oriented")
        return mask

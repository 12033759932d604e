"""Volumes that carry their geometry: NIfTI, MetaImage and NRRD. Positions are in DICOM's LPS millimetres."""

import gzip
import os
import zlib
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from kneetune.data.exams import PLANES, Grid, Side, Stack
from kneetune.data.formats.arrays import check_size

SUFFIXES = (".nii", ".nii.gz", ".mha", ".mhd", ".nrrd")
# Where a stack's columns, rows and slices run to, as radiologists view each plane.
VIEWING = {"axial": "LPS", "coronal": "LIP", "sagittal": "PIL"}
THICK = 1.2  # an axis this much coarser than the others is the one that slices were acquired across

sitk.ProcessObject.SetGlobalWarningDisplay(False)
sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)  # exams are read in parallel instead


def read(path: Path, channel: int | None = None) -> sitk.Image:
    """One grey 3D volume."""
    image = decode(path)
    if image.GetDimension() == 4 and (channel is not None or image.GetSize()[3] == 1):
        if (channel or 0) >= image.GetSize()[3]:
            raise ValueError(f"has no channel {channel}")
        image = image[:, :, :, channel or 0]
    if image.GetDimension() != 3 or image.GetNumberOfComponentsPerPixel() != 1:
        raise ValueError(f"has size {image.GetSize()}; expected one grey 3D volume")
    return image


def decode(path: Path, driver: str = "") -> sitk.Image:
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.SetImageIO(driver)
    try:
        reader.ReadImageInformation()
        check_size((*reader.GetSize(), reader.GetNumberOfComponents()))
        if reader.HasMetaDataKey("vox_offset"):
            _check_nifti_voxels(path, reader)
        return reader.Execute()
    except (RuntimeError, EOFError, zlib.error) as error:
        raise ValueError(f"truncated or unreadable ({str(error).strip().splitlines()[-1][-200:]})") from error


def _check_nifti_voxels(path: Path, header: sitk.ImageFileReader) -> None:
    """The NIfTI library turns missing and non-finite voxels into zeros without a word."""
    start, count = int(float(header.GetMetaData("vox_offset"))), int(np.prod(header.GetSize()))
    width = int(header.GetMetaData("bitpix")) // 8
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        order = "<" if int.from_bytes(file.read(4), "little") in (348, 540) else ">"  # the header's own size
        file.seek(start, os.SEEK_SET)
        voxels = file.read(count * width)
    if len(voxels) < count * width:
        raise ValueError("truncated: it holds fewer voxels than its header says")
    floats = header.GetMetaData("datatype") in ("16", "64")
    if floats and not np.isfinite(np.frombuffer(voxels, f"{order}f{width}")).all():
        raise ValueError("holds NaN or infinite values")


def plane_across(normal: np.ndarray) -> str:
    return PLANES[2 - int(np.abs(normal).argmax())]


def acquired_plane(image: sitk.Image, name: str) -> str:
    """The plane of its thick slices. A volume with none is cut as its name says, or else as it is stored."""
    spacing = np.array(image.GetSpacing())
    thick = spacing.max() > THICK * np.median(spacing)
    if not thick and name in PLANES:
        return name
    return plane_across(np.reshape(image.GetDirection(), (3, 3))[:, spacing.argmax() if thick else 2])


def to_stack(image: sitk.Image, plane: str, side: Side | None) -> Stack:
    """Axes are only swapped and flipped, never resampled. A right knee is mirrored to look like a left one."""
    stored, image = image, sitk.DICOMOrient(image, VIEWING[plane])
    voxels = sitk.GetArrayFromImage(image)
    # Each column says which stored axis became that one, and with which sign; arrays count axes backwards.
    turn = np.linalg.solve(*(np.reshape(one.GetDirection(), (3, 3)) for one in (stored, image)))[::-1, ::-1]
    flips = set(np.flatnonzero(turn.sum(axis=0) < 0).tolist())
    if side == "right":
        sideways = 2 - VIEWING[plane].index("L")
        voxels, flips = np.flip(voxels, sideways), flips ^ {sideways}
    geometry = stored.GetOrigin(), stored.GetSpacing(), stored.GetDirection()
    grid = Grid(tuple(np.abs(turn).argmax(axis=0).tolist()), tuple(sorted(flips)), geometry)
    far = [size - 1 for size in image.GetSize()]
    corners = [image.TransformIndexToPhysicalPoint(index) for index in ([0, 0, 0], [far[0], 0, 0], [0, far[1], 0], far)]
    return Stack(voxels, image.GetSpacing()[::-1], plane, side, np.array(corners), grid=grid)


def write(path: Path, stored: np.ndarray, grid: Grid) -> None:
    """Write an array with the stored axes and the geometry of the image that `grid` came from."""
    image = sitk.GetImageFromArray(stored, isVector=False)
    if grid.geometry:
        origin, spacing, direction = grid.geometry
        image.SetOrigin(origin), image.SetSpacing(spacing), image.SetDirection(direction)
    try:
        sitk.WriteImage(image, str(path))
    except RuntimeError as error:
        raise OSError(f"{path}: cannot be written ({str(error).strip().splitlines()[-1][-200:]})") from error

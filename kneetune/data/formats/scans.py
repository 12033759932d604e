"""*Scans* are volumes that carry their geometry: NIfTI, MetaImage and NRRD. Positions are in LPS millimetres."""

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
NIFTI_HEADER_SIZES = (348, 540)  # of versions 1 and 2; a file opens with it, which gives its byte order away
NIFTI_FLOAT_TYPES = ("16", "64")

sitk.ProcessObject.SetGlobalWarningDisplay(False)
sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)  # exams are read in parallel instead


def read(path: Path, channel: int | None = None) -> sitk.Image:
    """Read one grey 3D volume. `channel` picks it from a 4D file."""
    image = decode(path)
    if image.GetDimension() == 4 and (channel is not None or image.GetSize()[3] == 1):
        channel = channel or 0
        if channel >= image.GetSize()[3]:
            raise ValueError(f"has no channel {channel}")
        image = image[:, :, :, channel]
    if image.GetDimension() != 3 or image.GetNumberOfComponentsPerPixel() != 1:
        raise ValueError(f"has size {image.GetSize()}; expected one grey 3D volume")
    return image


def decode(path: Path, driver: str = "") -> sitk.Image:
    """Read any file that ITK knows, with the reader `driver` if one is named."""
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.SetImageIO(driver)
    try:
        reader.ReadImageInformation()
        check_size((*reader.GetSize(), reader.GetNumberOfComponents()))
        if reader.HasMetaDataKey("vox_offset"):  # only NIfTI has it
            _check_nifti_voxels(path, reader)
        return reader.Execute()
    except (RuntimeError, EOFError, zlib.error) as error:
        raise ValueError(f"truncated or unreadable ({_cause(error)})") from error


def _cause(error: Exception) -> str:
    """Return the end of ITK's message. The rest names its own source files."""
    return str(error).strip().splitlines()[-1][-200:]


def _check_nifti_voxels(path: Path, header: sitk.ImageFileReader) -> None:
    """Refuse missing and non-finite voxels, which the NIfTI library would turn into zeros without a word."""
    start = int(float(header.GetMetaData("vox_offset")))
    voxel_bytes = int(header.GetMetaData("bitpix")) // 8
    expected_bytes = int(np.prod(header.GetSize())) * voxel_bytes
    open_file = gzip.open if path.suffix.lower() == ".gz" else open
    with open_file(path, "rb") as file:
        is_little_endian = int.from_bytes(file.read(4), "little") in NIFTI_HEADER_SIZES
        file.seek(start, os.SEEK_SET)
        stored = file.read(expected_bytes)
    if len(stored) < expected_bytes:
        raise ValueError("truncated: it holds fewer voxels than its header says")
    if header.GetMetaData("datatype") in NIFTI_FLOAT_TYPES:
        byte_order = "<" if is_little_endian else ">"
        if not np.isfinite(np.frombuffer(stored, f"{byte_order}f{voxel_bytes}")).all():
            raise ValueError("holds NaN or infinite values")


def plane_across(normal: np.ndarray) -> str:
    """Name the plane that lies most nearly across a direction, given as (left, posterior, superior)."""
    return PLANES[2 - int(np.abs(normal).argmax())]


def acquired_plane(image: sitk.Image, name: str) -> str:
    """Name the plane of a volume's thick slices. One with none is cut as its name says, or else as it is stored."""
    spacing = np.array(image.GetSpacing())
    if spacing.max() > THICK * np.median(spacing):
        return plane_across(_directions(image)[:, spacing.argmax()])
    if name in PLANES:
        return name
    return plane_across(_directions(image)[:, 2])


def _directions(image: sitk.Image) -> np.ndarray:
    """Return a matrix whose columns say where an image's x, y and z run to."""
    return np.reshape(image.GetDirection(), (3, 3))


def to_stack(stored: sitk.Image, plane: str, side: Side | None) -> Stack:
    """Turn a scan to the viewing order of a plane, and mirror a right knee to look like a left one.

    Axes are only swapped and flipped, never resampled.
    """
    viewed = sitk.DICOMOrient(stored, VIEWING[plane])
    voxels = sitk.GetArrayFromImage(viewed)
    # Each column says which stored axis became that one, and with which sign.
    turn = np.linalg.solve(_directions(stored), _directions(viewed))
    turn = turn[::-1, ::-1]  # arrays count their axes backwards
    axes = tuple(np.abs(turn).argmax(axis=0).tolist())
    flips = set(np.flatnonzero(turn.sum(axis=0) < 0).tolist())
    if side == "right":
        sideways = 2 - VIEWING[plane].index("L")
        voxels = np.flip(voxels, sideways)
        flips ^= {sideways}  # a second flip undoes the first
    geometry = stored.GetOrigin(), stored.GetSpacing(), stored.GetDirection()
    grid = Grid(axes, tuple(sorted(flips)), geometry)
    return Stack(voxels, viewed.GetSpacing()[::-1], plane, side, _corners(viewed), grid=grid)


def _corners(image: sitk.Image) -> np.ndarray:
    """Return (4, 3): the positions of four corner voxels, which together fix the whole grid."""
    x, y, z = (size - 1 for size in image.GetSize())
    indices = [(0, 0, 0), (x, 0, 0), (0, y, 0), (x, y, z)]
    return np.array([image.TransformIndexToPhysicalPoint(index) for index in indices])


def write(path: Path, stored: np.ndarray, grid: Grid) -> None:
    """Write an array with the stored axes and the geometry of the image that `grid` came from."""
    image = sitk.GetImageFromArray(stored, isVector=False)
    if grid.geometry:
        origin, spacing, direction = grid.geometry
        image.SetOrigin(origin)
        image.SetSpacing(spacing)
        image.SetDirection(direction)
    try:
        sitk.WriteImage(image, str(path))
    except RuntimeError as error:
        raise OSError(f"{path}: cannot be written ({_cause(error)})") from error

"""Image files -> stacks of slices."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from trainables.data.exams import PLANES, Source, Stack

MAX_VOXELS = 2**30
ARRAYS = (".npy",)
PICTURES = (".png", ".jpg", ".jpeg")
SCANS = (".nii", ".nii.gz", ".mha", ".mhd", ".nrrd")  # these carry their geometry
SUFFIXES = ARRAYS + PICTURES + SCANS

# Anatomical directions of a stack's (columns, rows, slices), as radiologists view each plane.
VIEWING = {"axial": "LPS", "coronal": "LIP", "sagittal": "PIL"}


def plane_source(path: Path) -> Source:
    """A file that holds one plane's slices."""
    return Source(str(path), partial(load, path, None))


def volume_sources(path: Path) -> dict[str, Source]:
    """A file that holds a volume, to be cut along each of the three planes."""
    return {plane: Source(str(path), partial(load, path, plane)) for plane in PLANES}


def load(path: Path, reslice: str | None) -> Stack:
    if not path.is_file():
        raise ValueError("no such file")
    name = path.name.lower()
    if name.endswith(SCANS):
        return _read_scan(path, reslice)
    if name.endswith(ARRAYS):
        return from_array(_read_array(path), reslice)
    if name.endswith(PICTURES):
        return from_array(_read_picture(path), reslice)
    raise ValueError(f"not a known image format ({', '.join(SUFFIXES)})")


def from_array(voxels: np.ndarray, reslice: str | None) -> Stack:
    """An array with no geometry: a stack is (slices, rows, columns), a volume's axes follow PLANES."""
    _check_size(voxels.shape)
    if voxels.dtype.kind not in "buif":
        raise ValueError(f"holds {voxels.dtype} values, not intensities")
    if voxels.ndim not in ((3,) if reslice else (2, 3)):
        raise ValueError(f"has shape {voxels.shape}; expected (slices, rows, columns)")
    if voxels.ndim == 2:
        voxels = voxels[None]
    if min(voxels.shape[1:]) <= 4:
        raise ValueError(f"has shape {voxels.shape}; expected (slices, rows, columns), with no colour axis")
    return Stack(np.moveaxis(voxels, PLANES.index(reslice), 0) if reslice else voxels)


def array_source(name: str, voxels: Callable[[], np.ndarray], reslice: str | None) -> Source:
    return Source(name, lambda: from_array(voxels(), reslice))


def _check_size(shape: tuple[int, ...]) -> None:
    if not 0 < np.prod(shape, dtype=float) <= MAX_VOXELS:
        raise ValueError(f"has shape {shape}; an image needs between 1 and {MAX_VOXELS:,} voxels")


def _read_array(path: Path) -> np.ndarray:
    try:
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except (ValueError, EOFError) as error:
        raise ValueError(f"truncated, or not a NumPy array of numbers ({error})") from error


def _read_picture(path: Path) -> np.ndarray:
    with Image.open(path) as picture:
        grey = picture.mode in ("L", "I", "F") or picture.mode.startswith("I;16")
        return np.asarray(picture if grey else picture.convert("L"))


def _read_scan(path: Path, reslice: str | None) -> Stack:
    import SimpleITK as sitk  # slow to import, and most runs do not need it

    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
        _check_size(reader.GetSize())
        if reader.GetDimension() != 3 or reader.GetNumberOfComponents() != 1:
            raise ValueError(f"has size {reader.GetSize()}; expected one grey 3D volume")
        image = reader.Execute()
    except RuntimeError as error:
        raise ValueError(f"cannot be read ({str(error).strip().splitlines()[-1]})") from error
    plane = reslice
    if plane is None:  # slices lie across the axis with the widest spacing, or else the last one
        across = max(range(3), key=lambda axis: (round(image.GetSpacing()[axis], 3), axis))
        normal = np.abs(np.reshape(image.GetDirection(), (3, 3))[:, across])
        plane = PLANES[2 - int(normal.argmax())]
    image = sitk.DICOMOrient(image, VIEWING[plane])
    return Stack(sitk.GetArrayFromImage(image), image.GetSpacing()[::-1], plane)

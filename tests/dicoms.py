"""Writing DICOM files as scanners do, from volumes with a known place in the patient."""

import numpy as np
import SimpleITK as sitk
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import EnhancedMRImageStorage, ExplicitVRLittleEndian, MRImageStorage, generate_uid

STORED = {"axial": "LPS", "coronal": "LIP", "sagittal": "PIR"}


def volume(voxels, spacing=(1.0, 1.0, 1.0)):
    """Axes of `voxels`: superior, posterior, left. `spacing` is along left, posterior, superior."""
    image = sitk.GetImageFromArray(voxels)
    image.SetSpacing(spacing)
    return image


def write_series(folder, image, stored, *, multi_frame=False, seed=0, prefix="", suffix="", **tags):
    """File names and instance numbers are shuffled, so that only positions give the order. Returns the files."""
    image = sitk.DICOMOrient(image, stored)
    voxels, axes = sitk.GetArrayFromImage(image).astype(np.uint16), np.reshape(image.GetDirection(), (3, 3)).T
    order = np.random.default_rng(seed).permutation(len(voxels)).tolist()
    tags = {"StudyInstanceUID": "1.2.3", "SeriesInstanceUID": generate_uid(), "Modality": "MR"} | tags
    shared = {"ImageOrientationPatient": axes[:2].ravel().tolist(), "PixelSpacing": list(image.GetSpacing()[1::-1])}

    def position(index):
        return {"ImagePositionPatient": list(image.TransformIndexToPhysicalPoint((0, 0, index)))}

    folder.mkdir(parents=True, exist_ok=True)
    if multi_frame:
        groups = _item(
            PlaneOrientationSequence=[_item(ImageOrientationPatient=shared["ImageOrientationPatient"])],
            PixelMeasuresSequence=[_item(PixelSpacing=shared["PixelSpacing"])],
        )
        frames = [_item(PlanePositionSequence=[_item(**position(index))]) for index in order]
        tags |= {"SharedFunctionalGroupsSequence": [groups], "PerFrameFunctionalGroupsSequence": frames}
        return [
            _write(folder / f"{prefix}all", voxels[order], EnhancedMRImageStorage, NumberOfFrames=len(order), **tags)
        ]
    return [
        _write(
            folder / f"{prefix}IM{n}{suffix}",
            voxels[i],
            MRImageStorage,
            InstanceNumber=n,
            **shared,
            **position(i),
            **tags,
        )
        for i, n in enumerate(order)
    ]


def _item(**tags):
    item = Dataset()
    item.update(tags)
    return item


def _write(path, pixels, kind, **tags):
    file = _item(SOPClassUID=kind, SOPInstanceUID=generate_uid(), PixelData=pixels.tobytes(), **tags)
    file.update({"Rows": pixels.shape[-2], "Columns": pixels.shape[-1], "SamplesPerPixel": 1})
    file.update({"BitsAllocated": 16, "BitsStored": 16, "HighBit": 15, "PixelRepresentation": 0})
    file.PhotometricInterpretation = "MONOCHROME2"
    file.file_meta = FileMetaDataset()
    file.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    file.save_as(path, enforce_file_format=True)
    return path

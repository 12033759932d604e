import itertools
import shutil
import struct

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from PIL import Image

from kneetune.data.exams import PLANES, Stack
from kneetune.data.formats import Library, Request
from kneetune.data.framing import Framing
from kneetune.data.preprocess import prepare
from tests.dicoms import STORED, volume, write_series

VOXELS = np.random.default_rng(0).integers(4000, size=(6, 7, 8), dtype=np.uint16)  # superior, posterior, left
PHANTOM = volume(VOXELS, (0.5, 1.0, 2.0))
EXPECTED = {"axial": VOXELS, "coronal": VOXELS[::-1].transpose(1, 0, 2), "sagittal": VOXELS[::-1].transpose(2, 0, 1)}
AXIS_ORDERS = [
    "".join(letters) for order in itertools.permutations(["LR", "PA", "SI"]) for letters in itertools.product(*order)
]


def load(path, plane="any", **request):
    return Library().source(path, Request(plane, **request)).load()


@pytest.mark.parametrize("form", [".nii", ".nii.gz", ".mha", ".mhd", ".nrrd", "series", "multi-frame"])
def test_a_phantom_is_identical_through_every_format_and_all_48_axis_orders(tmp_path, form):
    for stored in AXIS_ORDERS:
        path = tmp_path / f"{stored}{form}"
        if form.startswith("."):
            sitk.WriteImage(sitk.DICOMOrient(PHANTOM, stored), path)
        else:
            write_series(path, PHANTOM, stored, multi_frame=form == "multi-frame")
        for plane in PLANES:
            stack = load(path, plane, reslice=True)
            np.testing.assert_array_equal(stack.voxels, EXPECTED[plane], err_msg=stored)
        assert stack.spacing == pytest.approx((0.5, 2.0, 1.0))


def test_formats_without_geometry_give_the_same_stack(tmp_path):
    np.save(tmp_path / "a.npy", VOXELS.astype(np.float32))
    for index, image in enumerate(VOXELS):
        (tmp_path / "slices").mkdir(exist_ok=True)
        Image.fromarray(image).save(tmp_path / "slices" / f"s{index + 8}.png")  # s8, s9, s10, ...
    for name in ("a.npy", "slices"):
        np.testing.assert_array_equal(load(tmp_path / name).voxels, VOXELS)
    (tmp_path / "slices" / "s10.png").unlink()
    with pytest.raises(ValueError, match=r"missing between s9\.png and s11\.png"):
        load(tmp_path / "slices")


def test_a_real_series_equals_its_reference_whatever_its_file_names(real_data, tmp_path):
    reference = load(real_data / "dicom" / "sagittal_series_reference.nii")
    for number, name in zip("12345", "caebd", strict=True):
        shutil.copy(real_data / "dicom" / "sagittal_series" / f"{number}.dcm", tmp_path / name)
    for folder in (real_data / "dicom" / "sagittal_series", tmp_path):
        stack = load(folder)
        np.testing.assert_array_equal(stack.voxels, reference.voxels)
        np.testing.assert_allclose(stack.corners, reference.corners, atol=0.01)
        assert stack.orientation == reference.orientation == "sagittal"


def test_every_encoding_decodes_to_the_same_pixels(real_data):
    files = sorted((real_data / "dicom" / "encodings").glob("*.dcm"))
    assert len(files) == 8
    for file in files:
        np.testing.assert_array_equal(load(file).voxels[0], pydicom.dcmread(files[0]).pixel_array, err_msg=file.name)


def test_a_truncated_real_file_is_refused_in_every_encoding(real_data, tmp_path):
    for file in (real_data / "dicom" / "encodings").glob("*.dcm"):
        (tmp_path / file.name).write_bytes(file.read_bytes()[:-1000])
        with pytest.raises(ValueError, match="truncated"):
            load(tmp_path / file.name)


@pytest.mark.parametrize("plane", PLANES)
@pytest.mark.parametrize("tags", [{"Laterality": "R"}, {"SeriesDescription": "RT KNEE PD"}])
def test_a_right_knee_reads_like_its_left_mirror_image(tmp_path, plane, tags):
    write_series(tmp_path, volume(VOXELS[:, :, ::-1].copy()), STORED[plane], **tags)
    np.testing.assert_array_equal(load(tmp_path).voxels, EXPECTED[plane])
    assert not np.array_equal(load(tmp_path, side="left").voxels, EXPECTED[plane])


def test_a_folder_of_several_series_must_say_which(tmp_path):
    write_series(tmp_path, PHANTOM, "LPS", prefix="loc", SeriesDescription="3-Plane Localizer")
    write_series(tmp_path, PHANTOM, "LPS", prefix="a", SeriesInstanceUID="1.9", EchoTime=10)
    np.testing.assert_array_equal(load(tmp_path).voxels, VOXELS)
    write_series(tmp_path, volume(VOXELS // 2), "LPS", prefix="b", SeriesInstanceUID="1.9", EchoTime=20)
    with pytest.raises(ValueError, match="several series") as caught:
        load(tmp_path)
    key = str(caught.value).rpartition("#")[2][:8]
    np.testing.assert_array_equal(load(tmp_path / f"#{key}").voxels, VOXELS // 2)


def test_missing_repeated_and_truncated_slices_are_refused(tmp_path):
    files = write_series(tmp_path, PHANTOM, "LPS")
    shutil.copy(files[0], tmp_path / "copy")
    with pytest.raises(ValueError, match="at the same position"):
        load(tmp_path)
    (tmp_path / "copy").unlink()
    files[0].write_bytes(files[0].read_bytes()[:-20])
    with pytest.raises(ValueError, match=f"{files[0].name}: truncated"):
        load(tmp_path)
    files[0].unlink(), files[3].unlink()
    with pytest.raises(ValueError, match="slices missing between"):
        load(tmp_path)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.mha", "a.nrrd"])
def test_truncated_scans_are_refused(tmp_path, name):
    sitk.WriteImage(PHANTOM, tmp_path / name)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-100])
    with pytest.raises(ValueError, match="truncated"):
        load(tmp_path / name)


def test_nifti_does_not_hide_non_finite_voxels(tmp_path):
    sitk.WriteImage(volume(np.where(VOXELS > 100, VOXELS, np.nan).astype(np.float32)), tmp_path / "a.nii.gz")
    with pytest.raises(ValueError, match="NaN"):
        load(tmp_path / "a.nii.gz")


def test_a_header_that_claims_an_absurd_size_is_refused(tmp_path):
    sitk.WriteImage(PHANTOM, tmp_path / "a.nii")
    with (tmp_path / "a.nii").open("r+b") as file:
        file.seek(42)
        file.write(struct.pack("<3h", 30000, 30000, 30000))
    header = pydicom.dcmread(write_series(tmp_path / "series", PHANTOM, "LPS")[0])
    header.update({"Rows": 65535, "Columns": 65535, "NumberOfFrames": 10**9})
    header.save_as(tmp_path / "a.dcm")
    for name in ("a.nii", "a.dcm"):
        with pytest.raises(ValueError, match="an image needs between 1 and"):
            load(tmp_path / name)


@pytest.mark.parametrize(("pixels", "mm"), [(100, 2.0), (400, 0.5), (60, 1.0)])
def test_a_crop_in_millimetres_gives_one_scale_whatever_the_scanner(pixels, mm):
    inside = np.abs(np.arange(pixels) - (pixels - 1) / 2) * mm < 20  # a 40 mm square
    stack = Stack(np.outer(inside, inside)[None].astype(np.uint8), (3.0, mm, mm))
    prepared = prepare(stack, Framing(image_size=40, crop_mm=80))[0]
    assert np.flatnonzero(prepared[20] > 127).tolist() == list(range(10, 30))

"""One picture is recognised however it is stored, and blank data is refused."""

import itertools

import numpy as np
import pytest
import SimpleITK as sitk

from kneetune.data.examine import examine
from kneetune.data.groups import find_groups
from kneetune.data.readers import read_exams
from kneetune.data.region import Finder, crop_exams
from kneetune.data.splits import SplitRule
from kneetune.data.survey import survey
from tests.dicoms import volume, write_series


def picture(seed, shape=(6, 12, 16)):
    return np.random.default_rng(seed).integers(256, size=shape, dtype=np.uint8)


def exams_of(folder, images, splits=None):
    """A manifest of arrays, with alternating labels."""
    lines = ["id,axial,acl,split"]
    for row, image in enumerate(images):
        np.save(folder / f"{row}.npy", image)
        lines.append(f"{row:03d},{row}.npy,{row % 2},{splits[row] if splits else ''}")
    (folder / "exams.csv").write_text("\n".join(lines))
    return read_exams(folder / "exams.csv")


def marks(exams):
    return [facts.mark for facts in survey(exams, ["axial"])["axial"]]


def test_one_image_in_any_type_and_scale_is_one_group(tmp_path):
    image = picture(0)
    copies = [image, image.astype(np.float32), image / 255, image.astype(">u2") * 257, (image - 99.5) / 3]
    exams = exams_of(tmp_path, [*copies, picture(1), 0 * image, 0 * image])
    assert find_groups(exams, survey(exams, ["axial"])).tolist() == [0, 0, 0, 0, 0, 5, 6, 7]


@pytest.mark.parametrize("shape", [(6, 12, 16), (8, 8, 8), (300, 5, 5)])
def test_a_mark_survives_flips_and_any_order_of_axes(tmp_path, shape):
    orders = [picture(0, shape).transpose(axes) for axes in itertools.permutations(range(3))]
    copies = [np.flip(image, axes) for image in orders for axes in [(), 0, 1, 2, (0, 2)]]
    assert len(set(marks(exams_of(tmp_path, copies)))) == 1


def test_a_mark_is_the_same_in_any_format_and_for_either_side(tmp_path):
    np.save(tmp_path / "a.npy", picture(0))
    sitk.WriteImage(volume(picture(0).astype(np.float32)), tmp_path / "a.nii.gz")
    write_series(tmp_path / "dicom", volume(picture(0)), "LPS", Laterality="R")
    (tmp_path / "exams.csv").write_text("id,axial,side\n0,a.npy,\n1,a.nii.gz,left\n2,a.nii.gz,right\n3,dicom,")
    (mark,) = set(marks(read_exams(tmp_path / "exams.csv")))
    assert len(mark) == 16


def test_binary_shapes_that_differ_a_little_have_different_marks(tmp_path):
    images = []
    for first, top, width in itertools.product(range(3), range(3), range(2, 6)):
        images.append(np.zeros((10, 16, 16), np.uint8))
        images[-1][first : first + 2, top : top + 3, 1:width] = 255
    assert len(set(marks(exams_of(tmp_path, images)))) == len(images)


def test_a_cropped_image_keeps_the_mark_of_the_whole(tmp_path):
    exams = exams_of(tmp_path, [picture(0)])
    finder = Finder(lambda exam, plane, stack: stack.voxels > 200, lambda exam, plane: None)
    cropped = crop_exams(exams, ["axial"], finder, [1], size=6)
    assert survey(cropped, ["axial"])["axial"][0].shape == (6, 6, 6)
    assert marks(cropped) == marks(exams)


def test_no_two_real_radiographs_share_a_mark(real_data):
    assert len({facts.mark for facts in survey(read_exams(real_data / "knee_xray"), ["coronal"])["coronal"]}) == 2000


@pytest.mark.parametrize(
    ("blank", "where"),
    [(range(12), ""), (range(8), " outside the test split"), (range(8, 12), " in the test split"), ([0, 9], None)],
)
def test_data_that_is_all_blank_is_a_problem(tmp_path, blank, where):
    images = [np.full((2, 8, 8), row) if row in blank else picture(row) for row in range(12)]
    exams = exams_of(tmp_path, images, ["train"] * 4 + ["tuning"] * 4 + ["test"] * 4)
    problems = examine(exams, ["acl"], ["axial"], SplitRule()).problems
    expected = [] if where is None else [f"every axial image{where} is blank"]
    assert [problem.split(": ")[1] for problem in problems] == expected

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openpyxl
import pytest
import SimpleITK as sitk
from PIL import Image

from kneetune.cli.main import main
from kneetune.data import preprocess, survey
from kneetune.data import views as cache
from kneetune.data.framing import Framing
from kneetune.data.mask_reader import Masks
from kneetune.data.readers import read_exams
from kneetune.errors import UserError
from tests.dicoms import volume
from tests.support import plan_for, search_without_ray, summary_of, write_stack


def check(data, out, *arguments):
    return main(["check", f"data={data}", f"out={out}", *arguments])


def test_counts_and_the_contact_sheet(phantoms, tmp_path):
    assert check(phantoms, tmp_path, "folds=1") == 0
    summary = summary_of(tmp_path)
    assert (summary["exams"], summary["planes"], summary["positives"]["acl"]) == (
        80,
        ["axial", "coronal", "sagittal"],
        40,
    )
    assert {name: part["exams"] for name, part in summary["splits"].items()} == {"train": 48, "tuning": 12, "test": 20}
    assert summary["geometry"]["axial"]["slices"] == [2, 4]
    assert np.asarray(Image.open(tmp_path / "contact_sheet.png")).std() > 20


def test_every_problem_is_listed_in_one_pass_and_a_search_finds_the_same(tmp_path):
    rows = [["a", "p1", "train", 1], ["a", "p2", "train", 0], ["c", "p1", "test", 1], ["d", "p4", "val", 1]]
    rows += [["e", "p5", "train", 0], ["f", "p6", "train", 1], ["g", "p7", "tset", 0], ["h", "p8", "val", 0]]
    for number in range(8):
        write_stack(tmp_path / f"{number}.npy", seed=3 if number == 4 else number)
    (tmp_path / "5.npy").unlink()
    np.save(tmp_path / "7.npy", np.full((2, 16, 16), np.inf))
    lines = [",".join(map(str, [*row, f"{number}.npy"])) for number, row in enumerate(rows)]
    (tmp_path / "exams.csv").write_text("\n".join(["id,patient,split,acl,axial", *lines]))
    assert check(tmp_path / "exams.csv", tmp_path / "out") == 1
    with pytest.raises(UserError) as caught:
        plan_for(tmp_path / "exams.csv")
    causes = ["line 8: the split is 'tset'", "'a' appears more than once", "5.npy: no such file", "7.npy: holds NaN"]
    causes += ["patient 'p1' is in two splits", "identical image is in two splits", "test split has 1 positive and 0"]
    for cause, problem in zip(causes, summary_of(tmp_path / "out")["problems"], strict=True):
        assert cause in problem
        assert cause in str(caught.value)


def test_a_workbook_with_a_graded_label(tmp_path):
    book = openpyxl.Workbook()
    for row in [["Knees"], [], ["ID", "Axial", "KL", "Age", "Tear"]]:
        book.active.append(row)
    for number in range(60):
        write_stack(tmp_path / f"{number}.npy", number)
        book.active.append([number, f"{number}.npy", number % 5 if number else None, 40 + number, number % 2 == 1])
    book.save(tmp_path / "exams.xlsx")
    assert check(tmp_path, tmp_path / "out") == 0
    assert summary_of(tmp_path / "out")["kinds"] == {"kl": "graded", "tear": "binary"}
    assert check(tmp_path, tmp_path / "out", "positive_from.KL=2") == 0
    summary = summary_of(tmp_path / "out")
    assert (summary["positives"], summary["unlabelled"]["kl"]) == ({"kl": 36, "tear": 30}, 1)
    folds = [plan_for(tmp_path, *keys).cohort.splits.fold for keys in (["positive_from.kl=3"], ["tasks=[tear]"])]
    np.testing.assert_array_equal(*folds)

    search_without_ray(
        tmp_path, tmp_path / "run", "positive_from.kl=2", "tasks=[kl]", "trial.augment_p=0", "trial.epochs=1"
    )
    for number in range(60):  # other images, which the model has not seen
        write_stack(tmp_path / f"{number}.npy", 100 + number)
    assert main(["evaluate", str(tmp_path / "run"), f"data={tmp_path}", f"out={tmp_path / 'scored'}"]) == 0
    assert summary_of(tmp_path / "scored")["tasks"]["kl"]["test"]["positives"] == 36


def segmented(root, layout, mask_of=lambda mask: mask):
    """Two cases whose mask is 1 wherever the image is bright."""
    for name in ("imagesTr", "labelsTr"):
        (root / name).mkdir(parents=True)
    for case in ("knee_1", "knee_2"):
        voxels = np.random.default_rng(int(case[-1])).integers(99, size=(6, 7, 8), dtype=np.uint8)
        sitk.WriteImage(volume(voxels), root / "imagesTr" / f"{case}{'_0000' * (layout == 'nnunet')}.nii.gz")
        sitk.WriteImage(mask_of(volume((voxels > 50).astype(np.uint8))), root / "labelsTr" / f"{case}.nii.gz")
    described = {
        "nnunet": {"channel_names": {"0": "DESS"}, "labels": {"background": 0, "femur": 1}, "file_ending": ".nii.gz"},
        "decathlon": {
            "modality": {"0": "MRI"},
            "labels": {"0": "background", "1": "femur"},
            "training": [
                {"image": f"./imagesTr/knee_{n}.nii.gz", "label": f"./labelsTr/knee_{n}.nii.gz"} for n in (1, 2)
            ],
        },
    }
    (root / "dataset.json").write_text(json.dumps(described[layout]))
    return root


def overlays_match(root, axes=None):
    exams = read_exams(root)
    masks, exam = Masks(exams, exams.planes, axes, None), exams.rows[0]
    stacks = {plane: source.load() for plane, source in exam.images.items()}
    return all(np.array_equal(masks.load(exam, plane, stack), stack.voxels > 50) for plane, stack in stacks.items())


@pytest.mark.parametrize("layout", ["decathlon", "nnunet"])
def test_segmentation_layouts(tmp_path, layout):
    root = segmented(tmp_path / "data", layout, lambda mask: sitk.DICOMOrient(mask, "IRA"))
    assert check(root, tmp_path / "out") == 0
    assert [summary_of(tmp_path / "out")[key] for key in ("exams", "masks")] == [2, 2]
    assert overlays_match(root)


def test_a_mask_with_a_wrong_header_fits_once_its_axes_are_stated(tmp_path, capsys):
    root = segmented(tmp_path / "data", "nnunet", lambda m: volume(sitk.GetArrayFromImage(sitk.DICOMOrient(m, "PIR"))))
    assert check(root, tmp_path / "out") == 1
    assert "knee_1.nii.gz: is on another grid" in capsys.readouterr().out
    assert check(root, tmp_path / "out", "mask_axes=pir") == 0
    assert overlays_match(root, "PIR")
    assert not overlays_match(root, "PIL")


def shifted(mask):
    mask.SetOrigin((3, 0, 0))
    return mask


@pytest.mark.parametrize(("change", "cause"), [(lambda m: m * 5, "undeclared values [5]"), (shifted, "3.0 mm from")])
def test_bad_masks_are_named(tmp_path, change, cause):
    assert check(segmented(tmp_path / "data", "decathlon", change), tmp_path / "out") == 1
    assert cause in summary_of(tmp_path / "out")["problems"][0]


def test_real_segmentation_data(real_data, tmp_path):
    assert check(real_data / "hippocampus", tmp_path) == 0
    assert [summary_of(tmp_path)[key] for key in ("exams", "masks")] == [200, 200]


def test_the_cache_is_built_once_and_reopened_without_reading_images(phantoms, tmp_path, monkeypatch):
    data, prepared = shutil.copytree(phantoms, tmp_path / "data"), []
    prepare = preprocess.prepare
    monkeypatch.setattr(preprocess, "prepare", lambda *given: prepared.append(1) or prepare(*given))

    def store(size=19):
        exams = read_exams(data)
        return cache.store_view(exams, survey.survey(exams, ["axial"])["axial"], "axial", Framing(image_size=size))

    with ThreadPoolExecutor(4) as pool:
        (name,) = set(pool.map(lambda _: store(), range(4)))
    assert len(prepared) == 80
    monkeypatch.setattr(survey, "_inspect", None)
    assert store() == name != store(21)


def test_each_channel_of_a_4d_decathlon_volume_has_its_own_planes(tmp_path):
    root = segmented(tmp_path / "data", "decathlon")
    for file in (root / "imagesTr").iterdir():
        image = sitk.ReadImage(file)
        sitk.WriteImage(sitk.JoinSeries([image, image * 2]), file)
    (root / "dataset.json").write_text((root / "dataset.json").read_text().replace('"MRI"', '"T2", "1": "ADC"'))
    images = read_exams(root).rows[0].images
    np.testing.assert_array_equal(images["adc_coronal"].load().voxels, 2 * images["t2_coronal"].load().voxels)
    assert check(root, tmp_path / "out") == 0


def test_an_nnunet_set_of_pictures(tmp_path):
    pixels = np.random.default_rng(0).integers(99, size=(9, 12), dtype=np.uint8)
    for name, image in (("imagesTr/a_0000.png", pixels), ("labelsTr/a.png", (pixels > 50).astype(np.uint8))):
        (tmp_path / name).parent.mkdir()
        Image.fromarray(image).save(tmp_path / name)
    described = {"channel_names": {"0": "X"}, "labels": {"background": 0, "bone": 1}, "file_ending": ".png"}
    (tmp_path / "dataset.json").write_text(json.dumps(described))
    assert read_exams(tmp_path).planes == ["image"]
    assert overlays_match(tmp_path)

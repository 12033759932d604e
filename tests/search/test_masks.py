"""Whole segmentation runs, their masks, and classifiers that crop round those."""

import itertools
import json
import shutil

import jsonschema
import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
import yaml

import kneetune
from kneetune.cli.main import main
from kneetune.errors import UserError
from tests.support import ONE_UNET, UNET, plan_for, search_without_ray, summary_of

GRID = ["trial.boundary=true", "vary.activation=[softmax,sigmoid_everywhere]", "trial.loss=cross_entropy"]
LABELS = ["femur", "femoral_cartilage", "tibia", "tibial_cartilage"]


@pytest.fixture(scope="module")
def run(volumes, tmp_path_factory):
    out = tmp_path_factory.mktemp("segmented") / "run"
    search_without_ray(volumes, out, *UNET, *GRID, "trial.epochs=6", "trial.batch_size=16", "trial.unet_width=8")
    return out


def manifest(folder, volumes, ids, masks=True):
    rows = [
        {"id": id, "volume": volumes / f"imagesTr/{id}_0000.nii.gz", "oa": int(id[-1]) % 2}
        | ({"mask": volumes / f"labelsTr/{id}.nii.gz"} if masks else {})
        for id in ids
    ]
    pd.DataFrame(rows).to_csv(folder / f"exams-{masks}.csv", index=False)
    return folder / f"exams-{masks}.csv"


def ids_of(run, split=None):
    table = pd.read_csv(run / "splits.csv")
    return table["id"][table["split"] == split] if split else table["id"]


def test_the_summary_has_three_figures_labels_and_the_papers_table(run):
    found = summary_of(run)["tasks"]["mask"]
    assert found["test"]["dice"] > 0.6
    assert found["corrected"]["dice"] == pytest.approx(found["tuning"]["dice"], abs=0.1)
    for scores in (found["tuning"], found["test"], found["table"][1]["test"]):
        assert list(scores["labels"]) == LABELS
        assert scores["assd"] == pytest.approx(np.mean([label["assd"] for label in scores["labels"].values()]))
    assert [row["choices"]["activation"] for row in found["table"]] == ["softmax", "sigmoid_everywhere"]
    assert found["tuning"]["dice"] >= max(winner["tuning"]["dice"] for winner in found["planes"].values())
    schema = json.loads((run / "export/schema.json").read_text())
    for file in (run / "export").glob("*.yaml"):
        jsonschema.validate(yaml.safe_load(file.read_text()), schema)


def test_distances_are_worked_out_at_rungs_and_at_the_end_only(run):
    rows = pd.concat(map(pd.read_parquet, run.glob("trials/*/tuning.parquet")))
    assert set(rows[rows["output"] == "assd.femur"]["epoch"]) == {1, 3, 6}
    assert set(rows[rows["output"] == "dice.femur"]["epoch"]) == {1, 2, 3, 4, 5, 6}


@pytest.mark.parametrize("fused_is_better", [True, False])
def test_planes_are_fused_only_where_that_helps_on_the_tuning_split(run, volumes, tmp_path, fused_is_better):
    copy = shutil.copytree(run, tmp_path / "run")
    rows = pd.read_parquet(copy / "tuning.parquet")
    rows.loc[rows["trial"].str.contains("@") & rows["output"].str.startswith("dice"), "value"] = float(fused_is_better)
    rows.to_parquet(copy / "tuning.parquet")
    assert main(["select", str(copy)]) == 0
    assert len(kneetune.load(copy).planes) == (3 if fused_is_better else 1)
    data = manifest(tmp_path, volumes, ids_of(run, "test"))
    assert main(["evaluate", str(copy / "export"), f"data={data}", f"out={tmp_path / 'e'}"]) == 0
    found, expected = (summary_of(folder)["tasks"]["mask"]["test"] for folder in (tmp_path / "e", copy))
    assert [found[m] for m in ("dice", "assd", "hd95")] == pytest.approx(
        [expected[m] for m in ("dice", "assd", "hd95")], 1e-3
    )


@pytest.mark.parametrize("model", ["ensemble.yaml", "mask-coronal.yaml"])
def test_predicted_masks_overlay_their_inputs_in_every_orientation(run, volumes, tmp_path, model):
    image = sitk.ReadImage(volumes / "imagesTr/knee000_0000.nii.gz")
    image.SetOrigin((12, -30, 7))
    codes = ["".join(axes) for flips in itertools.product("LR", "PA", "SI") for axes in itertools.permutations(flips)]
    for code in codes:
        sitk.WriteImage(sitk.DICOMOrient(image, code), tmp_path / f"{code}.nii.gz")
    # A right knee is mirrored for the network, and its mask must be mirrored back.
    sitk.WriteImage(flipped := sitk.Flip(image, [False, False, True], flipAboutOrigin=False), tmp_path / "x.nii.gz")
    flipped.CopyInformation(image)
    sitk.WriteImage(flipped, tmp_path / "right.nii.gz")
    rows = [f"{code},{code}.nii.gz,left" for code in codes]
    (tmp_path / "new.csv").write_text("\n".join(["id,volume,side", *rows, "right,right.nii.gz,right"]))
    assert main(["predict", str(run / "export" / model), f"data={tmp_path / 'new.csv'}", f"out={tmp_path / 'm'}"]) == 0

    def stored(name):
        return sitk.GetArrayFromImage(sitk.DICOMOrient(sitk.ReadImage(tmp_path / f"m/{name}.nii.gz"), "PIL"))

    expected = stored("PIL")
    assert np.mean(expected == sitk.GetArrayFromImage(sitk.ReadImage(volumes / "labelsTr/knee000.nii.gz"))) > 0.85
    for code in codes:
        given, mask = (sitk.ReadImage(folder / f"{code}.nii.gz") for folder in (tmp_path, tmp_path / "m"))
        for getter in ("GetSize", "GetOrigin", "GetSpacing", "GetDirection"):
            assert getattr(mask, getter)() == pytest.approx(getattr(given, getter)())
        np.testing.assert_array_equal(stored(code), expected)
    np.testing.assert_array_equal(stored("right")[::-1], expected)


def test_predict_replaces_its_own_masks_but_never_the_users(run, volumes, tmp_path):
    data = manifest(tmp_path, volumes, ["knee000"])
    for _ in range(2):
        assert main(["predict", str(run), f"data={data}", f"out={tmp_path / 'm'}"]) == 0
    assert main(["predict", str(run), f"data={data}", f"out={volumes / 'labelsTr'}"]) == 2
    ((id, mask),) = kneetune.load(run).predict(data)
    np.testing.assert_array_equal(mask, sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / f"m/{id}.nii.gz")))


def test_a_distance_can_be_the_objective_with_folds_and_test_masks_change_no_weight(volumes, tmp_path):
    arguments = [*UNET, *ONE_UNET, "planes=[sagittal]", "objective=assd", "folds=2"]
    found = search_without_ray(volumes, tmp_path / "a", *arguments)["tasks"]["mask"]
    assert found["tuning"]["assd"] == pytest.approx(pd.read_csv(tmp_path / "a/epochs.csv")["score"].min())
    assert (found["tuning"]["exams"], found["corrected"]["hd95"] > 0) == (12, True)
    data = shutil.copytree(volumes, tmp_path / "data")
    for id in ids_of(tmp_path / "a", "test"):
        sitk.WriteImage(sitk.ReadImage(data / f"labelsTr/{id}.nii.gz") % 2, data / f"labelsTr/{id}.nii.gz")
    assert search_without_ray(data, tmp_path / "b", *arguments)["tasks"]["mask"]["test"] != found["test"]
    assert (
        main(["train", str(tmp_path / "a/export"), f"data={volumes}", f"out={tmp_path / 'c'}", "resources.gpus=0"]) == 0
    )
    assert len({(tmp_path / name / "export/mask-sagittal.safetensors").read_bytes() for name in "abc"}) == 1


def test_masks_that_are_missing_or_do_not_fit_are_named(volumes, phantoms, tmp_path):
    with pytest.raises(UserError, match="has no masks"):
        plan_for(phantoms, *UNET)
    data = shutil.copytree(volumes, tmp_path / "data")
    sitk.WriteImage(sitk.ReadImage(data / "labelsTr/knee003.nii.gz")[1:], data / "labelsTr/knee003.nii.gz")
    with pytest.raises(UserError, match=r"knee003\.nii\.gz: is on another grid"):
        plan_for(data, *UNET)


def test_a_given_mask_crops_round_its_labels(run, volumes, tmp_path):
    data = manifest(tmp_path, volumes, ids_of(run))
    exams = plan_for(data, "roi.labels=[2]", "roi.size=16", "trial.augment_p=0").cohort.exams
    whole = plan_for(data, "trial.augment_p=0").cohort.exams
    cropped, full = (e.rows[0].images["sagittal"].load().voxels for e in (exams, whole))
    rows = np.flatnonzero((sitk.GetArrayFromImage(sitk.ReadImage(whole.rows[0].mask)) == 2).any(axis=(0, 2)))
    top = max(0, (rows[0] + rows[-1] + 1 - 16) // 2)
    assert any(np.array_equal(cropped, full[:, top : top + 16, left : left + 16]) for left in range(9))
    with pytest.raises(UserError, match="none of the labels"):
        plan_for(data, "roi.labels=[9]")


def test_an_export_that_crops_by_a_segmenter_predicts_from_raw_images(run, volumes, tmp_path):
    data, segmenter = (
        manifest(tmp_path, volumes, ids_of(run), masks=False),
        shutil.copytree(run / "export", tmp_path / "s"),
    )
    region = [
        "roi.labels=[femoral_cartilage,4]",
        f"roi.segmenter={segmenter}",
        "planes=[sagittal]",
        "trial.augment_p=0",
    ]
    search_without_ray(data, tmp_path / "run", *region, "trial.epochs=1", "trial.image_size=24")
    shutil.rmtree(segmenter)
    export = shutil.copytree(tmp_path / "run/export", tmp_path / "elsewhere")
    assert not any(str(tmp_path) in file.read_text() for file in export.rglob("*.yaml"))
    expected = pd.read_parquet(tmp_path / "run/test.parquet").set_index("exam")["value"]
    found = kneetune.load(export / "oa-sagittal.yaml").predict(data)["oa"]
    np.testing.assert_allclose(found[expected.index], expected, atol=1e-5)
    assert main(["train", str(export), f"data={data}", f"out={tmp_path / 'again'}", "resources.gpus=0"]) == 0
    assert summary_of(tmp_path / "again")["tasks"]["oa"]["test"] == summary_of(tmp_path / "run")["tasks"]["oa"]["test"]


def test_a_model_that_mirrors_right_knees_refuses_exams_with_no_side(run, volumes, tmp_path):
    data = manifest(tmp_path, volumes, ids_of(run))
    pd.read_csv(data).assign(side=["left", "right", "right"] * 5).to_csv(tmp_path / "sided.csv", index=False)
    search_without_ray(
        tmp_path / "sided.csv", tmp_path / "run", "planes=[axial]", "trial.augment_p=0", "trial.epochs=1"
    )
    model = kneetune.load(tmp_path / "run")
    assert len(model.predict(tmp_path / "sided.csv")) == 15
    with pytest.raises(UserError, match="'side' column"):
        model.predict(data)

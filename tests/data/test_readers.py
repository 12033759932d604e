import csv
import random

import numpy as np
import pytest
from PIL import Image

from kneetune.data.readers import read_exams
from kneetune.data.survey import survey
from kneetune.errors import UserError
from tests.support import write_stack


@pytest.fixture
def mrnet(tmp_path):
    for number in range(4):
        write_stack(tmp_path / ("train" if number < 3 else "valid") / "axial" / f"{number:04d}.npy", number)
    (tmp_path / "valid-acl.csv").write_text("0003,1\n")
    return tmp_path


def manifest(folder, text):
    for seed, name in enumerate("abc"):
        write_stack(folder / "img" / f"{name}.npy", seed)
    (folder / "exams.csv").write_text(text)
    return folder / "exams.csv"


@pytest.mark.parametrize(
    "text",
    [
        "0000,1\n0001,0\n0002,0\n",
        "0002,0\n0000,1\n0001,0",
        "2;0\r\n0;1\r\n1;0\r\n",
        "\ufeffACL labels\n\nid\tlabel\n0000\tyes\n0001\tFALSE\n\n0002\t0.0\n",
        ',"0000", 1,\n,0001, 0,\n,0002, 0,\n,,,\n',
    ],
)
def test_mrnet_labels_join_by_id(mrnet, text):
    (mrnet / "train-acl.csv").write_text(text)
    exams = read_exams(mrnet)
    assert exams.ids == ["0000", "0001", "0002", "0003"]
    assert exams.labels(["acl"]).ravel().tolist() == [1, 0, 0, 1]
    assert [exam.split for exam in exams.rows] == ["train"] * 3 + ["test"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0000,1\n0001,0\n", "no row for the exam '0002'"),
        ("0000,1\n0001,0\n0002,0\n0009,1\n", "line 4: the exam '0009' has no images"),
        ("0000,1\n0001,0\n0002,0\n2,1\n", "listed twice"),
        ("0000,1\n0001,2\n0002,0\n", "line 2 has '2'"),
        ("", "has no row"),
    ],
)
def test_bad_mrnet_labels_are_named(mrnet, text, cause):
    (mrnet / "train-acl.csv").write_text(text)
    with pytest.raises(UserError, match=f"train-acl.csv.*{cause}"):
        read_exams(mrnet)


def test_one_mrnet_split_can_be_read_alone(mrnet):
    assert read_exams(mrnet / "valid").labels(["acl"]).tolist() == [[1]]
    assert read_exams(mrnet, labels=False).tasks == []


@pytest.mark.parametrize("seed", range(30))
def test_a_manifest_reads_the_same_however_it_was_saved(tmp_path, seed):
    pick = random.Random(seed)
    case = pick.choice([str.lower, str.upper, str.title])
    yes, no = pick.choice([("1", "0"), ("yes", "no"), ("TRUE", "FALSE"), ("1.0", "0.0"), ("1,0", "0,0")])
    slash, pad = pick.choice("/\\"), pick.choice(["", " "])
    header = [case(name) for name in ("id", pick.choice(["patient", "patient id"]), "split", "axial", "acl")]
    rows = [
        ["007", case("p1"), case("train"), f"img{slash}a.npy", yes],
        ["b", "p1", case("val"), f"img{slash}b.npy", no],
        ["c", "p2", "", f"img{slash}c.npy", pick.choice(["", "NA"])],
    ]
    pick.shuffle(rows)
    columns = pick.sample(range(5), 5)
    table = [[pad + row[column] + pad for column in columns] for row in [header, *rows]]
    table.insert(pick.randrange(5), pick.choice([[], [""] * 5]))
    path = manifest(tmp_path, "")
    with path.open("w", newline="", encoding=pick.choice(["utf-8", "utf-8-sig"])) as file:
        writer = csv.writer(file, delimiter=pick.choice(",;\t"), lineterminator=pick.choice(["\n", "\r\n"]))
        writer.writerows(pick.choice([[], [["Knee study, 2026"]]]) + table)
    exams = read_exams(path)
    assert [(e.id, e.patient, e.split, e.labels) for e in exams.rows] == [
        ("007", "p1", "train", {"acl": 1}),
        ("b", "p1", "tuning", {"acl": 0}),
        ("c", "p2", None, {}),
    ]
    assert len(survey(exams, ["axial"])["axial"]) == 3


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,axial\na,img/a.npy\n", "no header row with a column 'id'"),
        ("id,acl\na,1\n", "no column holds paths"),
        ("id,axial\n", "no exams"),
        ("id,axial\na,img/a.npy\na,img/b.npy\n", "'a' appears more than once"),
        ("id,axial,acl,ACL\na,img/a.npy,1,0\n", "two columns for 'acl'"),
        ("id,axial,split\na,img/a.npy,holdout\n", "line 2: the split is 'holdout'"),
        ("id,axial,patient\na,img/a.npy,\n", "line 2: the patient is empty"),
        ("id,axial,patient\na,img/a.npy,#REF!\n", "line 2: the patient is '#REF!'"),
        ("id,axial,patient\na,img/a.npy,1.23E+11\n", "line 2: the patient is '1.23E"),
        ("id,axial\na,img/a.npy\nb,img/b.npy\nc,img/c.npy,1\n", "line 4: has 3 cells"),
    ],
)
def test_bad_manifests_are_named(tmp_path, text, cause):
    with pytest.raises(UserError, match=cause):
        read_exams(manifest(tmp_path, text))


@pytest.mark.parametrize(
    ("column", "values", "unclear"),
    [
        ("age", (41, "#DIV/0!"), False),
        ("reader", ("AB", "CD"), False),
        ("sex", (0, 1), True),
        ("oa", (1, "maybe"), True),
    ],
)
def test_other_columns_never_silently_become_or_stop_being_tasks(tmp_path, column, values, unclear):
    text = f"id,axial,acl,{column}\na,img/a.npy,1,{values[0]}\nb,img/b.npy,0,{values[1]}\n"
    exams = read_exams(manifest(tmp_path, text))
    assert column in exams.unclear if unclear else (exams.tasks, exams.unclear) == (["acl"], None)


def test_the_survey_lists_every_bad_file_at_once(tmp_path):
    rows = "".join(f"{name},img/{name}.npy\n" for name in "abcde")
    exams = read_exams(manifest(tmp_path, f"id,axial\n{rows}f,\n"))
    folder = tmp_path / "img"
    (folder / "a.npy").write_bytes((folder / "a.npy").read_bytes()[:200])
    np.save(folder / "b.npy", np.full((2, 16, 16), np.nan))
    np.save(folder / "e.npy", np.array([{}]))
    with pytest.raises(UserError) as caught:
        survey(exams, ["axial"])
    for cause in ("a.npy: truncated", "b.npy: holds NaN", "d.npy: no such file", "e.npy: ", "'f' has no images"):
        assert cause in str(caught.value)
    assert "c.npy" not in str(caught.value)


@pytest.mark.parametrize(("dtype", "colour"), [(np.uint8, False), (np.uint16, False), (np.uint8, True)])
def test_a_png_is_one_slice_at_its_own_depth(tmp_path, dtype, colour):
    pixels = np.random.default_rng(0).integers(np.iinfo(dtype).max, size=(9, 12), dtype=dtype)
    Image.fromarray(np.stack([pixels] * 3, -1) if colour else pixels).save(tmp_path / "a.png")
    exams = read_exams(manifest(tmp_path, "id,coronal\na,a.png\n"))
    np.testing.assert_array_equal(exams.rows[0].images["coronal"].load().voxels, pixels[None])


def test_medmnist_volumes_are_resliced_and_val_is_tuning(tmp_path):
    volumes = np.random.default_rng(0).integers(256, size=(3, 5, 6, 7), dtype=np.uint8)
    arrays = {"train_images": volumes[:2], "train_labels": [[0], [1]], "val_images": volumes[2:], "val_labels": [[1]]}
    np.savez_compressed(tmp_path / "d.npz", **arrays)
    exams = read_exams(tmp_path / "d.npz")
    assert [(e.split, e.labels["label"]) for e in exams.rows] == [("train", 0), ("train", 1), ("tuning", 1)]
    np.testing.assert_array_equal(exams.rows[2].images["sagittal"].load().voxels[4], volumes[2, :, :, 4])


def test_medmnist_colour_images_with_classes(tmp_path):
    np.savez(tmp_path / "d.npz", train_images=np.ones((3, 8, 8, 3), np.uint8), train_labels=[[2], [0], [1]])
    exams = read_exams(tmp_path / "d.npz")
    assert exams.labels(["class_0", "class_2"]).tolist() == [[0, 1], [1, 0], [0, 0]]
    assert exams.rows[0].images["image"].load().voxels.shape == (1, 8, 8)


def test_real_radiographs(real_data):
    exams = read_exams(real_data / "knee_xray")
    assert (len(exams), exams.planes, exams.tasks, exams.unclear) == (2000, ["coronal"], ["oa"], None)
    assert len({exam.patient for exam in exams.rows}) == 1000


def test_patient_split_and_side_columns_are_found_under_other_names(tmp_path):
    text = "id,axial,Participant_ID,set,knee,acl\na,img/a.npy,7,Test,L,1\nb,img/b.npy,8,train,R,0\n"
    exams = read_exams(manifest(tmp_path, text))
    assert [(exam.patient, exam.split) for exam in exams.rows] == [("7", "test"), ("8", "train")]
    assert (exams.chosen_tasks(None), list(exams.not_tasks)) == (["acl"], ["side"])

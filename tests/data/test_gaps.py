"""Exams that lack a plane: reading and preparing them, and noticing gaps that go with a label."""

from pathlib import Path

import numpy as np
import pytest

from kneetune.cli.main import main
from kneetune.data.exams import Exam, Exams
from kneetune.data.framing import Framing
from kneetune.data.gaps import informative_gaps
from kneetune.data.groups import find_groups
from kneetune.data.readers import read_exams
from kneetune.data.region import Finder, crop_exams
from kneetune.data.survey import MISSING, Geometry, survey
from kneetune.data.targets import Target
from kneetune.data.views import Views, store_view
from kneetune.errors import UserError
from tests.support import UNET, plan_for, summary_of, write_stack

PLANES = ["axial", "t1"]


def manifest(folder, lines):
    """Write a manifest, and an image for each path in it."""
    paths = [cell for line in lines for cell in line.split(",") if cell.endswith(".npy")]
    for seed, path in enumerate(paths):
        write_stack(folder / path, seed)
    (folder / "exams.csv").write_text("\n".join(lines))
    return folder / "exams.csv"


@pytest.fixture
def gappy(tmp_path):
    lines = ["id,axial,t1,coronal", "a,a.npy,,", "b,b.npy,b1.npy,", "c,,c1.npy,NA", "d,d.npy,-,-"]
    return read_exams(manifest(tmp_path, lines), labels=False)


def test_a_missing_series_has_no_slices_and_joins_no_exams(gappy):
    found = survey(gappy, PLANES)
    assert [facts is MISSING for facts in found["t1"]] == [True, False, False, True]
    assert find_groups(gappy, found).tolist() == [0, 1, 2, 3]
    geometry = Geometry.of(found["t1"])
    assert (geometry.slices, geometry.differences(MISSING)) == ([2, 2], [])

    views = Views([store_view(gappy, found[plane], plane, Framing(image_size=16)) for plane in PLANES])
    assert [[len(slices) for slices in views[row]] for row in range(4)] == [[2, 0], [2, 2], [0, 2], [2, 0]]
    assert views[0][1].shape == (0, 16, 16)


def test_an_empty_column_is_a_plane_that_all_lack_and_an_absent_one_is_an_error(gappy):
    assert gappy.planes == PLANES
    assert survey(gappy, ["coronal"]) == {"coronal": [MISSING] * 4}
    with pytest.raises(UserError, match="has no plane 'sagittal'"):
        survey(gappy, ["sagittal"])
    with pytest.raises(UserError, match="every cell of its column is empty"):
        gappy.require(planes=["coronal"])


def test_a_crop_passes_over_a_missing_series(gappy):
    finder = Finder(lambda exam, plane, stack: stack.voxels > 100, lambda exam, plane: None)
    found = survey(crop_exams(gappy, ["t1"], finder, [1], size=6), ["t1"])
    assert [tuple(facts.shape) for facts in found["t1"]] == [(0, 0, 0), (2, 6, 6), (2, 6, 6), (0, 0, 0)]


def test_a_missing_file_of_the_mrnet_layout_is_an_error(tmp_path):
    for name in ("axial/0000", "axial/0001", "coronal/0000"):
        write_stack(tmp_path / "train" / f"{name}.npy")
    with pytest.raises(UserError, match=r"coronal/0001\.npy: no such file"):
        survey(read_exams(tmp_path), ["axial", "coronal"])


def test_segmentation_refuses_an_exam_that_lacks_its_image(tmp_path, capsys):
    lines = [f"e{n},{n}.npy,{f't{n}.npy' if n else ''},m{n}.npy" for n in range(10)]
    path = manifest(tmp_path, ["id,axial,t1,mask", *lines])
    with pytest.raises(UserError, match="'e0' has no t1 images"):
        plan_for(path, *UNET)
    assert main(["check", f"data={path}", f"out={tmp_path / 'out'}"]) == 1
    assert "'e0' has no t1 images" in capsys.readouterr().out


def test_check_counts_every_kind_and_names_a_gap_that_goes_with_a_label(tmp_path, capsys):
    lines = ["id,axial,t1,kl,acl,tear"]
    for n in range(90):
        is_torn = n % 2
        t1 = "" if is_torn and n % 7 else f"t{n}.npy"
        tear = is_torn if n < 10 else 0.2 + 0.6 * is_torn
        lines.append(f"e{n},{n}.npy,{t1},{n % 5},{('intact', '[red]torn', '=graft')[n % 3]},{tear}")
    assert main(["check", f"data={manifest(tmp_path, lines)}", f"out={tmp_path / 'out'}", "kinds.ACL=Classes"]) == 0
    summary = summary_of(tmp_path / "out")
    assert summary["kinds"] == {"acl": "classes", "kl": "graded", "tear": "binary"}
    assert summary["values"] == {"acl": {"=graft": 30, "[red]torn": 30, "intact": 30}, "kl": dict.fromkeys("01234", 18)}
    assert (summary["positives"], summary["soft"]["tear"], summary["hard"]["tear"]) == ({"tear": 45}, 80, 10)
    assert (summary["having"], summary["blank"]) == ({"axial": 90, "t1": 51}, [])
    assert len(summary["gaps"]) == 2
    printed = capsys.readouterr().out
    for text in ("A missing t1 series goes with 'tear'", "[red]torn: ", "space=joint", "kinds.acl=classes"):
        assert text in printed


TARGETS = {"kl": Target(kind="graded", grades=(0, 1, 2, 3)), "acl": Target(kind="classes", classes=("a", "b", "c"))}
TASKS = ["acl", "hard", "kl", "soft"]


def made_up(seed, lacks, count=200):
    """Patients of two like exams. `lacks` gives the chance of a missing t1 from a patient's labels."""
    random = np.random.default_rng(seed)
    rows = []
    for patient in range(count):
        labels = dict(zip(TASKS, [*random.integers([3, 2, 4]).tolist(), random.random()], strict=True))
        images = dict.fromkeys(["axial"] if random.random() < lacks(labels) else PLANES)
        rows += [Exam(f"{patient}{side}", images, labels, f"p{patient}") for side in "LR"]
    return Exams(Path("cohort"), rows, PLANES, TASKS, targets=TARGETS)


@pytest.mark.parametrize(("task", "least"), [("hard", 1), ("soft", 0.5), ("kl", 3), ("acl", 2)])
def test_a_gap_that_goes_with_any_kind_of_label_is_found_among_the_given_rows(task, least):
    exams = made_up(0, lambda labels: 0.6 if labels[task] >= least else 0.15)
    sentence, _ = informative_gaps(exams, TASKS, PLANES, np.ones(len(exams), dtype=bool))
    assert sentence.startswith(f"A missing t1 series goes with '{task}'")
    assert informative_gaps(exams, TASKS, PLANES, exams.having("t1")) == []


def test_random_gaps_are_seldom_flagged_although_a_patients_exams_are_alike():
    every = np.ones(200, dtype=bool)
    flagged = [informative_gaps(made_up(seed, lambda _: 0.3, 100), TASKS, PLANES, every) for seed in range(60)]
    assert sum(map(bool, flagged)) <= 4

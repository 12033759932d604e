"""A command replaces only what it has marked as its own, and keeps patients' files to their owner."""

import os
import shutil

import pytest

from kneetune.cli.main import main
from kneetune.errors import UserError
from tests.support import ONE_TRIAL, ONE_UNET, UNET, search_without_ray

MINE = "id,acl\n0060,unknown\n0061,0.123456\n"


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize("name", ["exams.parquet", "test.parquet", "config.yaml", "splits.csv"])
def test_a_search_refuses_a_folder_with_the_users_files(phantoms, tmp_path, name):
    for file in {name, "exams.parquet"} if name != "test.parquet" else {name}:
        (tmp_path / file).write_text(MINE)
    before = contents(tmp_path)
    with pytest.raises(UserError, match=name):
        search_without_ray(phantoms, tmp_path, *ONE_TRIAL, "trial.epochs=1")
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("command", "names"),
    [
        ("predict", ["predictions.csv"]),
        ("predict", ["predictions.unfamiliar.txt"]),
        ("evaluate", ["evaluation.yaml", "summary.json"]),
        ("evaluate", ["evaluation.yaml"]),
        ("evaluate", ["predictions.unfamiliar.txt"]),
        ("check", ["check.yaml", "summary.json", "left_out.csv"]),
        ("check", ["check.yaml"]),
        ("select", ["selection.yaml", "summary.json"]),
        ("select", ["selection.yaml"]),
        ("train", ["exams.parquet", "config.yaml"]),
    ],
)
def test_no_command_takes_a_file_for_its_own_by_its_name_or_looks(finished_run, phantoms, tmp_path, command, names):
    for name in names:
        (tmp_path / name).write_text(MINE)
    before = contents(tmp_path)
    operands = [] if command == "check" else [str(finished_run)]
    data = [] if command == "select" else [f"data={phantoms}"]
    assert main([command, *operands, *data, f"out={tmp_path}"]) == 2
    assert contents(tmp_path) == before


@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_our_own_file_is_replaced_until_the_user_has_changed_it(finished_run, phantoms, tmp_path, capsys, command):
    arguments = [command, str(finished_run), f"data={phantoms / 'valid'}", f"out={tmp_path}"]
    assert main(arguments) == main(arguments) == 0
    with (tmp_path / "predictions.csv").open("a") as file:
        file.write("0099,0.5\n")
    before = contents(tmp_path)
    assert main(arguments) == 2
    assert "predictions.csv exists" in capsys.readouterr().err
    assert contents(tmp_path) == before


def test_a_mask_that_the_user_has_corrected_is_not_predicted_over(volumes, tmp_path):
    search_without_ray(volumes, tmp_path / "run", *UNET, *ONE_UNET, "planes=[sagittal]", "trial.epochs=1")
    arguments = ["predict", str(tmp_path / "run"), f"data={volumes}", f"out={tmp_path / 'masks'}"]
    assert main(arguments) == 0
    assert not any(file.stat().st_mode & 0o077 for file in (tmp_path / "masks").glob("[!.]*"))
    shutil.copyfile(volumes / "labelsTr/knee000.nii.gz", tmp_path / "masks/knee000.nii.gz")
    before = contents(tmp_path / "masks")
    assert main(arguments) == 2
    assert contents(tmp_path / "masks") == before


def test_files_with_ids_or_images_are_private_and_those_to_pass_on_are_not(phantoms, tmp_path):
    before = os.umask(0o022)
    try:
        run = tmp_path / "run"
        search_without_ray(phantoms, run, *ONE_TRIAL, "trial.epochs=1")
        assert main(["report", str(run), f"data={phantoms}"]) == 0
        assert main(["check", f"data={phantoms}", f"out={tmp_path / 'check'}"]) == 0
        for command in ("predict", "evaluate"):
            assert main([command, str(run), f"data={phantoms / 'valid'}", f"out={tmp_path / command}"]) == 0
    finally:
        os.umask(before)
    public = {str(file.relative_to(tmp_path)) for file in contents(tmp_path) if file.stat().st_mode & 0o077}
    public = {name for name in public if "/." not in name and not name.startswith("run/tensorboard/")}
    exported = {f"run/export/{file.name}" for file in (run / "export").iterdir()}
    views = {f"run/{name}" for name in ("config.yaml", "trials.csv", "epochs.csv", "summary.json", "report.html")}
    assert public == exported | views
    assert (run / "export").stat().st_mode & 0o055 == 0o055

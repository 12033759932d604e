"""A run folder is known by its mark, and what is read from it is verified."""

import re
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from kneetune.errors import DamagedFile, UserError
from kneetune.files import file_digest
from kneetune.runs.checkpoints import is_intact
from kneetune.runs.folder import RunFolder
from tests.made_up import DAMAGES, small_run
from tests.support import GRID, ONE_TRIAL, ROOT, interrupt_after, search_without_ray, summary_of

NAMES = [
    "config.yaml", "exams.parquet", "test.parquet", "test_slices.parquet", "train.parquet", "tuning.parquet",
    "splits.csv", "trials.csv", "epochs.csv", "summary.json", "report.html", "optuna.db", "mirror.json",
]  # fmt: skip


@pytest.mark.parametrize("name", NAMES)
def test_a_folder_with_a_file_of_the_users_is_refused_and_left_alone(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(UserError, match=f"already holds {name}"):
        small_run(tmp_path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [(name, "mine")]


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("pattern", ["config.yaml", "exams.parquet", "trials/*/*.*", "trials/*/*/best.safetensors"])
def test_a_damaged_file_is_named(tmp_path, pattern, damage):
    small_run(tmp_path, values=[0.5]).play()
    files = list(tmp_path.glob(pattern))
    assert files
    for file in files:
        content = file.read_bytes()
        DAMAGES[damage](file)
        folder = RunFolder(tmp_path)
        with pytest.raises(DamagedFile, match=re.escape(str(file))):
            assert folder.description and len(folder.exams)
            for record in folder.records():
                folder.tuning_outputs(record)
                folder.verified_weights(record)
        file.write_bytes(content)


@pytest.mark.parametrize("change", [{"key": "another"}, {"checkpoint": "../../mine"}])
def test_a_record_cannot_name_what_lies_outside_its_place(tmp_path, change):
    (record,) = small_run(tmp_path, values=[0.5]).play().records.values()
    file = tmp_path / "trials" / record.key / "record.json"
    file.write_text(record.model_copy(update=change).model_dump_json())
    with pytest.raises(DamagedFile, match=re.escape(str(file))):
        RunFolder(tmp_path).records()


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_file_without_a_checksum_must_still_open(tmp_path, damage):
    save_file({"a": torch.ones(64, dtype=torch.bfloat16)}, tmp_path / "best.safetensors")
    (first_format,) = ROOT.glob("tests/formats/v1/unfinished/trials/*/*/state.pt")
    shutil.copy(first_format, tmp_path)
    for file in list(tmp_path.iterdir()):
        assert is_intact(file, None)
        DAMAGES[damage](file)
        assert not is_intact(file, None)


def test_a_record_names_its_weights_by_their_checksum_for_as_long_as_they_are_kept(tmp_path):
    made_up = small_run(tmp_path)
    made_up.play()
    records = made_up.folder.records()
    assert {bool(record.checkpoint) for record in records} == {True, False}
    for record in records:
        if record.checkpoint:
            assert record.checksums == {file.name: file_digest(file) for file in tmp_path.glob(f"*/{record.key}/*/*")}
            assert record.weights_id == file_digest(made_up.folder.verified_weights(record))
        else:
            assert (record.checksums, record.weights_id) == ({}, None)


def test_a_damaged_state_is_named_before_it_is_loaded(phantoms, tmp_path):
    keys = [*ONE_TRIAL, "trial.frozen_share=0.34"]  # so that it is saved after its first epoch
    with pytest.raises(KeyboardInterrupt):
        search_without_ray(phantoms, tmp_path, *keys, refresh=interrupt_after(0))
    (state,) = tmp_path.glob("trials/*/*/state.pt")
    DAMAGES["truncated"](state)
    with pytest.raises(DamagedFile, match=re.escape(f"{state}: is missing or damaged")):
        search_without_ray(phantoms, tmp_path, *keys)


def test_a_search_writes_its_views_and_exams_table_again(finished_run, phantoms, tmp_path):
    run = shutil.copytree(finished_run, tmp_path / "run")
    files = [run / "exams.parquet", *run.glob("*.csv"), *run.glob("tensorboard/*/*")]
    contents = [file.read_bytes() for file in files]
    for file in files:
        file.unlink()
    assert search_without_ray(phantoms, run, *GRID) == summary_of(finished_run)
    assert [file.read_bytes() for file in files] == contents


def test_another_run_deletes_the_outputs_of_trials_that_are_gone(finished_run, tmp_path):
    run = shutil.copytree(finished_run, tmp_path / "run")
    shutil.rmtree(run / "trials")
    (run / "notes.txt").write_text("mine")
    small_run(run)
    assert {file.name for file in run.glob("[!.]*")} == {"config.yaml", "exams.parquet", "export", "notes.txt"}


def test_only_what_holds_no_id_can_be_read_by_others(phantoms, tmp_path):
    varied = ["vary.lr={low: 0.001, high: 0.01}", "trials=2", "trial.epochs=1"]
    search_without_ray(phantoms, tmp_path, *ONE_TRIAL, *varied)
    private = ["exams.parquet", "splits.csv", "test.parquet", "trials/*/tuning.parquet", "trials/*/*/", "trials/*/*/*"]
    public = ["trials.csv", "epochs.csv", "optuna.db", "tensorboard/*/*"]
    for pattern in private + public:
        readable = [bool(file.stat().st_mode & 0o044) for file in tmp_path.glob(pattern)]
        assert np.unique(readable).tolist() == [pattern in public], pattern

"""One damage to one file of each kind. `python -m benchmarks.damage` tries every damage on every file."""

import shutil

import pytest

from kneetune.errors import UserError
from kneetune.export.read import Export
from tests.damage import Bench
from tests.support import search_without_ray, summary_of

KEYS = ["tasks=[acl]", "planes=[axial]", "vary.augment_p=[0,0.5]", "trial.epochs=1", "trial.sample=slice"]


@pytest.fixture(scope="module")
def bench(phantoms, tmp_path_factory):
    folder = tmp_path_factory.mktemp("damage")
    search_without_ray(phantoms, folder / "finished", *KEYS)
    return Bench(folder / "finished", phantoms, KEYS, folder)


@pytest.mark.parametrize(
    ("pattern", "damage", "commands"),
    [
        ("trials/WINNER/*/best.safetensors", "truncated", "select search"),
        ("trials/WINNER/*/best.safetensors", "zeroed", "select clean"),
        ("trials/WINNER/record.json", "deleted", "select status search"),
        ("trials/WINNER/tuning.parquet", "truncated", "select report"),
        ("config.yaml", "truncated", "select status search"),
        ("exams.parquet", "zeroed", "report search"),
        ("exams.parquet", "deleted", "select search"),
        ("test.parquet", "truncated", "report search"),
        ("test_slices.parquet", "deleted", "select search"),
        ("trials.csv", "zeroed", "status"),
        ("summary.json", "deleted", "report status"),
        ("export/ensemble.yaml", "truncated", "predict select"),
        ("export/acl-axial.yaml", "truncated", "predict"),
        ("export/acl-axial.safetensors", "zeroed", "predict"),
        ("export/seen.json", "deleted", "predict evaluate train"),
    ],
)
def test_a_command_gives_the_right_result_or_names_the_file(bench, pattern, damage, commands):
    winner = summary_of(bench.original)["tasks"]["acl"]["planes"]["axial"]["trial"]
    (file,) = bench.original.glob(pattern.replace("WINNER", winner))
    faults = [bench.fault(file.relative_to(bench.original), damage, command) for command in commands.split()]
    assert not any(faults)


def test_an_ensemble_that_was_cut_short_at_any_line_is_refused(finished_run, tmp_path):
    export = shutil.copytree(finished_run / "export", tmp_path / "export")
    lines = (export / "ensemble.yaml").read_text().splitlines(keepends=True)
    for count in range(len(lines)):
        (export / "ensemble.yaml").write_text("".join(lines[:count]))
        with pytest.raises(UserError, match=r"ensemble\.yaml"):
            Export(export)

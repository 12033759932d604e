"""`kneetune clean`."""

import shutil
import subprocess
import sys

from kneetune.cli.main import main
from kneetune.runs.folder import RunFolder
from tests.support import GRID, ONE_TRIAL, ROOT, search_without_ray, summary_of


def weights_in(run):
    return sorted(run.glob("trials/*/*/best.safetensors"))


def test_a_runs_spare_weights_go_and_its_results_stay(phantoms, tmp_path, capsys):
    keys = [*GRID, "planes=[axial]", "compare=true"]
    summary = search_without_ray(phantoms, tmp_path, *keys)
    assert main(["clean", str(tmp_path), "dry_run=true"]) == 0
    with RunFolder(tmp_path).locked():
        assert main(["clean", str(tmp_path)]) == 2
    assert len(weights_in(tmp_path)) == 6

    assert main(["clean", str(tmp_path)]) == 0
    kept = {record.key for record in RunFolder(tmp_path).records() if record.default}
    kept.add(summary["tasks"]["acl"]["planes"]["axial"]["trial"])
    assert {file.parts[-3] for file in weights_in(tmp_path)} == kept
    assert f"spare weights of {6 - len(kept)} trials" in capsys.readouterr().out
    assert main(["select", str(tmp_path)]) == 0
    assert summary_of(tmp_path) == summary == search_without_ray(phantoms, tmp_path, *keys)


def test_no_weights_go_while_a_winners_are_damaged(finished_run, tmp_path):
    run = shutil.copytree(finished_run, tmp_path / "run")
    winner = summary_of(run)["tasks"]["acl"]["planes"]["axial"]["trial"]
    next(run.glob(f"trials/{winner}/*/best.safetensors")).write_bytes(b"")
    assert main(["clean", str(run)]) == 2
    assert len(weights_in(run)) == len(weights_in(finished_run))


def test_the_cache_is_freed_but_never_under_a_search(phantoms, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("KNEETUNE_CACHE", str(tmp_path / "cache"))
    search_without_ray(phantoms, tmp_path / "run", *ONE_TRIAL, "trial.epochs=1")
    (mine := tmp_path / "cache/views/mine.npy").write_text("the user's")
    (pixels,) = tmp_path.glob("cache/views/*/pixels")

    # The real command, which waits where it would begin to read the data.
    script = (
        "import sys, types, kneetune.cli as cli; from kneetune.cli.main import main; "
        "cli.search = types.SimpleNamespace(run=lambda *_: print(flush=True) or input()); main(['search'])"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], cwd=ROOT, **pipes) as search:
        search.stdout.readline()
        assert main(["clean"]) == 2
        search.kill()
    assert main(["clean", "dry_run=true"]) == 0
    assert pixels.exists() and "views" in capsys.readouterr().out
    assert main(["clean"]) == 0
    assert (pixels.exists(), mine.exists()) == (False, True)

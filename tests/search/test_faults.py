"""Real kills and a really full disk, without Ray."""

import signal
import subprocess

import pytest

from kneetune.errors import UserError
from kneetune.runs.folder import RunFolder
from tests.kills import MOMENTS, arguments, killed_at_every_moment, outcome, run_here
from tests.support import GRID, ROOT, TINY, command, search_without_ray, summary_of


def test_kills_at_the_worst_moments_change_nothing(phantoms, tmp_path):
    keys = arguments(phantoms, tmp_path / "stormy")
    storm = subprocess.run(killed_at_every_moment(keys), cwd=ROOT, capture_output=True, text=True)
    for moment in MOMENTS:
        assert f"{moment}: {-signal.SIGKILL}" in storm.stdout, storm.stdout + storm.stderr
    assert run_here(keys) == run_here(arguments(phantoms, tmp_path / "calm")) == 0
    assert outcome(tmp_path / "stormy") == outcome(tmp_path / "calm")


FILLING = """
mount -t tmpfs -o size=200m none "$RUN" || exit 99
(until ls "$RUN"/trials/*/tuning.parquet; do sleep 0.05; done
sleep 0.3; cat /dev/zero > "$RUN/filler") > /dev/null 2>&1 &
"$@"; echo "first: $?"
rm "$RUN/filler"; cp -a "$RUN" "$RUN/../roomy"
"""


def test_a_full_disk_ends_a_search_on_ray_clearly_and_it_goes_on_once_there_is_room(finished_run, phantoms, tmp_path):
    (run := tmp_path / "run").mkdir()
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("needs the right to make a mount namespace")
    search = command(f"data={phantoms}", f"out={run}", *TINY, *GRID)
    script = ["unshare", "--mount", "env", f"RUN={run}", "sh", "-c", FILLING, "sh", *search]
    done = subprocess.run(script, capture_output=True, text=True, timeout=300)
    assert "first: 2" in done.stdout, done.stderr
    assert ("No space left" in done.stderr or "is full" in done.stderr) and "Traceback" not in done.stderr, done.stderr
    assert RunFolder(tmp_path / "roomy").has_trained()
    assert search_without_ray(phantoms, tmp_path / "roomy", *GRID) == summary_of(finished_run)


def test_a_search_that_would_outgrow_max_disk_is_refused_before_training(phantoms, tmp_path):
    with pytest.raises(UserError, match=r"resources\.max_disk"):
        search_without_ray(phantoms, tmp_path, *GRID, "resources.max_disk=1MB")
    assert not RunFolder(tmp_path).records()

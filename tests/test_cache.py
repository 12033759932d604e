"""The cache verifies its entries, keeps them private, and frees only what is its own."""

import hashlib
import os
import subprocess
import sys
import time

import numpy as np
import pytest

from kneetune import cache
from kneetune.data import pseudonyms
from kneetune.data.framing import Framing
from kneetune.data.mask_reader import Masks
from kneetune.data.phantom_volumes import write_volumes
from kneetune.data.readers import read_exams
from kneetune.data.region import Finder, crop_exams
from kneetune.data.survey import survey
from kneetune.data.views import Views, load_targets, store_targets, store_view
from kneetune.errors import DamagedFile, UserError
from tests.dicoms import volume, write_series

DAMAGE = {
    "truncated": lambda file: file.write_bytes(file.read_bytes()[: file.stat().st_size // 2]),
    "zeroed": lambda file: file.write_bytes(bytes(file.stat().st_size)),
    "deleted": lambda file: file.unlink(),
}


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    folder = tmp_path / "cache"
    folder.mkdir(mode=0o755)
    monkeypatch.setenv("KNEETUNE_CACHE", str(folder))
    return folder


@pytest.fixture
def prepare(tmp_path):
    """A function that caches a survey, regions, a view and targets, and returns the names of the last two."""
    write_volumes(tmp_path / "data", count=2, slices=6, size=16)

    def prepare():
        exams = read_exams(tmp_path / "data")
        masks = Masks(exams, ["sagittal"], None, None)
        finder = Finder(lambda exam, plane, image: image.grid.to_stored(masks.load(exam, plane, image)), masks.stamp)
        exams = crop_exams(exams, ["sagittal"], finder, [2], 8)
        view = store_view(exams, survey(exams, ["sagittal"])["sagittal"], "sagittal", Framing(image_size=16))
        exams.rows[0].images["sagittal"].load()
        return view, store_targets(np.array([[0], [1]]), np.array([-1, 0]))

    return prepare


def arrays(view, targets):
    return [*Views([view])[0], *Views([view])[1], *load_targets(targets)]


def folder_entry(path):
    (path / "inner").mkdir(parents=True)
    (path / "inner" / "a").write_text("abc")


@pytest.mark.parametrize("damage", DAMAGE)
def test_every_file_of_a_cache_can_be_damaged_and_the_arrays_are_the_same(root, prepare, damage):
    expected = [array.copy() for array in arrays(*prepare())]
    files = [file for file in root.rglob("*") if file.is_file()]
    assert {file.relative_to(root).parts[0] for file in files} >= {"views", "targets", "regions", "surveys", "secrets"}
    for file in files:
        DAMAGE[damage](file)
        pseudonyms._key.cache_clear()  # as in a new process
        np.testing.assert_equal(arrays(*prepare()), expected)


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_reader_refuses_an_entry_that_was_damaged_after_it_was_built(root, prepare, damage):
    view, targets = prepare()
    DAMAGE[damage](root / view / "pixels")
    DAMAGE[damage](root / targets)
    with pytest.raises(DamagedFile, match=view):
        Views([view])
    with pytest.raises(DamagedFile, match=targets):
        load_targets(targets)


def test_a_change_is_found_even_if_the_files_time_is_set_back():
    for _ in range(20):  # some of these fall within the clock tick of the sealing
        file = cache.cached("demo/set", folder_entry) / "inner" / "a"
        assert file.read_text() == "abc"
        status = file.stat()
        file.write_text("abd")
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_only_a_touched_file_is_hashed_again_and_only_once(monkeypatch):
    path = cache.cached("demo/set", folder_entry)
    (path / "inner" / "a").touch()
    time.sleep(0.05)
    assert cache.cached("demo/set", build=None) == path
    monkeypatch.setattr(cache, "file_digest", None)
    assert cache.checksums("demo/set") == {"inner/a": hashlib.sha256(b"abc").hexdigest()}


def test_all_that_is_written_into_an_existing_folder_is_private(root, prepare):
    prepare()
    assert [path for path in root.rglob("*") if path.stat().st_mode & 0o077] == []


def test_a_cache_that_cannot_be_made_is_named_with_its_remedy(root, monkeypatch):
    (root / "file").touch()
    monkeypatch.setenv("KNEETUNE_CACHE", str(root / "file" / "cache"))
    with pytest.raises(UserError, match=r"file/cache: .*KNEETUNE_CACHE"):
        cache.cached("demo/set", folder_entry)


@pytest.mark.parametrize("change", [*DAMAGE.values(), lambda file: file.write_bytes(bytes(range(32)))])
def test_a_new_patient_key_never_mixes_with_the_old_one(root, tmp_path, change):
    def patients(count):
        image = volume(np.random.default_rng(count).integers(99, size=(2, 8, 8)))
        write_series(tmp_path / f"k{count}", image, "LPS", PatientID="77")
        (tmp_path / "exams.csv").write_text("id,axial\n" + "".join(f"{n},k{n + 1}\n" for n in range(count)))
        return {facts.patient for facts in survey(read_exams(tmp_path / "exams.csv"), ["axial"])["axial"]}

    before = patients(1)
    change(root / pseudonyms.KEY_ENTRY)
    pseudonyms._key.cache_clear()
    after = patients(2)
    assert len(after) == 1
    assert after != before


def test_clearing_frees_our_entries_and_nothing_else(root, prepare):
    prepare()
    cache.cached("weights/0123456789abcdef.safetensors", lambda path: path.write_text("ours"))
    kept = [root / name for name in ("weights/mine.pt", "weights/.mine.pt.lock", "masks/a.nii", "clusters/a.json")]
    for file in kept:
        file.parent.mkdir(exist_ok=True)
        file.write_text("the user's")
    held = cache.contents()
    counts = {kind: count for kind, (count, _) in held.items()}
    assert counts == {"regions": 2, "surveys": 1, "targets": 1, "views": 1, "weights": 1}
    assert cache.clear() == sum(size for _, size in held.values()) > 2 * 6 * 16 * 16
    assert cache.contents() == {}
    left = {file for file in root.rglob("*") if file.is_file() and file.stat().st_size}
    assert left == {*kept, root / pseudonyms.KEY_ENTRY}


def test_a_cache_in_use_is_not_cleared_until_its_user_dies():
    path = cache.cached("demo/set", folder_entry)
    code = "from kneetune.cache import in_use\nwith in_use():\n print(flush=True)\n input()"
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as user:
        user.stdout.readline()
        with pytest.raises(UserError, match="is using this cache"):
            cache.clear()
        assert path.exists()
        user.kill()
    cache.clear()
    assert not path.exists()

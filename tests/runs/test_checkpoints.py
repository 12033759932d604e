"""Workers write checkpoints straight to where they stay, and the driver only commits records."""

import errno
import os
import re
import shutil
import threading
from collections import Counter
from pathlib import Path

import pytest

from kneetune import cache
from kneetune.errors import DamagedFile, UserError
from kneetune.runs import checkpoints, ledger, retry
from kneetune.runs.checkpoints import CannotWrite, needed_files
from kneetune.runs.folder import RunFolder
from kneetune.runs.mirror import Mirror, earlier_runs
from kneetune.runs.mirroring import gather_weights, push_outputs
from kneetune.runs.storage import Storage
from kneetune.trainables.results import STATE
from tests.made_up import DAMAGES, small_run
from tests.runs.bucket import mock_bucket
from tests.runs.gcs import mock_gcs


@pytest.fixture(params=["folder", "s3", "gcs"])
def storage(request, tmp_path):
    if request.param == "folder":
        yield Storage(str(tmp_path / "shared"))
    else:
        with mock_bucket() if request.param == "s3" else mock_gcs() as address:
            yield Storage(address)


def run_with(path, storage, **options):
    made_up = small_run(path, **options)
    if storage:
        made_up.folder.mirror = Mirror.of(path, made_up.folder.description, storage)
    return made_up


def ending(made_up):
    """Train to the end, and return all that selection would read from the folder alone."""
    made_up.play()
    gather_weights(made_up.folder)
    folder = RunFolder(made_up.folder.path)
    return [
        (
            record.model_dump(exclude={"checkpoint"}),
            folder.tuning_outputs(record).to_csv(),
            record.checkpoint and folder.verified_weights(record).read_text(),
        )
        for record in folder.records()
    ]


def stored_checkpoints(mirror):
    return {name for name in mirror.sizes() if "/epoch-" in name}


def test_checkpoints_stay_out_of_the_run_folder_and_a_lost_one_comes_back(tmp_path, storage):
    made_up = run_with(tmp_path / "run", storage)
    made_up.play(legs=4)
    assert not list(tmp_path.glob("run/trials/*/epoch-*"))
    shutil.rmtree(tmp_path / "run")
    made_up = run_with(tmp_path / "run", storage)
    assert sum(len(record.epochs) for record in made_up.dispatcher().records.values()) >= 4
    assert ending(made_up) == ending(small_run(tmp_path / "calm"))
    needed = {name for record in made_up.folder.records() for name in needed_files(record)}
    assert stored_checkpoints(made_up.folder.mirror) == needed


def test_a_run_goes_on_with_storage_for_the_first_time_then_another_then_none(tmp_path, storage):
    for current in (None, storage, Storage(str(tmp_path / "other"))):
        run_with(tmp_path / "run", current).play(legs=2)
    assert ending(run_with(tmp_path / "run", None)) == ending(small_run(tmp_path / "calm"))


def test_checkpoints_that_are_out_of_reach_are_said_to_be_where_they_were(tmp_path):
    made_up = run_with(tmp_path / "run", Storage(str(tmp_path / "shared")))
    made_up.play(legs=3)
    where = re.escape(made_up.folder.mirror.address)
    folder = RunFolder(tmp_path / "run")
    with pytest.raises(DamagedFile, match=where):
        folder.verified_weights(next(record for record in folder.records() if record.checkpoint))
    (tmp_path / "shared").rename(tmp_path / "unmounted")
    with pytest.raises(UserError, match=where):
        run_with(tmp_path / "run", None).play()


def test_the_mirror_never_loses_a_checkpoint_that_its_records_name(tmp_path, monkeypatch):
    made_up = run_with(tmp_path / "run", Storage(str(tmp_path / "shared")), frozen_share=0.34)
    delete, deleted = Mirror.delete, []

    def checked(mirror, names):
        delete(mirror, names)
        deleted.extend(names)
        keys = [name.split("/")[1] for name in mirror.sizes() if name.endswith("record.json")]
        assert {name for key in keys for name in needed_files(mirror.record(key))} <= stored_checkpoints(mirror)

    def alone(function):
        def locked(*arguments):
            with lock:
                function(*arguments)

        return locked

    lock = threading.Lock()  # so that each check sees one state of the mirror
    monkeypatch.setattr(Mirror, "delete", alone(checked))
    monkeypatch.setattr(Mirror, "push", alone(Mirror.push))
    made_up.play(slots=3)
    assert len(deleted) > 5


def test_a_first_stage_is_shared_without_a_copy_and_outlives_its_donors_need(tmp_path):
    made_up = small_run(tmp_path, frozen_share=0.34)
    records = made_up.play(legs=1).records.values()
    assert [len(record.epochs) for record in records] == [1] * 5
    (stage,) = tmp_path.glob("trials/*/epoch-*")
    made_up.play(legs=1)
    assert (stage / "state.pt").exists()
    made_up.play()
    assert not stage.exists()


def test_the_driver_does_not_wait_for_slow_storage_and_hears_of_its_failure(tmp_path, monkeypatch):
    made_up = run_with(tmp_path / "run", Storage(str(tmp_path / "shared")))
    dispatcher = made_up.dispatcher()
    leg = dispatcher.start_leg()
    dispatcher.ledger.flush()
    leg_has_ended = threading.Event()

    def failing(*_):
        assert leg_has_ended.wait(10)
        raise OSError("the bucket is gone")

    monkeypatch.setattr(Storage, "put", failing)
    made_up.run_leg(dispatcher, leg)
    leg_has_ended.set()
    with pytest.raises(CannotWrite, match=r"shared.*the bucket is gone"):
        dispatcher.close()


@pytest.mark.parametrize("mirrored", [False, True])
def test_a_checkpoint_that_no_record_names_is_swept(tmp_path, mirrored):
    made_up = run_with(tmp_path / "run", Storage(str(tmp_path / "shared")) if mirrored else None)
    dispatcher = made_up.dispatcher()
    leg = dispatcher.start_leg()
    dispatcher.ledger.flush()
    leg.destination.write(1, lambda folder: (folder / "state.pt").write_text("half"))
    assert len(list(tmp_path.rglob("epoch-*"))) == 1
    made_up.dispatcher()
    assert not list(tmp_path.rglob("epoch-*"))


def test_a_damaged_checkpoint_in_storage_is_named_there(tmp_path, storage):
    made_up = run_with(tmp_path / "run", storage, values=[0.5])
    made_up.play()
    mirror = made_up.folder.mirror
    (name,) = stored_checkpoints(mirror)
    storage.write(mirror.stored(name), b"other")
    with pytest.raises(DamagedFile, match=re.escape(f"{mirror.address}/{name}")):
        gather_weights(made_up.folder)


def test_the_mirror_holds_only_what_the_run_wrote_and_is_private(tmp_path):
    made_up = run_with(tmp_path / "run", Storage(str(tmp_path / "shared")), values=[0.5])
    made_up.play().close()
    for name in ("notes.csv", "images/knee.npy", "export/notes.yaml", "export/ensemble.yaml", "tensorboard/a/notes"):
        (tmp_path / "run" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "run" / name).write_text("text")
    mirror = made_up.folder.mirror
    push_outputs(made_up.folder, mirror, [tmp_path / "run/export/ensemble.yaml"])
    others = {name for name in mirror.sizes() if not name.startswith("trials/")}
    assert others == {"config.yaml", "exams.parquet", "trials.csv", "epochs.csv", "export/ensemble.yaml"}
    assert not [path for path in (tmp_path / "shared").rglob("*") if path.stat().st_mode & 0o077]


def test_earlier_runs_are_those_of_this_parent_folder_and_name(tmp_path, storage):
    for name in ("runs/knee-1", "runs/hip-1", "elsewhere/knee-2"):
        made_up = run_with(tmp_path / name, storage)
        made_up.dispatcher()
    shutil.rmtree(tmp_path / "runs")
    ((path, description, exams),) = earlier_runs(storage, tmp_path / "runs", "knee-")
    assert (path, description) == (tmp_path / "runs/knee-1", made_up.folder.description)
    assert exams.equals(made_up.folder.exams)


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_cache_entry_in_storage_is_refused_and_published_again(tmp_path, monkeypatch, damage):
    def build(folder):
        folder.mkdir()
        (folder / "pixels").write_text("a knee")

    storage = Storage(str(tmp_path / "shared"))
    monkeypatch.setenv("KNEETUNE_CACHE", str(tmp_path / "driver"))
    cache.cached("views/a", build)
    storage.publish("views/a")
    stored = [file for file in Path(storage.address).rglob("*") if file.is_file()]
    assert len(stored) == 2
    for number, file in enumerate(stored):
        DAMAGES[damage](file)
        with monkeypatch.context() as node:
            node.setenv("KNEETUNE_CACHE", str(tmp_path / f"node{number}"))
            with pytest.raises(DamagedFile, match=re.escape(str(file))):
                storage.fetch("views/a")
        storage.publish("views/a")
        with monkeypatch.context() as node:
            node.setenv("KNEETUNE_CACHE", str(tmp_path / f"node{number}"))
            storage.fetch("views/a")
            assert (cache.verified("views/a") / "pixels").read_text() == "a knee"


def failing_now_and_then(function, error, times):
    """Each call fails so many times before it works."""
    calls = Counter()

    def unsteady(*arguments):
        calls[threading.get_ident()] += 1
        if calls[threading.get_ident()] % (times + 1):
            raise error
        return function(*arguments)

    return unsteady


def test_a_passing_fault_of_the_storage_changes_nothing(tmp_path, storage, monkeypatch):
    expected = ending(run_with(tmp_path / "steady", storage))
    made_up = run_with(tmp_path / "run", storage)
    dispatcher = made_up.dispatcher()
    with monkeypatch.context() as patch:
        patch.setattr(retry, "WAITS", (0,) * 8)
        stale = OSError(errno.ESTALE, os.strerror(errno.ESTALE))
        patch.setattr(checkpoints, "_checksums", failing_now_and_then(checkpoints._checksums, stale, 1))
        for name in ("get", "delete"):
            slow_down = OSError("AWS Error SLOW_DOWN during an operation")
            patch.setattr(Storage, name, failing_now_and_then(getattr(Storage, name), slow_down, 2))
        while leg := dispatcher.start_leg():
            made_up.run_leg(dispatcher, leg)
        dispatcher.close()
    assert ending(made_up) == expected


@pytest.mark.parametrize(("code", "tries"), [(errno.EIO, 3), (errno.EACCES, 1), (errno.ENOSPC, 1)])
def test_a_lasting_fault_ends_the_search_and_only_one_that_might_pass_is_waited_for(tmp_path, monkeypatch, code, tries):
    monkeypatch.setattr(retry, "WAITS", (0, 0))
    folders = []

    def save(folder):
        folders.append(folder)
        raise OSError(code, os.strerror(code))

    with pytest.raises(CannotWrite, match=str(tmp_path)):
        checkpoints.Destination(str(tmp_path), None).write(1, save)
    assert len(folders) == tries and not list(tmp_path.iterdir())


def test_records_are_written_while_a_deletion_hangs(tmp_path, monkeypatch):
    all_written, remove = threading.Event(), ledger.remove
    monkeypatch.setattr(ledger, "remove", lambda path: all_written.wait(60) and remove(path))
    made_up = run_with(tmp_path / "run", None)
    dispatcher = made_up.dispatcher()
    while leg := dispatcher.start_leg():
        made_up.run_leg(dispatcher, leg)
    dispatcher.ledger._backlog[-1].result(timeout=30)
    assert not any(record.live for record in made_up.folder.records())
    assert list(tmp_path.rglob(STATE))
    all_written.set()
    dispatcher.close()
    assert not list(tmp_path.rglob(STATE))

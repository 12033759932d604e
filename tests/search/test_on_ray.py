"""The real command, on real Ray."""

import os
import re
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from dataclasses import replace

import pandas as pd
import psutil
import pytest

from kneetune.cli.main import main
from kneetune.errors import UserError
from kneetune.runs.storage import Storage
from kneetune.search.driver import drive
from kneetune.search.execution.in_process import Workers
from kneetune.search.execution.on_ray import FEW
from tests.runs.bucket import mock_bucket
from tests.support import GRID, ONE_TRIAL, TINY, command, epochs_of, interrupt_after, plan_for, python, summary_of


@pytest.fixture(scope="module")
def expected_run(phantoms, tmp_path_factory):
    """A search without Ray. It scores on as many threads as one on Ray does here, since that changes the last bit."""

    class Alike(Workers):
        def map(self, function, jobs, share):
            slots = share.room(self.machines())
            return super().map(function, jobs, replace(share, slots=slots if slots <= FEW else 1))

    out = tmp_path_factory.mktemp("expected") / "run"
    drive(plan_for(phantoms, f"out={out}", *GRID), Alike())
    return out


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return found


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def kill_a_worker(driver):
    """Whether one was found. A single look can miss them, as workers come and go and change their titles."""
    for child in driver.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if alive(child) and " ".join(child.cmdline()).startswith("ray::Worker"):
                child.kill()
                return True
    return False


def test_a_search_survives_every_way_of_ending_it_unchanged(expected_run, phantoms, tmp_path, capsys):
    """The expected run trained its trials one by one without Ray, so this shows reused workers to be clean too."""
    arguments = command(f"data={phantoms}", f"out={tmp_path}", *TINY, *GRID)

    def after_more_trials(count):
        target = len(list(tmp_path.glob("trials/*/tuning.parquet"))) + count
        driver = psutil.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        wait_for(lambda: len(list(tmp_path.glob("trials/*/tuning.parquet"))) >= target or driver.poll() is not None)
        assert driver.poll() is None, driver.stderr.read()
        return driver, driver.children(recursive=True)

    for number, code in ((signal.SIGINT, 130), ("cancel", 130), (signal.SIGKILL, -signal.SIGKILL)):
        driver, children = after_more_trials(1)
        if number == "cancel":  # it sends SIGTERM
            assert main(["status", str(tmp_path)]) == main(["cancel", str(tmp_path)]) == 0
            assert re.search(r": running\..*acl +axial +0\.\d+.*is cancelled", capsys.readouterr().out, re.DOTALL)
        else:
            driver.send_signal(number)
        assert driver.wait(120) == code
        wait_for(lambda children=children: not any(map(alive, children)))
        assert main(["status", str(tmp_path)]) == 0
        assert "not running, with" in capsys.readouterr().out

    driver, _ = after_more_trials(1)
    wait_for(lambda: kill_a_worker(driver))
    errors = driver.communicate(timeout=300)[1]
    assert driver.returncode == 0, errors
    pd.testing.assert_frame_equal(epochs_of(tmp_path), epochs_of(expected_run))
    assert summary_of(tmp_path) == summary_of(expected_run)


def test_a_search_stays_on_loopback_and_records_a_diverged_trial(phantoms, tmp_path):
    arguments = command(f"data={phantoms}", f"out={tmp_path}", *TINY, *ONE_TRIAL, "trial.epochs=2")
    arguments = [argument for argument in arguments if not argument.startswith("trial.lr")]
    arguments.append("vary.lr=[0.003,1e30]")
    # A namespace whose only other interface leads nowhere, but looks like a LAN with a default route.
    setup = (
        "ip link set lo up && ip link add lan type veth peer name peer && ip addr add 192.0.2.2/24 dev lan"
        ' && ip link set lan up && ip link set peer up && ip route add default dev lan && exec "$@"'
    )
    sealed = ["unshare", "--net", "sh", "-c", setup, "sh"]
    if not (shutil.which("strace") and shutil.which("unshare")) or subprocess.run([*sealed, "true"]).returncode:
        pytest.skip("needs strace, and the right to make a network namespace")
    trace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=connect,bind,sendto,sendmsg", "-o", tmp_path / "calls"]
    done = subprocess.run([*sealed, *trace, *arguments], capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")
    assert re.search(r"Dashboard: http://127\.0\.0\.1:\d+", done.stdout)
    assert "Last result" not in done.stdout  # Tune's own lines
    addresses = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', (tmp_path / "calls").read_text()))
    assert {"127.0.0.1"} <= addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    trials = pd.read_csv(tmp_path / "trials.csv")
    assert trials[["status", "epochs_run"]].to_numpy().tolist() == [["finished", 2], ["diverged", 1]]
    epochs = pd.read_csv(tmp_path / "epochs.csv")
    assert epochs["lr"].tolist() == [0.003, 0.003, 1e30] and epochs["last_lr"][0] == 0.003


PACKED = """
import os, sys, torch
from kneetune.search.execution.cluster.embedded import ENVIRONMENT
os.environ.update(ENVIRONMENT)
from kneetune.search import sizing
from kneetune.cli.main import main
from kneetune.search.execution.resources import Machine
from kneetune.search.execution.tune import experiment
from kneetune.trainables.probe import Pace

class Hungry(experiment.Worker):
    def begin(self, leg):
        p = leg.spec.settings.augment_p
        with open(LOG, "a") as file:
            print(p, self.gpus, leg.spec.settings.batch_size, file=file)
        if p == 0.2 and not os.path.exists(f"{LOG}-broken"):
            open(f"{LOG}-broken", "w").close()
            torch.cuda.is_initialized = lambda: True  # and no kernel runs, as this machine has no GPU
        if torch.cuda.is_initialized():
            raise RuntimeError("CUDA error: an illegal memory access was encountered")
        if p == 0.1:
            raise ZeroDivisionError("a fault of its own")
        if p > self.gpus or p == 1:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return super().begin(leg)

LOG = sys.argv[1]
experiment.Worker = Hungry
sizing.pace = lambda work, gpu, rough: Pace(1, 1, 1, gpu_share=0.22)
Machine.this = classmethod(lambda cls: cls(cpus=4, gpus=1, memory=2**35))
raise SystemExit(main(["search", *sys.argv[2:]]))
"""


def test_a_gpu_is_shared_by_measured_memory_and_a_lack_of_it_or_a_broken_worker_is_retried(phantoms, tmp_path):
    """On one logical GPU. A trial needs the share that its augment_p says. 0.1 fails, and 0.2 once breaks CUDA."""
    arguments = [a for a in TINY if not a.startswith("resources")] + [f"data={phantoms}", f"out={tmp_path / 'run'}"]
    arguments += [
        "tasks=[acl]",
        "planes=[axial]",
        "vary.augment_p=[0,0.1,0.2,0.4,1]",
        "scheduler=none",
        "trial.epochs=1",
    ]
    terminal = os.environ | {"TTY_COMPATIBLE": "1", "TERM": "xterm", "COLUMNS": "120"}  # for the live view
    terminal["CUDA_VISIBLE_DEVICES"] = "99"  # no such card, whatever this machine has
    script = [command()[0], "-c", PACKED, tmp_path / "legs", *arguments]
    done = subprocess.run(script, capture_output=True, text=True, timeout=300, env=terminal)
    assert re.search(r"acl +axial +0\.\d+ augment_p=0", done.stdout), done.stderr
    assert done.returncode == 1, done.stderr
    assert "4 at a time, each with 1 CPU and 0.25 GPU" in done.stdout
    assert "1 × ZeroDivisionError" in done.stdout
    assert "1 × OutOfMemoryError" in done.stdout
    assert sorted((tmp_path / "legs").read_text().splitlines()) == [
        "0.0 0.25 8", "0.1 0.25 8", "0.2 0.25 8", "0.2 0.25 8", "0.4 0.25 8", "0.4 0.5 8",
        "1.0 0.25 8", "1.0 0.5 8", "1.0 1.0 8",
    ]  # fmt: skip
    assert summary_of(tmp_path / "run")["search"]["trials"] == {"failed": 2, "finished": 3}


@pytest.fixture
def bucket():
    with mock_bucket() as address:
        yield address


def test_a_search_in_a_bucket_goes_on_after_the_drivers_disk_is_lost(expected_run, phantoms, tmp_path, bucket):
    arguments = command(f"data={phantoms}", f"out={tmp_path / 'run'}", f"storage={bucket}", *TINY, *GRID)

    class Interrupted(Workers):
        storage = Storage(bucket)

        def train(self, dispatcher, share, refresh):
            super().train(dispatcher, share, interrupt_after(12))

    with pytest.raises(KeyboardInterrupt):
        drive(plan_for(phantoms, f"out={tmp_path / 'run'}", *GRID), Interrupted())
    trained = len(list(tmp_path.glob("run/trials/*/tuning.parquet")))
    assert trained > 4 and not list(tmp_path.glob("run/trials/*/epoch-*"))
    shutil.rmtree(tmp_path / "run")
    done = subprocess.run(arguments, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")
    assert f"Brought back {trained} trials" in done.stdout
    assert summary_of(tmp_path / "run") == summary_of(expected_run)
    stored = Storage(bucket).sizes("runs")
    mirrored = {name.partition("/")[2]: size for name, size in stored.items()}
    files = [file for file in (tmp_path / "run").rglob("[!.]*") if file.is_file() and file.name != "mirror.json"]
    assert mirrored == {str(file.relative_to(tmp_path / "run")): file.stat().st_size for file in files}
    with pytest.raises(UserError, match="storage: s3://missing cannot be used"):
        Storage("s3://missing").check()


def test_workers_outlast_a_wait_and_each_epoch_is_a_task_with_its_trials_name(phantoms, tmp_path):
    """The cells take turns, so all three workers wait between them, and Tune alone would keep only one."""
    arguments = ["search", f"data={phantoms}", f"out={tmp_path}", *TINY, *GRID]
    script = f"""
import os, psutil
from kneetune.search.execution.cluster.embedded import ENVIRONMENT
os.environ.update(ENVIRONMENT)
from kneetune.cli.main import main
from kneetune.search.execution.resources import Machine
from kneetune.search.execution.tune import experiment
from kneetune.search.planning.disk import Disk

def note(*words):
    with open({str(tmp_path / "legs")!r}, "a") as file:
        print(*words, file=file)

class Watched(experiment.Worker):
    def begin(self, leg):
        note(*psutil.Process().cmdline())
        return super().begin(leg)

    def cleanup(self):
        note("stopped")

experiment.Worker = Watched
Disk.open_cells = lambda disk, room: 1
Machine.this = classmethod(lambda cls: cls(cpus=3, gpus=0, memory=2**35))
assert main({arguments!r}) == 0
"""
    python(script)
    notes = (tmp_path / "legs").read_text().splitlines()
    while notes[-1] == "stopped":  # as all are at the end
        notes.pop()
    assert len(notes) > 12
    assert [note for note in notes if not re.match(r"ray::acl (axial|coronal) augment_p=", note)] == []

"""The real command, on real Ray."""

import os
import re
import shutil
import signal
import subprocess
import time
from contextlib import suppress

import pandas as pd
import psutil
import pytest

from tests.support import GRID, ONE_TRIAL, TINY, command, epochs_of, summary_of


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


def test_a_search_survives_ctrl_c_a_killed_worker_and_a_killed_driver_unchanged(finished_run, phantoms, tmp_path):
    """The expected run trained its trials one by one without Ray, so this shows reused workers to be clean too."""
    arguments = command(f"data={phantoms}", f"out={tmp_path}", *TINY, *GRID)

    def after_more_trials(count):
        target = len(list(tmp_path.glob("trials/*/record.json"))) + count
        driver = psutil.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        wait_for(lambda: len(list(tmp_path.glob("trials/*/record.json"))) >= target or driver.poll() is not None)
        assert driver.poll() is None, driver.stderr.read()
        return driver, driver.children(recursive=True)

    for number, code in ((signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)):
        driver, children = after_more_trials(2)
        driver.send_signal(number)
        assert driver.wait(120) == code
        wait_for(lambda children=children: not any(map(alive, children)))
        assert not (tmp_path / "summary.json").exists()

    driver, _ = after_more_trials(1)
    wait_for(lambda: kill_a_worker(driver))
    errors = driver.communicate(timeout=300)[1]
    assert driver.returncode == 0, errors
    pd.testing.assert_frame_equal(epochs_of(tmp_path), epochs_of(finished_run))
    assert summary_of(tmp_path) == summary_of(finished_run)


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
    addresses = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', (tmp_path / "calls").read_text()))
    assert {"127.0.0.1"} <= addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    trials = pd.read_csv(tmp_path / "trials.csv")
    assert trials[["status", "epochs_run"]].to_numpy().tolist() == [["finished", 2], ["diverged", 1]]


def test_fractional_gpus_are_packed_and_a_failing_trial_fails_alone(phantoms, tmp_path):
    """On one logical GPU, with a trial whose cached labels are gone."""
    script = f"""
from search.planning.inputs import Inputs
from search.cli import main
from search.cluster.resources import Machine
Machine.this = classmethod(lambda cls: cls(cpus=2, gpus=1, memory=2**34))
spec = Inputs.spec
Inputs.spec = lambda self, r: spec(self, r).model_copy(update={{"targets": "gone"}} if r.settings.augment_p else {{}})
raise SystemExit(main({["search", f"data={phantoms}", f"out={tmp_path}", *TINY, *GRID, "vary.augment_p=[0,1]", "resources.gpus=0.5"]}))
"""  # noqa: E501
    terminal = os.environ | {"TTY_COMPATIBLE": "1", "TERM": "xterm", "COLUMNS": "120"}  # for the live view
    done = subprocess.run([command()[0], "-c", script], capture_output=True, text=True, timeout=300, env=terminal)
    assert re.search(r"acl +axial +0\.\d+ augment_p=0", done.stdout), done.stderr
    assert done.returncode == 1, done.stderr
    assert "2 at a time, each with 1 CPU and 0.5 GPU" in done.stdout
    assert "2 × FileNotFoundError" in done.stdout
    assert summary_of(tmp_path)["search"]["trials"] == {"failed": 2, "finished": 2}

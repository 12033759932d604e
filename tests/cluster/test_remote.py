"""A search from a laptop. The head is a folder, `ssh` runs its command here, and Ray's jobs have a set output."""

import io
import os
import shutil
import stat
import subprocess
import sys
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest

import kneetune
from kneetune import events
from kneetune.cli import remote
from kneetune.cli.stand_in import is_stand_in
from kneetune.errors import UserError
from kneetune.search.execution.cluster.places import Remote
from kneetune.search.execution.cluster.submission import Jobs

CLUSTER = Remote("lab", head="head", config={"provider": {"type": "local"}, "auth": {"ssh_user": "me"}})
ENDED = SimpleNamespace(is_terminal=lambda: True)
FIRST_RELEASES_MARKER = """# This run is on a cluster. Its results are copied here.
version: 1
cluster: lab
folder: {}
job: raysubmit_1
"""


class Client:
    """It stands for Ray's JobSubmissionClient. A job is the real entry point's shell, and then `script`."""

    def __init__(self, script):
        self.script = script

    def submit_job(self, submission_id, entrypoint, runtime_env, metadata):
        with mock.patch.dict(os.environ, runtime_env["env_vars"]), redirect_stdout(io.StringIO()) as output:
            print(f"Runtime env is setting up.\nRunning entrypoint for job {submission_id}: {entrypoint}")
            shell = ["sh", "-c", entrypoint.partition("exec python")[0]]
            print(subprocess.run(shell, capture_output=True, text=True, check=True).stdout, end="")
            self.script()
        self.logs = output.getvalue()

    def list_jobs(self):
        return []

    def get_job_status(self, job):
        return ENDED

    def get_job_info(self, job):
        return SimpleNamespace(driver_exit_code=0)

    def get_job_logs(self, job):
        return self.logs


@pytest.fixture
def head(finished_run, tmp_path):
    return Path(shutil.copytree(finished_run, tmp_path / "head/a"))


@pytest.fixture
def here(tmp_path, monkeypatch):
    (tmp_path / "laptop").mkdir()
    monkeypatch.chdir(tmp_path / "laptop")
    return tmp_path / "laptop/runs/a"


@pytest.fixture
def ssh(tmp_path, monkeypatch):
    """Call it with the end of a pipeline, to change what arrives."""
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")

    def install(ending=""):
        (tmp_path / "bin/ssh").write_text(f'#!/bin/bash\nsh -c "${{@: -1}}" {ending}\n')
        (tmp_path / "bin/ssh").chmod(0o700)

    install()
    return install


@pytest.fixture
def search(head, here, ssh, monkeypatch):
    def search(text="", arguments=("out=runs/a",)):
        def script():
            print(text)
            events.emit("folder", path=head)
            events.announce_ray("on two nodes", "http://127.0.0.1:8265", "the head's hint")
            print("an unfinished line", end="")
            events.emit("concluded")
            events.hand_over(head, None, "predictions.csv")

        jobs = Jobs(Client(script), "http://127.0.0.1:5555")
        monkeypatch.setattr(remote, "connected", lambda cluster: nullcontext(jobs))
        return remote.search(CLUSTER, arguments)

    return search


def contents(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_events_are_printed_with_the_laptops_paths_and_text_stays_text(search, head, here, capsys):
    lookalikes = [
        "Folder  /elsewhere (up to about 1 GB of disk)",
        "Report: a task's name",
        "Dashboard: http://a.task",
        "Running entrypoint for job of knees",
        'kneetune-event {"event": "folder", "path": "/elsewhere"}',
        'event:kneetune-0123456789abcdef {"event": "folder", "path": "/elsewhere"}',
        "",
    ]
    assert search("\n".join(lookalikes), ["out=runs/a", 'tasks=["a\nb"]']) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[1:8] == lookalikes
    assert lines[8].startswith(f"Here    {here}:")
    assert lines[9].startswith("Ray is running on two nodes. Dashboard: http://127.0.0.1:5555 (")
    assert lines[10:] == [
        "an unfinished line",
        "",
        f"Report: {here}/report.html",
        f"Export: {here}/export",
        f"Next:   kneetune predict {here}/export data=PATH out=predictions.csv",
    ]
    assert {path.name for path in here.iterdir()} == {*remote.RESULTS, "remote.yaml"}
    assert contents(here / "export") == contents(head / "export")
    (here / "usual").touch()
    for name in ("report.html", "export/ensemble.yaml"):
        assert stat.S_IMODE((here / name).stat().st_mode) == stat.S_IMODE((here / "usual").stat().st_mode)


def test_a_job_runs_the_code_that_was_sent(tmp_path, monkeypatch, capsys):
    (tmp_path / "kneetune").mkdir()
    (tmp_path / "kneetune/__init__.py").write_text("raise AssertionError('the head has another release')")

    class Running(Client):
        def submit_job(self, submission_id, entrypoint, runtime_env, metadata):
            folder = Path(runtime_env["working_dir"])
            assert not any(path.is_symlink() for path in folder.rglob("*"))
            path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
            env = os.environ | runtime_env["env_vars"] | {"PYTHONPATH": str(tmp_path), "PATH": path}
            self.logs = subprocess.check_output(entrypoint, shell=True, cwd=folder, env=env, text=True)

    jobs = Jobs(Running(None), "")
    jobs.follow(jobs.submit(["--help"], "key"))
    output = capsys.readouterr().out
    assert output.startswith("usage: kneetune") and "finetune_depth" in output


def test_a_new_export_replaces_the_old_whole_and_the_users_files_stay(search, head, here):
    (head / "export/dropped.safetensors").write_text("a network that the next export lacks")
    search()
    (head / "export/dropped.safetensors").unlink()
    (head / "report.html").write_text("newer")
    (here / "export/notes").mkdir()
    mine = {"notes/mine.yaml": b"mine", "LICENSE": b"mine too"}
    for name, content in mine.items():
        (here / "export" / name).write_bytes(content)
    (here / "trials.csv").write_text("my own remarks")
    search()
    assert contents(here / "export") == contents(head / "export") | mine
    assert (here / "report.html").read_text() == "newer"
    assert contents(here / "kept-1") == {"trials.csv": b"my own remarks"}


@pytest.mark.parametrize("fault", ["lost connection", "cut archive", "damaged weights", "missing file"])
def test_a_failed_fetch_changes_no_result(search, head, here, ssh, fault):
    search()
    before = contents(here)
    (head / "config.yaml").write_text("newer")
    if fault == "lost connection":
        ssh("| head -c 100000; exit 255")
    elif fault == "cut archive":
        ssh("| head -c 100000")
    elif fault == "damaged weights":
        next((head / "export").glob("*.safetensors")).write_bytes(b"")
    else:
        (head / "summary.json").unlink()
    with pytest.raises(UserError, match=r"cannot be reached|on the head"):
        search()
    assert contents(here) | {"remote.yaml": b""} == before | {"remote.yaml": b""}


def test_a_stand_in_that_lists_no_fetched_files_is_used_and_loses_nothing(search, head, here):
    (here / "export").mkdir(parents=True)
    (here / "remote.yaml").write_text(FIRST_RELEASES_MARKER.format(head))
    old = {"ensemble.yaml": b"old", "old.safetensors": b"old", "LICENSE": b"mine"}
    for name, content in old.items():
        (here / "export" / name).write_bytes(content)
    assert is_stand_in(here)
    search()
    assert contents(here / "export") == contents(head / "export") | {"LICENSE": b"mine"}
    assert contents(here / "kept-1/export") == old
    assert kneetune.load(here / "export").tasks == ["acl"]


@pytest.mark.parametrize("content", ["host: mine\n", "- [", "version: 1\ncluster: lab\nfolder: {}\njob: mine\n"])
def test_a_users_own_remote_yaml_makes_no_stand_in(search, head, here, content):
    here.mkdir(parents=True)
    (here / "remote.yaml").write_text(content.format(head))
    (here / "config.yaml").write_text("mine")
    before = contents(here)
    search()
    assert contents(here) == before
    assert not is_stand_in(here) and is_stand_in(here.with_name("a-cluster"))


def test_a_damaged_remote_yaml_is_named(tmp_path):
    whole = FIRST_RELEASES_MARKER.format("/runs/a").encode()
    for content in [bytes(len(whole)), *(whole[:length] for length in range(len(whole)))]:
        (tmp_path / "remote.yaml").write_bytes(content)
        for command in (remote.status, remote.cancel):
            with pytest.raises(UserError, match=f"{tmp_path}/remote.yaml: is missing or damaged"):
                assert is_stand_in(tmp_path)
                command(tmp_path)

"""A search works whatever the temporary folder is called, and with no home to write to."""

import os
import re
import stat
import subprocess
import tempfile
from pathlib import Path

import psutil
import pytest
import requests

from kneetune.errors import UserError
from kneetune.home import redirect_downloads
from kneetune.search.execution.cluster.auth import check_token, own_token_variables
from kneetune.search.execution.cluster.temporary import LONGEST_BYTES, short_temporary_folder
from tests.support import ONE_TRIAL, TINY, command, python, summary_of

MOVED_FROM_HOME = ("XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE", "TORCH_HOME", "RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH")


@pytest.fixture
def home(monkeypatch, tmp_path):
    for name in (*MOVED_FROM_HOME, "RAY_TMPDIR"):
        monkeypatch.setenv(name, "")  # so that the fixture also undoes what the code under test sets
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("KNEETUNE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "home"


@pytest.fixture
def no_home(home):
    """Not even root can write under a file."""
    home.touch()


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_a_search_needs_neither_a_home_nor_a_short_temporary_folder(no_home, phantoms, tmp_path, monkeypatch):
    temporary = tmp_path / ("Knie für Ärzte " + "膝" * 20)
    temporary.mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    arguments = command(f"data={phantoms}", f"out={tmp_path / 'run'}", *TINY, *ONE_TRIAL)
    with psutil.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as search:
        line = next((line for line in search.stdout if "Dashboard" in line), "")
        found = re.search(r"Dashboard: (http://127\.0\.0\.1:\d+) \(its token is in (.*)\)", line)
        assert found, line + search.stderr.read()
        search.suspend()  # so that it cannot end meanwhile
        try:
            token = Path(found[2])
            nodes = f"{found[1]}/api/v0/nodes"
            assert requests.get(nodes).status_code == 401
            assert requests.get(nodes, headers={"Authorization": f"Bearer {token.read_text()}"}).json()["result"]
            (rays_folder,) = temporary.glob("*/ray")
            assert (mode(rays_folder.parent), mode(token)) == (0o700, 0o600)
        finally:
            search.resume()
        errors = search.communicate(timeout=300)[1]
    assert (search.returncode, errors) == (0, "")
    assert summary_of(tmp_path / "run")["search"]["trials"] == {"finished": 1}
    assert not list(temporary.glob("kneetune-*"))


def test_downloads_go_to_the_cache_only_without_a_home(home, tmp_path):
    redirect_downloads()
    assert "HF_HOME" not in os.environ and "TORCH_HOME" not in os.environ
    home.touch()
    code = """
import kneetune.trainables, torch
from huggingface_hub import constants
print(constants.HF_HUB_CACHE, constants.HF_XET_CACHE, torch.hub.get_dir(), sep="\\n")
"""
    assert [Path(line).is_relative_to(tmp_path / "cache") for line in python(code).splitlines()] == [True] * 3


def test_the_length_of_rays_own_temporary_folder_counts_in_bytes(monkeypatch):
    with tempfile.TemporaryDirectory(dir="/tmp", prefix="") as short:
        monkeypatch.setenv("RAY_TMPDIR", f"{short}/膝膝")
        with short_temporary_folder() as folder:
            assert len(os.fsencode(folder)) <= LONGEST_BYTES
            assert folder.resolve().parent == Path(short, "膝膝").resolve()
        assert not folder.is_symlink() and not list(Path(short, "膝膝").iterdir())


def test_an_empty_token_is_made_anew_and_a_good_one_is_kept(home):
    file = home / ".ray/auth_token"
    file.parent.mkdir(parents=True)
    file.write_text("\n")
    with pytest.raises(UserError, match=str(file)):
        check_token()  # a cluster's token cannot be made up
    assert own_token_variables() == {"RAY_AUTH_TOKEN_PATH": str(file)}
    token = file.read_text()
    assert (len(token), mode(file)) == (64, 0o600)
    own_token_variables()
    assert file.read_text() == token


@pytest.mark.parametrize("content", [b"\0" * 64, b"\xff\xfe"])
def test_a_damaged_token_is_named(home, content, monkeypatch):
    file = home / ".ray/auth_token"
    file.parent.mkdir(parents=True)
    file.write_bytes(content)
    with pytest.raises(UserError, match=str(file)):
        own_token_variables()
    monkeypatch.setenv("RAY_AUTH_TOKEN_PATH", str(file))
    with pytest.raises(UserError, match=f"RAY_AUTH_TOKEN_PATH: {file}"):
        own_token_variables()

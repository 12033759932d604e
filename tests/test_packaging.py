"""The wheel has one import name and holds real files, and a clone runs with nothing installed."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import zipfile
from pathlib import Path

import pytest

from tests.support import ROOT

SOURCES = ("kneetune", "search", "spaces", "trainables")
USERS_MODULES = {
    "search.py": (
        "import trainables, kneetune\n"
        "from kneetune.cli.main import main\n"
        "import kneetune.trainables.settings\n"
        "print(trainables.OWNER, kneetune.__file__)\n"
        "main(['--help'])\n"
    ),
    "trainables.py": "OWNER = 'the user'\n",
    "spaces.py": "raise AssertionError\n",
}


def run(*command, cwd, env=None):
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def build(project, target, out):
    run(sys.executable, "-m", "hatchling", "build", "--target", target, "--directory", out, cwd=project)
    (built,) = out.iterdir()
    return built


def files_of(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist() if ".dist-info/" not in name}


def without_kneetune(*paths):
    """With `python -S`, these variables give the libraries, but not an editable install of kneetune."""
    return os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [*paths, sysconfig.get_path("purelib")]))}


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone")
    for name in SOURCES:
        shutil.copytree(ROOT / name, folder / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    return folder


@pytest.fixture(scope="module")
def wheel(clone, tmp_path_factory):
    return build(clone, "wheel", tmp_path_factory.mktemp("wheel"))


def test_the_wheel_holds_every_source_file_under_one_name(clone, wheel):
    expected = {}
    for name in SOURCES:
        prefix = Path() if name == "kneetune" else Path("kneetune")
        for file in (clone / name).rglob("*"):
            if file.is_file() and "__pycache__" not in file.parts:
                expected[str(prefix / file.relative_to(clone))] = file.read_bytes()
    assert files_of(wheel) == expected
    for name in ("py.typed", "search/run.py", "spaces/joint.yaml", "report/templates/report.html.j2"):
        assert f"kneetune/{name}" in expected


def test_a_wheel_built_through_the_sdist_is_the_same(clone, wheel, tmp_path):
    sdist = build(clone, "sdist", tmp_path / "sdist")
    with tarfile.open(sdist) as archive:
        assert all(member.isfile() for member in archive)
    run("tar", "-xf", sdist, cwd=tmp_path)
    unpacked = tmp_path / sdist.name.removesuffix(".tar.gz")
    assert files_of(build(unpacked, "wheel", tmp_path / "wheel")) == files_of(wheel)


def test_the_installed_wheel_works_beside_a_users_modules_of_the_same_names(wheel, tmp_path):
    site = tmp_path / "site"
    install = ["install", "--no-index", "--no-deps", "--no-compile", "--disable-pip-version-check"]
    run(sys.executable, "-m", "pip", *install, "--target", site, wheel, cwd=tmp_path)
    assert {path.name for path in site.iterdir() if path.suffix != ".dist-info"} == {"bin", "kneetune"}
    for name, code in USERS_MODULES.items():
        (tmp_path / name).write_text(code)
    output = run(sys.executable, "-S", "search.py", cwd=tmp_path, env=without_kneetune(site))
    assert output.startswith(f"the user {site / 'kneetune/__init__.py'}") and "finetune_depth" in output
    assert "finetune_depth" in run(
        sys.executable, "-S", site / "bin/kneetune", cwd=tmp_path, env=without_kneetune(site)
    )


@pytest.mark.parametrize("installed", [False, True])
def test_the_entry_script_runs_its_own_clone(clone, tmp_path, installed):
    if installed:
        (tmp_path / "kneetune").mkdir()
        (tmp_path / "kneetune/__init__.py").write_text("raise AssertionError('the installed copy was imported')")
    output = run(sys.executable, "-S", "search/run.py", "--help", cwd=clone, env=without_kneetune(tmp_path))
    assert output.startswith("usage: kneetune search") and "finetune_depth" in output

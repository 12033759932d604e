"""The order of imports, and who may know of what. docs/architecture.md gives the reasons."""

import ast
import os
import re
from pathlib import Path

import pytest

from kneetune.kinds import FAMILIES, KINDS
from tests.support import ROOT, python

OWN_PACKAGES = sorted({*KINDS, *FAMILIES})
# A module may import those of its own entry, and of the entries before it.
ORDER = [
    ["errors", "strict", "files", "home", "events", "cache", "outputs"],
    ["data"],
    ["kinds"],  # the list of kinds, and their scores
    ["trainables"],
    ["search.config"],
    ["runs"],
    ["search.selection"],
    ["export"],
    ["search.scheduling"],
    ["search.execution"],
    ["search.planning"],
    ["report"],
    [f"kinds.{name}" for name in OWN_PACKAGES],  # each kind's parts for the stages above
    ["search.scoring", "search.sizing", "search.conclude", "search.driver"],
    ["api", "cli", "search.run", "__main__"],
]


def modules():
    """Each source file's syntax tree, by its name under `kneetune`."""
    found = {}
    for folder, _, files in os.walk(ROOT / "kneetune", followlinks=True):
        for file in files:
            if file.endswith(".py"):
                path = Path(folder, file)
                name = ".".join(path.relative_to(ROOT / "kneetune").with_suffix("").parts)
                found[name.removesuffix("__init__").rstrip(".")] = ast.parse(path.read_text())
    return found


MODULES = modules()


def imported_by(tree):
    """The full names that it imports. Those that only a type checker reads are left out."""
    for node in ast.iter_child_nodes(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
            yield from imported_by(node)


def ours(tree):
    """The modules of kneetune that it imports."""
    for name in imported_by(tree):
        if name.startswith("kneetune."):
            name = name.removeprefix("kneetune.")
            yield name if name in MODULES else name.rpartition(".")[0]


def within(name, *packages):
    return any(name == package or name.startswith(f"{package}.") for package in packages)


def level(name):
    if re.fullmatch(r"kinds\.\w+(\.scores)?", name):  # a kind's object and its scores are light, and come early
        name = "kinds"
    return max(number for number, packages in enumerate(ORDER) if within(name, *packages))


def of_a_kind(name):
    return any(within(name, f"kinds.{kind}", f"trainables.tasks.{kind}") for kind in OWN_PACKAGES)


def test_imports_run_one_way():
    kind_objects = [f"kinds.{name}" for name in OWN_PACKAGES]  # each imports its own parts, at their first use
    upward = [
        (name, used)
        for name, tree in MODULES.items()
        if name not in ("", "search", *kind_objects)
        for used in ours(tree)
        if level(used) > level(name)
    ]
    assert not upward


@pytest.mark.parametrize(
    ("library", "allowed"),
    [
        ("ray", ["search.execution"]),
        ("optuna", ["search.scheduling"]),
        ("torch", ["trainables", "search.execution"]),
    ],
)
def test_a_library_is_known_to_few(library, allowed):
    users = {name for name, tree in MODULES.items() if any(within(used, library) for used in imported_by(tree))}
    assert users and all(within(name, *allowed) for name in users), users


def test_only_the_list_of_kinds_and_the_api_name_a_kinds_modules():
    users = {name for name, tree in MODULES.items() if not of_a_kind(name) and any(map(of_a_kind, ours(tree)))}
    assert users == {"kinds", "kinds.scores", "api"}


def test_no_other_code_asks_which_kind_it_has():
    """The readers decide each task's kind, so `data` may name them."""
    words = {*OWN_PACKAGES, *(family.network for family in FAMILIES.values())}
    classes = {"MRNet", "UNet"}
    asking = []
    for name, tree in MODULES.items():
        for node in ast.walk(tree) if not (of_a_kind(name) or within(name, "data")) else []:
            compared = isinstance(node, ast.Compare | ast.MatchValue) and any(
                isinstance(part, ast.Constant) and part.value in words for part in ast.walk(node)
            )
            tested = isinstance(node, ast.Call) and ast.unparse(node.func) == "isinstance"
            if compared or (tested and classes & set(re.findall(r"\w+", ast.unparse(node.args[1])))):
                asking.append((name, ast.unparse(node)))
    assert not asking


def test_a_config_error_needs_no_heavy_import():
    code = "import sys; from kneetune.cli.main import main; main(['search', 'x=1']); print(*sys.modules)"
    assert not {"torch", "ray", "pandas", "numpy"} & set(python(code).split())


def test_select_and_report_need_no_torch_and_no_command_but_search_loads_ray(finished_run, tmp_path):
    code = f"""
import sys
from kneetune.cli.main import main
assert main(["select", "{finished_run}", "out={tmp_path}"]) == main(["report", "{tmp_path}"]) == 0
assert "torch" not in sys.modules
from kneetune.cli import cancel, check, clean, evaluate, predict, status, train
print(*sys.modules)
"""
    assert "ray" not in python(code).split()

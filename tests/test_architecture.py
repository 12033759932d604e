import ast

from tests.support import ROOT, python


def imported_by(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module.partition(".")[0]


def test_trainables_knows_nothing_of_the_search():
    for file in (ROOT / "trainables").rglob("*.py"):
        assert not {"ray", "optuna", "search", "kneetune"} & set(imported_by(file)), file


def test_only_tuning_and_cluster_import_ray():
    users = {file.parent.name for file in (ROOT / "search").rglob("*.py") if "ray" in imported_by(file)}
    assert users == {"tuning", "cluster"}


def test_a_config_error_needs_no_heavy_import():
    code = "import sys; from search.cli import main; main(['search', 'x=1']); print(*sys.modules)"
    assert not {"torch", "ray", "pandas", "numpy"} & set(python(code).split())


def test_no_command_but_search_loads_ray():
    code = "import sys, kneetune; from search.commands import predict, select, train; print(*sys.modules)"
    assert "ray" not in python(code).split()

import ast
import re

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


def test_only_tuning_and_cluster_import_ray_and_only_tuning_optuna():
    def users(library):
        return {file.parent.name for file in (ROOT / "search").rglob("*.py") if library in imported_by(file)}

    assert (users("ray"), users("optuna")) == ({"tuning", "cluster"}, {"tuning"})


def test_a_config_error_needs_no_heavy_import():
    code = "import sys; from kneetune.cli.main import main; main(['search', 'x=1']); print(*sys.modules)"
    assert not {"torch", "ray", "pandas", "numpy"} & set(python(code).split())


def test_no_command_but_search_loads_ray():
    code = "import sys, kneetune; from kneetune.cli import predict, report, select, status, train; print(*sys.modules)"
    assert "ray" not in python(code).split()


def test_imports_within_search_run_one_way():
    order = [
        "config", "outputs", "runs", "selection", "export", "cluster", "tuning", "planning", "report", "scoring",
        "conclude", "job", "commands", "cli", "run", "__main__", "__init__",
    ]  # fmt: skip
    for file in (ROOT / "search").rglob("*.py"):
        own = order.index(file.relative_to(ROOT).parts[1].removesuffix(".py"))
        used = re.findall(r"^ *from search\.(\w+)", file.read_text(), re.MULTILINE)
        assert all(order.index(name) <= own for name in used), file

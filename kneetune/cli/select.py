"""`kneetune select`: choose again from finished runs, without training."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from kneetune.files import digest
from kneetune.outputs import claim, write_yaml
from kneetune.report.results import show_results
from kneetune.runs.folder import RunFolder
from kneetune.search.conclude import conclude
from kneetune.search.config.schema import Select

MARKER = "selection.yaml"


def run(paths: Sequence[str], options: Select) -> int:
    runs = [RunFolder(path) for path in dict.fromkeys(Path(path).expanduser().resolve() for path in paths)]
    name = digest([run.description.identity for run in runs])[:8]
    default = runs[0].path if len(runs) == 1 else f"runs/selection-{name}"
    out = Path(options.out or default).expanduser().resolve()
    in_place = len(runs) == 1 and out == runs[0].path
    if not in_place:
        claim(out, MARKER, ["export", "summary.json", "config.yaml", "report.html"])
        write_yaml(out / MARKER, {"version": 1, "runs": [str(run.path) for run in runs]}, "Selected from:")
    with runs[0].locked() if in_place else nullcontext():
        summary = conclude(runs, out, combinations=True)
    show_results(summary, out)
    return 0

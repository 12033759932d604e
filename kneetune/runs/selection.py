"""A selection's folder: the results of choosing from some runs, and `selection.yaml`, which names those."""

from collections.abc import Sequence
from pathlib import Path

import yaml

from kneetune.errors import DamagedFile, UserError
from kneetune.outputs import first_line, write_yaml
from kneetune.runs import layout
from kneetune.runs.description import VERSION

FILE = "selection.yaml"
MARK = "Selected from:"  # the file's first line


def is_selection(folder: Path) -> bool:
    return first_line(folder / FILE) == f"# {MARK}"


def claim_for_selection(folder: Path) -> None:
    """Check that a folder is a selection's, or holds nothing that one would replace."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"out: {folder} is a file, and a folder is needed")
    if is_selection(folder):
        return
    for name in (FILE, layout.CONFIG, layout.EXPORT, *layout.RESULTS, layout.PATIENTS_REPORT):
        if (folder / name).exists():
            raise UserError(f"out: {folder} already holds {name}, which this command did not write; choose another")


def write_selection(folder: Path, runs: Sequence[Path]) -> None:
    write_yaml(folder / FILE, {"version": VERSION, "runs": [str(run) for run in runs]}, MARK, public=True)


def selected_runs(folder: Path) -> list[Path]:
    try:
        return [Path(run) for run in yaml.safe_load((folder / FILE).read_bytes())["runs"]]
    except (yaml.YAMLError, KeyError, TypeError) as error:
        raise DamagedFile(folder / FILE, "`kneetune select` writes it again") from error

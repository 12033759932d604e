"""Folders that a command must not take as its `out`, since another command will write there."""

from pathlib import Path

from kneetune.cli.stand_in import is_stand_in
from kneetune.errors import UserError
from kneetune.runs import layout
from kneetune.runs.description import is_marked


def refuse_run_folder(out: Path) -> None:
    """Refuse a run's folder, since the run would replace the summary that another command writes."""
    if is_marked(out / layout.CONFIG):
        raise UserError(f"out: {out} is a run's folder, by its {layout.CONFIG}; choose another")


def refuse_stand_in(out: str | None) -> None:
    """Refuse a folder that holds the results of a run on a cluster, which a run here would replace."""
    if out and is_stand_in(Path(out).expanduser()):
        raise UserError(f"out: {out} stands for a run on a cluster; choose another folder for a run here")

"""From run folders to a summary and an export. It needs no Ray, no GPU and no images."""

from collections.abc import Sequence
from pathlib import Path

from search.export.write import write_export
from search.outputs import write_json
from search.runs.folder import RunFolder
from search.selection.choice import choose
from search.selection.pool import Pool
from search.selection.schema import Summary
from search.selection.summary import summarise
from trainables.errors import UserError


def conclude(runs: Sequence[RunFolder], out: Path, combinations: bool) -> Summary:
    pool = Pool(runs)
    if not pool.cells:
        raise UserError(f"{runs[0].path}: no trial has a usable epoch, so nothing can be selected; see trials.csv")
    choices = choose(pool, combinations)
    summary = summarise(pool, choices)
    write_export(out / "export", choices, summary)
    write_json(out / "summary.json", summary.model_dump(mode="json"))
    return summary

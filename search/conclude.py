"""From run folders to a summary, an export and a report. It needs no Ray, no GPU and no images."""

from collections.abc import Sequence
from pathlib import Path

from kneetune.errors import UserError
from kneetune.export.write import write_export
from kneetune.files import write_text
from kneetune.report.page import page_text, pictures_of
from kneetune.runs.folder import RunFolder
from kneetune.search.selection.pool import Pool
from kneetune.search.selection.schema import Summary, write_summary
from kneetune.search.selection.summary import choose, summarise


def conclude(runs: Sequence[RunFolder], out: Path, combinations: bool, demo_data: Path | None = None) -> Summary:
    """Choose each task's model, and write the results into `out`.

    Phantoms are no patients, so with `demo_data` the page may show them unasked.
    """
    pool = Pool(runs)
    if not pool.cells:
        raise UserError(
            f"{runs[0].path}: no trial has a usable epoch, so nothing can be selected. trials.csv has the cause of "
            "any failure, and the search command trains whatever is missing"
        )
    choices = choose(pool, combinations)
    summary = summarise(pool, choices)
    write_export(out / "export", pool, choices, summary)
    write_summary(out / "summary.json", summary)

    pictures = []
    if demo_data and any(found.task_kind.views.shows_demo_exams for found in summary.tasks.values()):
        pictures = pictures_of(pool, summary, out / "export", str(demo_data))
    write_text(out / "report.html", page_text(pool, summary, pictures), public=True)
    return summary

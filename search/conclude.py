"""From run folders to a summary, an export and a report. It needs no Ray, no GPU and no images."""

from collections.abc import Sequence
from pathlib import Path

from kneetune.errors import UserError
from kneetune.export.write import write_export
from kneetune.outputs import write_json
from kneetune.report.page import write_page
from kneetune.runs.folder import RunFolder
from kneetune.search.selection.choice import choose
from kneetune.search.selection.pool import Pool
from kneetune.search.selection.schema import Summary
from kneetune.search.selection.summary import summarise


def conclude(runs: Sequence[RunFolder], out: Path, combinations: bool, demo_data: Path | None = None) -> Summary:
    """Phantoms are no patients, so with `demo_data` a segmenter's page shows its masks unasked."""
    pool = Pool(runs)
    if not pool.cells:
        raise UserError(f"{runs[0].path}: no trial has a usable epoch, so nothing can be selected; see trials.csv")
    choices = choose(pool, combinations)
    summary = summarise(pool, choices)
    write_export(out / "export", choices, summary)
    write_json(out / "summary.json", summary.model_dump(mode="json"))
    images = []
    if demo_data and pool.mask_labels:
        from kneetune.report.images import patient_images  # it imports torch, which `select` does not need

        images = patient_images(pool, summary, out / "export", str(demo_data))
    write_page(out / "report.html", pool, summary, images)
    return summary

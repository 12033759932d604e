"""`kneetune report`: write a run's page, finished or not."""

from pathlib import Path

import yaml

from kneetune.cli import remote, select
from kneetune.errors import UserError
from kneetune.report.console import say
from kneetune.report.page import GENERATOR, write_page
from kneetune.runs.folder import RunFolder
from kneetune.search.config.schema import Report
from kneetune.search.selection.pool import Pool
from kneetune.search.selection.schema import Summary


def run(path: str, options: Report) -> int:
    folder = Path(path).expanduser().absolute()
    if (folder / remote.MARKER).is_file():
        raise UserError(f"{folder}: stands for a run on a cluster; its page arrives when the search ends")
    selection = folder / select.MARKER
    paths = yaml.safe_load(selection.read_bytes())["runs"] if selection.is_file() else [folder]
    pool = Pool([RunFolder(path) for path in paths])
    # A page with patients in it has a name of its own, so that report.html is always safe to pass on.
    out = Path(options.out or folder / ("report-patients.html" if options.data else "report.html")).expanduser()
    if out.is_dir() or (out.exists() and GENERATOR.encode() not in out.read_bytes()[:2000]):
        raise UserError(f"out: {out} exists and is no kneetune report; choose another file")
    summary, images = _current_summary(folder, pool), []
    if options.data:
        from kneetune.report.images import patient_images  # it imports torch, which the page alone does not need

        if summary is None:
            raise UserError(f"data: {folder} has not ended, so it has no model whose results could be shown")
        images = patient_images(pool, summary, folder / "export", options.data)
    write_page(out, pool, summary, images)
    say(f"Report{', with patient images and ids' * bool(images)}: {out.absolute()}")
    return 0


def _current_summary(folder: Path, pool: Pool) -> Summary | None:
    """None if there is none, or training has gone on since."""
    file = folder / "summary.json"
    try:
        summary = Summary.model_validate_json(file.read_bytes()) if file.is_file() else None
    except ValueError as error:
        raise UserError(f"{file}: is damaged; `kneetune select` writes it again") from error
    trained = sum(len(record.epochs) - record.shared_epochs for _, record in pool.records)
    return summary if summary and summary.search.epochs_run == trained else None

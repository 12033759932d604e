"""`kneetune report`: write a run's page, finished or not."""

from pathlib import Path

from kneetune.cli.stand_in import is_stand_in
from kneetune.errors import UserError
from kneetune.files import write_text
from kneetune.report.console import say
from kneetune.report.page import is_page, page_text, pictures_of
from kneetune.runs import layout
from kneetune.runs.folder import RunFolder
from kneetune.runs.selection import is_selection, selected_runs
from kneetune.search.config.commands import Report
from kneetune.search.selection.pool import Pool
from kneetune.search.selection.schema import Summary, read_summary


def run(options: Report, path: str) -> int:
    folder = Path(path).expanduser().absolute()
    if is_stand_in(folder):
        raise UserError(f"{folder}: stands for a run on a cluster; its page arrives when the search ends")
    runs = selected_runs(folder) if is_selection(folder) else [folder]
    pool = Pool([RunFolder(run) for run in runs])

    # A page with patients in it has a name of its own, so that report.html is always safe to pass on.
    own_name = folder / (layout.PATIENTS_REPORT if options.data else "report.html")
    out = Path(options.out).expanduser().absolute() if options.out else own_name
    if out != own_name and out.exists() and not is_page(out):
        raise UserError(f"out: {out} exists and is no kneetune report; choose another file")

    summary, pictures = _current_summary(folder, pool), []
    if options.data:
        if summary is None:
            raise UserError(f"data: {folder} has not ended, so it has no model whose results could be shown")
        pictures = pictures_of(pool, summary, folder / layout.EXPORT, options.data)
        if not pictures:
            say("The model made no mistake to show.")
    write_text(out, page_text(pool, summary, pictures), public=not options.data)
    say(f"Report, with patient images and ids: {out}" if pictures else f"Report: {out}")
    return 0


def _current_summary(folder: Path, pool: Pool) -> Summary | None:
    """Return the summary, unless none has been written yet, or the trials are no longer those that it describes."""
    file = folder / "summary.json"
    if not file.exists():
        if (folder / layout.EXPORT).exists() and not any(record.live for _, record in pool.records):
            return read_summary(file)  # the run has ended, so this names the file as missing
        return None
    summary = read_summary(file)
    same_epochs = summary.search.epochs_run == sum(record.own_epochs for _, record in pool.records)
    present = {(record.key, record.weights_id) for _, record in pool.records}
    members = {(member.trial, member.weights_id) for member in summary.members}
    return summary if same_epochs and members <= present else None

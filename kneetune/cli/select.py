"""`kneetune select`: choose again from finished runs, without training."""

from pathlib import Path

from kneetune.files import digest
from kneetune.report.results import show_results
from kneetune.runs.folder import RunFolder
from kneetune.runs.selection import claim_for_selection, is_selection, write_selection
from kneetune.search.conclude import conclude
from kneetune.search.config.commands import Select


def run(options: Select, *paths: str) -> int:
    folders = sorted({Path(path).expanduser().resolve() for path in paths})
    runs = [RunFolder(folder) for folder in folders]
    name = digest(sorted(digest(run.description.identity) for run in runs))[:8]
    default = folders[0] if len(folders) == 1 else f"runs/selection-{name}"
    out = Path(options.out or default).expanduser().resolve()

    if folders == [out]:
        with runs[0].locked():
            summary = conclude(runs, out, combinations=True)
    else:
        claim_for_selection(out)
        if not is_selection(out):  # the mark comes first, so that an interrupted command can be run again
            write_selection(out, folders)
        summary = conclude(runs, out, combinations=True)
        write_selection(out, folders)
    show_results(summary, out)
    return 0

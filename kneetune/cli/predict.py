"""`kneetune predict`, and the steps that `evaluate` shares with it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from kneetune.cli.draft import LabelWishes, read_or_draft
from kneetune.data.exams import Exams
from kneetune.data.hospital.series_columns import Wishes
from kneetune.data.readers import read_exams
from kneetune.errors import listing
from kneetune.export.model import ExportedModel, open_model
from kneetune.outputs import OutputFolder
from kneetune.report.console import say
from kneetune.runs.migration import upgrade_marks
from kneetune.search.config.commands import Evaluate, Predict
from kneetune.trainables.device import keep_freed_memory


def run(options: Predict, export: str) -> int:
    model = open_export(export)
    out = Path(options.out).expanduser()
    drafts = OutputFolder(out.parent if out.suffix.lower() == ".csv" else out, "predict")
    exams = read_for_model(model, options, partial(read_exams, labels=False), drafts, labels=None)
    destination = model.destination(out, exams)
    outputs = OutputFolder(destination.folder, "predict")
    upgrade_marks(outputs)
    outputs.claim([*destination.names, destination.unfamiliar])

    exams, found = model.examine(exams)
    say(model.write_predictions(exams, outputs, destination))
    list_unfamiliar(model.unfamiliar(exams, found), outputs, destination.unfamiliar)
    return 0


def open_export(export: str) -> ExportedModel:
    keep_freed_memory()
    model = open_model(export)
    if model.demo:
        say("DEMO: this export was trained on generated phantoms. Its predictions mean nothing for patients.")
    return model


def read_for_model(
    model: ExportedModel,
    options: Predict | Evaluate,
    read: Callable[[str], Exams],
    outputs: OutputFolder,
    labels: LabelWishes | None,
) -> Exams:
    """Read the new exams. A DICOM export is drafted with the columns that the model was trained on."""
    contrasts = {plane: known.contrasts[0] for plane, known in model.trained_on.items() if known.contrasts}
    wishes = Wishes(model.planes, options.series, contrasts)
    exams, unreadable = read_or_draft(options.data, read, outputs, wishes, labels)
    if unreadable:
        say(f"These files could not be read:{listing(unreadable)}")
    return exams


def list_unfamiliar(lines: list[str], outputs: OutputFolder, name: str) -> None:
    """Name the exams that are unlike the training exams, on the terminal and in the file `name`."""
    if not lines:
        outputs.remove(name)
        return
    outputs.write(name, "".join(f"{line}\n" for line in lines))
    say(f"These are unlike the training exams, so trust them less (all in {outputs.path / name}):{listing(lines)}")

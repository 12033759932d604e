"""`kneetune predict`, and the steps that `evaluate` shares with it."""

from pathlib import Path

from kneetune.data.readers import read_exams
from kneetune.errors import listing
from kneetune.export.model import ExportedModel, open_model
from kneetune.outputs import OutputFolder
from kneetune.report.console import say
from kneetune.runs.migration import upgrade_marks
from kneetune.search.config.commands import Predict
from kneetune.trainables.device import keep_freed_memory


def run(options: Predict, export: str) -> int:
    model = open_export(export)
    exams = read_exams(options.data, labels=False)
    destination = model.destination(Path(options.out).expanduser(), exams)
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


def list_unfamiliar(lines: list[str], outputs: OutputFolder, name: str) -> None:
    """Name the exams that are unlike the training exams, on the terminal and in the file `name`."""
    if not lines:
        outputs.remove(name)
        return
    outputs.write(name, "".join(f"{line}\n" for line in lines))
    say(f"These are unlike the training exams, so trust them less (all in {outputs.path / name}):{listing(lines)}")

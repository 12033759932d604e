"""`kneetune evaluate`: score an export on labelled exams that it has not seen."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from kneetune.cli.draft import LabelWishes
from kneetune.cli.out import refuse_run_folder
from kneetune.cli.predict import list_unfamiliar, open_export, read_for_model
from kneetune.data.exams import Exams
from kneetune.data.groups import exams_with_marks, find_groups, patients
from kneetune.data.survey import Survey
from kneetune.errors import UserError
from kneetune.export.model import ExportedModel
from kneetune.outputs import OutputFolder, json_text, yaml_text
from kneetune.report.console import counted, say
from kneetune.report.results import show_table
from kneetune.runs.description import VERSION
from kneetune.runs.migration import upgrade_marks
from kneetune.search.config.commands import Evaluate

ABOUT = "evaluation.yaml"
SUMMARY = "summary.json"


def run(options: Evaluate, export: str) -> int:
    model = open_export(export)
    outputs = OutputFolder(Path(options.out).expanduser(), "evaluate")
    unfamiliar_list = f"{Path(model.evaluation_table).stem}.unfamiliar.txt"
    upgrade_marks(outputs)
    refuse_run_folder(outputs.path)
    outputs.claim([SUMMARY, model.evaluation_table, unfamiliar_list, ABOUT])

    read = partial(model.read_labelled, positive_from=options.positive_from)
    labels = LabelWishes(options.labels, {*model.outcomes, *options.positive_from})
    exams, found = model.examine(read_for_model(model, options, read, outputs, labels))
    seen = _seen_exams(model, exams, found)
    left_out = None if seen is None else int(seen.sum())
    if seen is not None and left_out:
        exams, found = _without(seen, exams, found)
        say(f"Left out: {counted(left_out, 'exam')} that trained or tuned this model, or share a patient with one.")

    scores = model.evaluate(exams, find_groups(exams, found), outputs)
    unfamiliar = model.unfamiliar(exams, found)
    tasks = {task: {"threshold": model.outcomes[task].threshold, "test": scores[task].model_dump()} for task in scores}
    summary = {
        "version": VERSION,
        "demo": model.demo or exams.demo,
        "intervals_by": "patient" if any(patients(exams, found)) else "exam",
        "training_data": None if left_out is None else left_out > 0,
        "left_out": left_out,
        "unfamiliar": unfamiliar,
        "tasks": tasks,
    }
    outputs.write(SUMMARY, json_text(summary))
    about = {"version": VERSION, "export": export, "data": str(exams.path)}
    outputs.write(ABOUT, yaml_text(about, "What was evaluated."))

    list_unfamiliar(unfamiliar, outputs, unfamiliar_list)
    for kind in model.family.kinds:
        own = {task: found for task, found in scores.items() if model.family.kind_of(model.target(task)) is kind}
        for table in kind.views.evaluation_tables(own) if own else []:
            show_table(table)
    unlabelled = [task for task in model.outcomes if task not in scores]
    if unlabelled:
        say(f"Not scored, as the data has no labels for them: {', '.join(unlabelled)}")
    if seen is None:
        say("This export does not record its training images, so these scores hold only if it never saw these exams.")
    else:
        say("The model saw none of the scored images. The scores hold only if it saw no other exam of their patients.")
    say(f"All metrics, with 95% intervals: {outputs.path / SUMMARY}")
    return 0


def _seen_exams(model: ExportedModel, exams: Exams, found: Survey) -> np.ndarray | None:
    """Return whether each exam, or another of its patient, trained or tuned the model; or None, if unknown."""
    marks = model.seen_marks()
    if marks is not None:
        return exams_with_marks(found, find_groups(exams, found), marks)
    if model.fingerprint(exams, found) in {member.provenance.data_fingerprint for member in model.members.values()}:
        raise UserError(
            f"{exams.path}: these {len(exams)} exams are the very data that this model was trained on, and its export "
            "does not record which of them were held out. Give other exams, or read the export's own test scores"
        )
    return None


def _without(seen: np.ndarray, exams: Exams, found: Survey) -> tuple[Exams, Survey]:
    if seen.all():
        raise UserError(
            f"{exams.path}: all {len(exams)} of its labelled exams trained or tuned this model, or share a patient "
            "with one that did. Scores on them would be far too high, so give exams that it has not seen"
        )
    rows = np.flatnonzero(~seen)
    unseen = replace(exams, rows=[exams.rows[row] for row in rows])
    return unseen, {plane: [stacks[row] for row in rows] for plane, stacks in found.items()}

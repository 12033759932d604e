"""`kneetune predict` and `kneetune evaluate`."""

import csv
from pathlib import Path

import numpy as np

from search.config.schema import Evaluate, Predict
from search.export.model import Model, Prediction
from search.outputs import as_text, claim, write_csv, write_json, write_yaml
from search.report.console import say
from search.report.results import show_evaluation
from search.selection.summary import VERSION
from search.selection.uncertainty import Bootstrap
from trainables.data.readers import read_exams
from trainables.data.splits import find_groups, patients
from trainables.data.survey import fingerprint, survey
from trainables.device import keep_freed_memory
from trainables.errors import UserError, listing

MARKER = "evaluation.yaml"


def predict(export: str, options: Predict) -> int:
    model = _open(export)
    out = Path(options.out).expanduser()
    out = out if out.suffix.lower() == ".csv" else out / "predictions.csv"
    exams = read_exams(options.data, labels=False)
    if out.exists() and not _holds_predictions(out, model):
        raise UserError(f"out: {out} exists and does not hold this model's predictions; choose another name")
    out.parent.mkdir(parents=True, exist_ok=True)
    _write(model.run(exams), out)
    return 0


def evaluate(export: str, options: Evaluate) -> int:
    model = _open(export)
    exams = read_exams(options.data, positive_from=model.positive_from | options.positive_from)
    tasks = [task for task in model.tasks if task in exams.tasks or task in exams.not_tasks]
    exams.require([*(tasks or model.tasks), *options.positive_from])
    exams, out = exams.labelled(tasks), Path(options.out).expanduser()
    labels = dict(zip(tasks, exams.labels(tasks).T, strict=True))
    for task, column in labels.items():
        if not (0 in column and 1 in column):
            raise UserError(f"{exams.path}: '{task}' needs both positive and negative exams to be scored")
    found = survey(exams, model.planes)
    claim(out, MARKER, ["summary.json", "predictions.csv"])
    write_yaml(out / MARKER, {"version": 1, "export": export, "data": str(exams.path)}, "What was evaluated.")
    prediction, groups = model.run(exams, found), find_groups(exams, found)
    _write(prediction, out / "predictions.csv")
    scores = {}
    for task, column in labels.items():
        known = ~np.isnan(column)
        probabilities = prediction.probabilities[task].to_numpy()[known]
        scores[task] = Bootstrap.of(column[known], groups[known]).scores(probabilities, model.thresholds[task])
    seen = fingerprint(exams, tasks, found) in {n.provenance.data_fingerprint for n in model.networks.values()}
    summary = {
        "version": VERSION,
        "demo": model.demo or exams.demo,
        "intervals_by": "patient" if any(patients(exams, found)) else "exam",
        "training_data": seen,
        "unfamiliar": prediction.unfamiliar,
        "tasks": {task: {"threshold": model.thresholds[task], "test": s.model_dump()} for task, s in scores.items()},
    }
    write_json(out / "summary.json", summary)
    show_evaluation(scores, [task for task in model.tasks if task not in tasks], out / "summary.json")
    if seen:
        say("This is the very data that the model was trained on, so these scores are far too high.")
    return 0


def _open(export: str) -> Model:
    keep_freed_memory()
    model = Model(export)
    if model.demo:
        say("DEMO: this export was trained on generated phantoms. Its predictions mean nothing for patients.")
    return model


def _holds_predictions(path: Path, model: Model) -> bool:
    """A label sheet can have the same header, but its values are all 0 or 1."""
    with path.open(newline="", encoding="utf-8", errors="replace") as file:
        rows = csv.reader(file)
        header = next(rows, None)
        ours = header == ["id", *map(as_text, model.tasks)]
        return header is None or (ours and any(len(cell) > 5 for row in rows for cell in row[1:]))


def _write(prediction: Prediction, path: Path) -> None:
    table = prediction.probabilities
    write_csv(path, ["id", *table.columns], table.itertuples())
    say(f"Wrote the probabilities of {len(table)} exams to {path}")
    notes = path.with_suffix(".unfamiliar.txt")
    notes.unlink(missing_ok=True)
    if prediction.unfamiliar:
        notes.write_text("".join(f"{line}\n" for line in prediction.unfamiliar), encoding="utf-8")
        say(
            f"These are unlike the training exams, so trust them less (all in {notes}):{listing(prediction.unfamiliar)}"
        )

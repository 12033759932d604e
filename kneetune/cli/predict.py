"""`kneetune predict` and `kneetune evaluate`."""

import csv
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from kneetune.cli.masks import score_masks, write_masks
from kneetune.data.exams import Exams
from kneetune.data.masks import Masks
from kneetune.data.readers import read_exams
from kneetune.data.splits import find_groups, patients
from kneetune.data.survey import Survey, fingerprint, survey
from kneetune.errors import UserError, listing
from kneetune.export.model import Model, Prediction, load
from kneetune.export.segmenter import SegmentationModel
from kneetune.kinds.segmentation import MASK_TASK
from kneetune.outputs import as_text, claim, write_csv, write_json, write_yaml
from kneetune.report.console import say
from kneetune.report.results import show_evaluation
from kneetune.search.config.schema import Evaluate, Predict
from kneetune.search.selection.schema import VERSION, AnyScores
from kneetune.search.selection.uncertainty import Bootstrap
from kneetune.trainables.device import keep_freed_memory

MARKER = "evaluation.yaml"


def predict(export: str, options: Predict) -> int:
    model, out = _open(export), Path(options.out).expanduser()
    exams = read_exams(options.data, labels=False)
    if isinstance(model, SegmentationModel):
        unfamiliar = model.unfamiliar(exams, model.examine(exams))
        write_masks(model, exams, out)
        _note(unfamiliar, out / "masks.unfamiliar.txt")
        return 0
    out = out if out.suffix.lower() == ".csv" else out / "predictions.csv"
    if out.exists() and not _holds_predictions(out, model):
        raise UserError(f"out: {out} exists and does not hold this model's predictions; choose another name")
    out.parent.mkdir(parents=True, exist_ok=True)
    _write(model.run(*model.examine(exams)), out)
    return 0


def evaluate(export: str, options: Evaluate) -> int:
    model, out = _open(export), Path(options.out).expanduser()
    scores: dict[str, AnyScores] = {}
    if isinstance(model, SegmentationModel):
        exams = read_exams(options.data)
        if not any(exam.mask for exam in exams.rows):
            raise UserError(f"{exams.path}: has no masks to score against; a manifest takes a 'mask' column")
        exams = replace(exams, rows=[exam for exam in exams.rows if exam.mask])
        found, tasks = model.examine(exams), list[str]()
        _claim(out, export, exams, "exams.csv")
        scores[MASK_TASK] = score_masks(model, exams, find_groups(exams, found), out / "exams.csv")
        _note(model.unfamiliar(exams, found), out / "exams.unfamiliar.txt")
        surveyed = _with_masks(model, exams, found)
    else:
        exams, tasks = _labelled(model, options)
        exams, found = model.examine(exams)
        _claim(out, export, exams, "predictions.csv")
        prediction, groups, surveyed = model.run(exams, found), find_groups(exams, found), found
        _write(prediction, out / "predictions.csv")
        for task, labels in zip(tasks, exams.labels(tasks).T, strict=True):
            known = ~np.isnan(labels)
            probabilities = prediction.probabilities[task].to_numpy()[known]
            scores[task] = Bootstrap.of(labels[known], groups[known]).scores(probabilities, model.thresholds[task])
    seen = fingerprint(exams, tasks, surveyed) in {n.provenance.data_fingerprint for n in model.networks.values()}
    summary: dict[str, Any] = {
        "version": VERSION,
        "demo": model.demo or exams.demo,
        "intervals_by": "patient" if any(patients(exams, found)) else "exam",
        "training_data": seen,
        "unfamiliar": model.unfamiliar(exams, found),
        "tasks": {
            task: {"threshold": model.outcomes[task].threshold, "test": s.model_dump()} for task, s in scores.items()
        },
    }
    write_json(out / "summary.json", summary)
    show_evaluation(scores, [task for task in model.outcomes if task not in scores], out / "summary.json")
    if seen:
        say("This is the very data that the model was trained on, so these scores are far too high.")
    return 0


def _open(export: str) -> Model | SegmentationModel:
    keep_freed_memory()
    model = load(export)
    if model.demo:
        say("DEMO: this export was trained on generated phantoms. Its predictions mean nothing for patients.")
    return model


def _labelled(model: Model, options: Evaluate) -> tuple[Exams, list[str]]:
    exams = read_exams(options.data, positive_from=model.positive_from | options.positive_from)
    tasks = [task for task in model.tasks if task in exams.tasks or task in exams.not_tasks]
    exams.require([*(tasks or model.tasks), *options.positive_from])
    exams = exams.labelled(tasks)
    for task, column in zip(tasks, exams.labels(tasks).T, strict=True):
        if not (0 in column and 1 in column):
            raise UserError(f"{exams.path}: '{task}' needs both positive and negative exams to be scored")
    return exams, tasks


def _with_masks(model: SegmentationModel, exams: Exams, found: Survey) -> Survey:
    """What a segmentation run takes its fingerprint from."""
    procedure = model.first.procedure
    masks = survey(Masks(exams, model.planes, procedure.mask_axes, procedure.mask_values).as_exams(), model.planes)
    return found | {f"{plane} mask": stacks for plane, stacks in masks.items()}


def _claim(out: Path, export: str, exams: Exams, table: str) -> None:
    claim(out, MARKER, ["summary.json", table])
    write_yaml(out / MARKER, {"version": 1, "export": export, "data": str(exams.path)}, "What was evaluated.")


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
    _note(prediction.unfamiliar, path.with_suffix(".unfamiliar.txt"))


def _note(unfamiliar: list[str], notes: Path) -> None:
    notes.unlink(missing_ok=True)
    if unfamiliar:
        notes.write_text("".join(f"{line}\n" for line in unfamiliar), encoding="utf-8")
        say(f"These are unlike the training exams, so trust them less (all in {notes}):{listing(unfamiliar)}")

"""Write the export: no pickle, no absolute path, no exam or patient id."""

import re
import shutil
from pathlib import Path
from typing import Any

from kneetune.export.format import (
    ENSEMBLE,
    REGION,
    EnsembleFile,
    Fusion,
    Input,
    Joiner,
    ModelFile,
    Outcome,
    Preprocessing,
    Provenance,
    WeightsFile,
    json_schema,
)
from kneetune.export.read import Export
from kneetune.files import file_digest, replacing
from kneetune.outputs import write_json, write_yaml
from kneetune.search.selection.choice import Choice, Model
from kneetune.search.selection.pool import Candidate
from kneetune.search.selection.schema import Summary, TaskSummary
from kneetune.search.selection.summary import input_name

DEMO = "\nDEMO: trained on generated phantoms. It is of no use on patients."


def write_export(folder: Path, choices: dict[str, Choice], summary: Summary) -> None:
    with replacing(folder) as draft:
        draft.mkdir()
        winners = list({winner: None for choice in choices.values() for winner in choice.winners})
        for winner in winners:
            content = _model_file(winner, summary, draft)
            unused: dict[str, Any] = {"trial": content.trial.foreign(), "labels": not content.labels}
            values = content.model_dump(mode="json", exclude={key: value for key, value in unused.items() if value})
            _write(draft / f"{winner.record.cell.name}.yaml", values, "One network", summary.demo)
        if winners[0].run.description.procedure.roi.segmenter:
            shutil.copytree(winners[0].run.path / REGION, draft / REGION)
        tasks = {task: _joined(choice, summary.tasks[task]) for task, choice in choices.items()}
        ensemble = EnsembleFile(
            format="kneetune-ensemble", version=1, demo=summary.demo, notes=summary.notes, tasks=tasks
        )
        _write(draft / ENSEMBLE, ensemble.model_dump(mode="json"), "How the networks are joined", summary.demo)
        write_json(draft / "schema.json", json_schema())
        if folder.is_dir():
            _keep_additions(folder, draft)


def copy_segmenter(segmenter: Export, run: Path) -> None:
    """Keep it in the run folder, for the run's export to take with it."""
    with replacing(run / REGION) as draft:
        draft.mkdir()
        shutil.copyfile(segmenter.path, draft / ENSEMBLE)
        for name, network in segmenter.networks.items():
            for file in (name, network.weights.file):
                shutil.copyfile(segmenter.folder / file, draft / file)


def _joined(choice: Choice, scored: TaskSummary) -> Joiner | Fusion:
    model = choice.ensemble
    inputs = [Input(model=f"{member.record.cell.name}.yaml", weight=model.weight(member)) for member in model.members]
    scores = Outcome(**{key: getattr(scored, key) for key in Outcome.model_fields})
    if isinstance(model, Model) and model.joiner:
        return Joiner(
            scale=model.joiner.scale, intercept=float(model.joiner.intercept[0]), inputs=inputs, scores=scores
        )
    return Fusion(inputs=inputs, scores=scores)


def _keep_additions(old: Path, new: Path) -> None:
    """Carry over what the user put beside an earlier export, such as a licence."""
    ours = {file.name for file in new.iterdir()}
    if (old / ENSEMBLE).is_file():  # its networks may be ones that this export no longer has
        for name in re.findall(r"model: '?(.+)\.yaml", (old / ENSEMBLE).read_text(errors="replace")):
            ours |= {f"{name}.yaml", f"{name}.safetensors"}
    shutil.copytree(old, new, True, lambda folder, _: ours if Path(folder) == old else (), dirs_exist_ok=True)


def _model_file(member: Candidate, summary: Summary, folder: Path) -> ModelFile:
    record, run = member.record, member.run.description
    weights = folder / f"{record.cell.name}.safetensors"
    shutil.copyfile(member.run.weights(record), weights)
    winners = {task: summary.tasks[task].planes[input_name(member, task)] for task in record.cell.tasks}
    return ModelFile(
        format="kneetune-model",
        version=1,
        demo=run.demo,
        cell=record.cell,
        trial=record.settings,
        labels=run.data.labels or None,
        procedure=run.procedure,
        weights=WeightsFile(
            file=weights.name,
            sha256=file_digest(weights),
            members=run.procedure.folds * run.procedure.repeats,
        ),
        preprocessing=Preprocessing(),
        trained_on={plane: run.data.geometry[plane] for plane in record.cell.planes},
        provenance=Provenance(
            space=run.space,
            trial=record.key,
            best_epoch=record.best().epoch,
            epochs_run=len(record.epochs),
            threads=record.threads,
            device=record.device,
            data_fingerprint=run.data.fingerprint,
            split_by=run.data.split_by,
            versions=run.versions,
        ),
        scores={task: Outcome(threshold=w.threshold, tuning=w.tuning, test=w.test) for task, w in winners.items()},
    )


def _write(path: Path, content: dict[str, Any], title: str, demo: bool) -> None:
    comment = f"{title}, exported by kneetune; schema.json describes it. For research: not a medical device."
    write_yaml(path, _rounded(content), comment + DEMO * demo)


def _rounded(value: Any, scores: bool = False) -> Any:
    """Scores to six places, for reading. Weights, thresholds and settings keep every digit."""
    if isinstance(value, dict):
        inside = scores or ("intervals" in value and "exams" in value)
        return {key: _rounded(item, inside) for key, item in value.items()}
    if isinstance(value, list):
        return [_rounded(item, scores) for item in value]
    return round(value, 6) if scores and isinstance(value, float) else value

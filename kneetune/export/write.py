"""Write the export. It holds no pickle, no absolute path, and no exam or patient id."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kneetune.export.format import (
    ENSEMBLE,
    REGION,
    SEEN,
    Advice,
    CheckedFile,
    EnsembleFile,
    Input,
    Joining,
    MemberFile,
    Outcome,
    Preprocessing,
    Provenance,
    WeightsFile,
    json_schema,
)
from kneetune.export.read import Export
from kneetune.files import digest, file_digest, replacing
from kneetune.outputs import first_line, write_json, write_yaml
from kneetune.runs.record import Record
from kneetune.runs.seen import seen_marks
from kneetune.search.selection.ensemble import Choice
from kneetune.search.selection.pool import Candidate, Pool
from kneetune.search.selection.schema import Summary, TaskSummary
from kneetune.search.selection.summary import file_names

MARK = "exported by kneetune"  # in the first line of each YAML file
DEMO = "DEMO: trained on generated phantoms. It is of no use on patients."
SCORE_DIGITS = 6


def write_export(folder: Path, pool: Pool, choices: Mapping[str, Choice], summary: Summary) -> None:
    """Replace `folder` by a new export, once all of that is written and its weights are verified."""
    names = file_names(choices)
    with replacing(folder, public=True) as draft:
        draft.mkdir()
        seen = _write_seen(draft, pool)
        ids = []
        for candidate, name in names.items():
            member = _write_member(draft, name, candidate, choices, seen, _advice(pool, summary, candidate.record))
            ids.append(member.id)
        if pool.procedure.roi.segmenter:
            _copy_export(Export(pool.runs[0].path / REGION), draft / REGION)

        ensemble = EnsembleFile(
            format="kneetune-ensemble",
            version=2,
            demo=summary.demo,
            id=digest(ids),
            notes=[*summary.cautions, *summary.notes],
            tasks={task: _joining(choice, summary.tasks[task]) for task, choice in choices.items()},
            complete=True,
        )
        content = ensemble.model_dump(mode="json", exclude_unset=True)
        _write_yaml(draft / ENSEMBLE, content, "How the networks are joined", summary.demo)
        write_json(draft / "schema.json", json_schema(), public=True)
        if folder.is_dir():
            _keep_additions(folder, draft)


def copy_segmenter(segmenter: Export, run: Path) -> None:
    """Keep a segmenter in the run folder, for the run's export to take with it."""
    with replacing(run / REGION, public=True) as draft:
        _copy_export(segmenter, draft)


def _copy_export(export: Export, target: Path) -> None:
    target.mkdir()
    for file in export.files():
        shutil.copyfile(file, target / file.name)
    shutil.copyfile(export.path, target / ENSEMBLE)  # it may be one member's YAML, which is then opened as the whole


def _write_seen(folder: Path, pool: Pool) -> CheckedFile | None:
    """Write the marks of the images that trained or tuned any of the runs, if all of those are known."""
    marks: set[str] = set()
    for run in pool.runs:
        own = seen_marks(run.exams)
        if own is None:
            return None
        marks |= own
    write_json(folder / SEEN, {"marks": sorted(marks)}, public=True)
    return CheckedFile(file=SEEN, sha256=file_digest(folder / SEEN))


def _write_member(
    folder: Path,
    name: str,
    candidate: Candidate,
    choices: Mapping[str, Choice],
    seen: CheckedFile | None,
    advice: Advice,
) -> MemberFile:
    """Write one trial's weights and its YAML."""
    record, run = candidate.record, candidate.run.description
    weights = folder / f"{name}.safetensors"
    shutil.copyfile(candidate.run.verified_weights(record), weights)
    sha256 = file_digest(weights)
    member = MemberFile(
        format="kneetune-model",
        version=2,
        demo=run.demo,
        id=digest(sha256),
        cell=record.cell,
        trial=record.settings,
        recommendation=advice,
        targets={task: target for task, target in run.data.targets.items() if task in record.cell.tasks},
        labels=run.data.labels or None,
        procedure=run.procedure,
        weights=WeightsFile(file=weights.name, sha256=sha256, replicas=run.procedure.folds * run.procedure.repeats),
        seen=seen,
        preprocessing=Preprocessing.of(record.settings),
        trained_on={plane: run.data.geometry[plane] for plane in record.cell.planes},
        provenance=Provenance(
            space=run.space,
            trial=record.key,
            stand_in=record.stand_in,
            best_epoch=record.best().epoch,
            epochs_run=len(record.epochs),
            threads=record.threads,
            device=record.device,
            data_fingerprint=run.data.fingerprint,
            split_by=run.data.split_by,
            versions=run.versions,
        ),
        scores={task: _own_outcome(candidate, choices[task]) for task in record.cell.tasks},
        complete=True,
    )
    content = member.model_dump(mode="json")
    content["trial"] = record.settings.recipe()
    for key in ("targets", "labels"):
        if not content[key]:
            del content[key]
    _write_yaml(folder / f"{name}.yaml", content, "One network", run.demo)
    return member


def _advice(pool: Pool, summary: Summary, record: Record) -> Advice:
    """Return the recommendation for an exported trial's cell."""
    task = record.cell.tasks[0]
    found = summary.tasks[task].planes[pool.plane_name(record.cell, task)].recommendation
    assert found is not None
    recommended = next(other for _, other in pool.records if other.key == found.trial).settings.config()
    own = record.settings.config().recipe()
    changes = {name: value for name, value in recommended.recipe().items() if value != own[name]}
    return Advice(settings=found.settings, verdict=found.verdict, as_good=found.as_good, changes=changes)


def _own_outcome(candidate: Candidate, choice: Choice) -> Outcome:
    """Score one trial as a model of its own, which is what its YAML loads as."""
    alone = choice.ensemble.alone(candidate)
    return Outcome(threshold=alone.threshold, **alone.scores())


def _joining(choice: Choice, found: TaskSummary) -> Joining:
    inputs = [Input(model=f"{name}.yaml", weight=member.weight) for name, member in found.members.items()]
    scores = Outcome(threshold=found.threshold, tuning=found.tuning, corrected=found.corrected, test=found.test)
    return Joining(**choice.ensemble.joining(), inputs=inputs, scores=scores)


def _keep_additions(old: Path, new: Path) -> None:
    """Carry over what the user put beside an earlier export, such as a licence."""
    ours = {SEEN, *(file.name for file in new.iterdir())}
    for file in old.glob("*.yaml"):  # it may have had networks that the new one has not
        if MARK in first_line(file):
            ours |= {file.name, f"{file.stem}.safetensors"}

    def left_behind(folder: str, names: list[str]) -> set[str]:
        return ours if Path(folder) == old else set()

    shutil.copytree(old, new, symlinks=True, ignore=left_behind, dirs_exist_ok=True)


def _write_yaml(path: Path, content: dict[str, Any], title: str, demo: bool) -> None:
    comment = f"{title}, {MARK}; schema.json describes it. For research: not a medical device."
    if demo:
        comment += f"\n{DEMO}"
    write_yaml(path, _rounded(content), comment, public=True)


def _rounded(value: Any, among_scores: bool = False) -> Any:
    """Round scores, for reading. Weights, thresholds and settings keep every digit."""
    if isinstance(value, dict):
        among_scores = among_scores or ("intervals" in value and "exams" in value)
        return {key: _rounded(item, among_scores) for key, item in value.items()}
    if isinstance(value, list):
        return [_rounded(item, among_scores) for item in value]
    return round(value, SCORE_DIGITS) if among_scores and isinstance(value, float) else value

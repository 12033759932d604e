"""A plan, as its run folder describes it."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import pandas as pd

from search.config.parse import flatten
from search.config.space import SETTINGS, Point, Space
from search.planning.plan import Plan
from search.planning.study import Study
from search.runs.description import Data, Description, Procedure, library_versions
from search.runs.folder import LABEL
from trainables.data.splits import patients
from trainables.data.survey import Geometry, content_digest, fingerprint
from trainables.files import digest


def describe(plan: Plan) -> Description:
    config, study = plan.config, plan.study
    given = {key: getattr(config, key) for key in Procedure.model_fields}
    roi = config.roi.model_copy(update={"segmenter": study.segmenter and study.segmenter.digest})
    procedure = Procedure.model_validate(given | {"folds": study.splits.folds, "roi": roi})
    masks = {f"{plane} mask": stacks for plane, stacks in study.masks.survey.items()} if study.masks else {}
    surveyed = study.survey | masks
    data = Data(
        fingerprint=fingerprint(study.exams, study.tasks, surveyed),
        planes={plane: content_digest(stacks) for plane, stacks in surveyed.items()},
        geometry={plane: Geometry.of(study.development(plane)) for plane in study.survey},
        split_by="patient" if any(patients(study.exams, study.survey)) else "exam",
        labels=study.masks.labels if study.masks else {},
        volumes=_volumes(study) if study.masks else [],
    )
    # The budget, the resources and the varied values are left out, so that raising them extends the run.
    identity = {
        "space": config.space,
        "data": data.fingerprint,
        "splits": digest(study.splits.fold.tolist(), study.splits.group.tolist()),
        "cells": [cell.name for cell in study.cells],
        "vary": sorted(config.vary),
        "scheduler": config.scheduler,
        **flatten({"asha": config.asha.model_dump(exclude_defaults=True)}),
        "paper.ensemble_split": config.paper.ensemble_split,
        **flatten(procedure.model_dump(exclude={"split"}, exclude_defaults=True)),
        **flatten({"weights": {model: plan.weight_files.names.get(str(w), w) for model, w in config.weights.items()}}),
    }
    for cell in study.cells:
        fixed = plan.record(cell, Point({}, {})).settings
        # A sampled search always trains its default, so there even the varied settings' defaults count.
        searched = set() if plan.sampled or config.base else plan.space(cell).tree.keys() & SETTINGS
        identity |= flatten({cell.name: fixed.model_dump(exclude_defaults=True, exclude=searched)})
    return Description(
        demo=study.exams.demo,
        space=config.space,
        retrained=plan.retraining,
        varied=Space(config.vary).names,
        compare=config.compare,
        procedure=procedure,
        data=data,
        identity=identity,
        config=_absolute(config.model_dump(mode="json")),
        versions=library_versions(),
    )


def _volumes(study: Study) -> list[list[str]]:
    sources = defaultdict(list)
    for plane in study.survey:
        sources[digest([exam.images[plane].name for exam in study.exams.rows])].append(plane)
    return [planes for planes in sources.values() if len(planes) > 1]


def _absolute(config: dict[str, Any]) -> dict[str, Any]:
    """A run that takes this one as its base may start in another folder."""
    weights = config["weights"]
    paths = [(config, "data"), (config["trial"], "pretrained"), (config["roi"], "segmenter")]
    for section, key in [*paths, *((weights, model) for model in weights)]:
        if isinstance(section[key], str):
            section[key] = str(Path(section[key]).expanduser().absolute())
    return config


def default_folder(description: Description) -> str:
    return f"runs/{'demo-' * description.demo}{description.space}-{digest(description.identity)[:8]}"


def exam_table(study: Study) -> pd.DataFrame:
    exams, splits = study.exams, study.splits
    columns = {
        "patient": [next(iter(names), "") for names in patients(exams, study.survey)],
        "group": splits.group,
        "split": splits.names,
        "fold": splits.fold,
        **{LABEL + task: exams.labels([task])[:, 0] for task in study.tasks},
    }
    return pd.DataFrame(columns, index=pd.Index(exams.ids, name="id"))

"""A plan, as its run folder describes it."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import pandas as pd

from kneetune.data.splits import patients
from kneetune.data.survey import Geometry, content_digest, fingerprint
from kneetune.files import digest
from kneetune.runs.description import Data, Description, Procedure, library_versions
from kneetune.runs.folder import LABEL
from kneetune.search.config.parse import flatten
from kneetune.search.config.space import SETTINGS, Point, Space
from kneetune.search.planning.cohort import Cohort
from kneetune.search.planning.plan import Plan


def describe(plan: Plan) -> Description:
    config, cohort = plan.config, plan.cohort
    given = {key: getattr(config, key) for key in Procedure.model_fields}
    roi = config.roi.model_copy(update={"segmenter": cohort.segmenter and cohort.segmenter.digest})
    procedure = Procedure.model_validate(given | {"folds": cohort.splits.folds, "roi": roi})
    masks = {f"{plane} mask": stacks for plane, stacks in cohort.masks.survey.items()} if cohort.masks else {}
    surveyed = cohort.survey | masks
    data = Data(
        fingerprint=fingerprint(cohort.exams, cohort.tasks, surveyed),
        planes={plane: content_digest(stacks) for plane, stacks in surveyed.items()},
        geometry={plane: Geometry.of(cohort.development(plane)) for plane in cohort.survey},
        split_by="patient" if any(patients(cohort.exams, cohort.survey)) else "exam",
        labels=cohort.masks.labels if cohort.masks else {},
        volumes=_volumes(cohort) if cohort.masks else [],
    )
    # The budget, the resources and the varied values are left out, so that raising them extends the run.
    identity = {
        "space": config.space,
        "data": data.fingerprint,
        "splits": digest(cohort.splits.fold.tolist(), cohort.splits.group.tolist()),
        "cells": [cell.name for cell in cohort.cells],
        "vary": sorted(config.vary),
        "scheduler": config.scheduler,
        **flatten({"asha": config.asha.model_dump(exclude_defaults=True)}),
        "paper.ensemble_split": config.paper.ensemble_split,
        **flatten(procedure.model_dump(exclude={"split"}, exclude_defaults=True)),
        **flatten({"weights": {model: plan.weight_files.names.get(str(w), w) for model, w in config.weights.items()}}),
    }
    for cell in cohort.cells:
        fixed = plan.record(cell, Point({}, {})).settings
        # A sampled search always trains its default, so there even the varied settings' defaults count.
        searched = set() if plan.sampled or config.base else plan.space(cell).tree.keys() & SETTINGS
        identity |= flatten({cell.name: fixed.model_dump(exclude_defaults=True, exclude=searched)})
    return Description(
        demo=cohort.exams.demo,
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


def _volumes(cohort: Cohort) -> list[list[str]]:
    sources = defaultdict(list)
    for plane in cohort.survey:
        sources[digest([exam.images[plane].name for exam in cohort.exams.rows])].append(plane)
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


def exam_table(cohort: Cohort) -> pd.DataFrame:
    exams, splits = cohort.exams, cohort.splits
    columns = {
        "patient": [next(iter(names), "") for names in patients(exams, cohort.survey)],
        "group": splits.group,
        "split": splits.names,
        "fold": splits.fold,
        **{LABEL + task: exams.labels([task])[:, 0] for task in cohort.tasks},
    }
    return pd.DataFrame(columns, index=pd.Index(exams.ids, name="id"))

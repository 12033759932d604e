"""A plan, as its run folder describes it."""

from pathlib import Path
from typing import Any

import pandas as pd

from kneetune.data.groups import patients
from kneetune.data.splits import TEST
from kneetune.data.survey import Geometry, content_digest
from kneetune.files import digest
from kneetune.runs.description import Data, Description, Procedure, library_versions
from kneetune.runs.folder import LABEL, LACKS
from kneetune.runs.seen import note_seen
from kneetune.search.config.load import path_keys
from kneetune.search.config.parse import flatten
from kneetune.search.config.schema import Config
from kneetune.search.config.space import SETTINGS, Point, Space
from kneetune.search.planning.cohort import Cohort
from kneetune.search.planning.plan import Plan

RUNS = "runs"  # the folder that holds a run whose `out` is not given


def describe(plan: Plan) -> Description:
    config, cohort = plan.config, plan.cohort
    roi = config.roi.model_copy(update={"segmenter": cohort.segmenter.id if cohort.segmenter else None})
    given = {key: getattr(config, key) for key in Procedure.model_fields}
    objective = config.objective or cohort.default_objective([task for cell in cohort.cells for task in cell.tasks])
    procedure = Procedure.model_validate(given | {"objective": objective, "folds": cohort.splits.folds, "roi": roi})
    data = Data(
        fingerprint=cohort.fingerprint,
        planes={plane: content_digest(stacks) for plane, stacks in cohort.whole_survey.items()},
        geometry={plane: Geometry.of(cohort.development(plane)) for plane in cohort.survey},
        split_by="patient" if any(patients(cohort.exams, cohort.survey)) else "exam",
        notes=data_notes(cohort),
        **cohort.recorded(),
    )
    varied = Space(config.vary).names
    if plan.has_portfolio:  # its leaders may be trained for longer
        varied.append("epochs")
    return Description(
        demo=cohort.exams.demo,
        space=config.space,
        retrained=plan.retraining,
        varied=list(dict.fromkeys(varied)),
        compare=config.compare,
        members=plan.members,
        procedure=procedure,
        data=data,
        identity=_identity(plan, procedure, data),
        defaults=plan.defaults,
        pinned=plan.pinned,
        config=_with_absolute_paths(config),
        versions=library_versions(),
    )


def default_folder(description: Description) -> str:
    return f"{RUNS}/{folder_prefix(description.space, description.demo)}{digest(description.identity)[:8]}"


def folder_prefix(space: str, demo: bool) -> str:
    return f"demo-{space}-" if demo else f"{space}-"


def exam_table(cohort: Cohort) -> pd.DataFrame:
    exams, splits = cohort.exams, cohort.splits
    columns = {
        "patient": [names[0] if names else "" for names in patients(exams, cohort.survey)],
        "group": splits.group,
        "split": splits.names,
        "fold": splits.fold,
        **{LABEL + task: exams.labels([task])[:, 0] for task in cohort.tasks},
    }
    for plane in cohort.survey:
        if not exams.having(plane).all():
            columns[LACKS + plane] = ~exams.having(plane)
    table = pd.DataFrame(columns, index=pd.Index(exams.ids, name="id"))
    note_seen(table, cohort.seen_marks())
    return table


def data_notes(cohort: Cohort) -> list[str]:
    """Return what a reader of the scores must know about the data and its splits."""
    return [*cohort.notes(), *_split_notes(cohort)]


def _split_notes(cohort: Cohort) -> list[str]:
    """Return what the recipes' history has done to the test split."""
    has_test = TEST in cohort.splits.fold
    if cohort.rule.test == 0:
        return ["split.test=0: no exam was set aside, so there is no test score."]
    if not cohort.rule.cut_test:
        unknown = "The export does not record which images chose its recipes"
        remedy = "Running its search's command again writes one that does."
        if has_test:
            return [f"{unknown}, so the test score holds only if the test split has none of them. {remedy}"]
        return [f"{unknown}, so no test split was cut. {remedy}"]
    if not cohort.splits.kept_from_test:
        return []
    kept = (
        "All exams that helped choose the recipes are kept out of the test split, "
        f"which would otherwise have held {cohort.splits.kept_from_test} of them."
    )
    return [kept] if has_test else [f"{kept} Too few others are left for one, so there is no test score."]


def _identity(plan: Plan, procedure: Procedure, data: Data) -> dict[str, Any]:
    """Return what makes this run the one that it is.

    The budget, the resources and the varied values are left out, so that raising them extends the run.
    """
    config, cohort = plan.config, plan.cohort
    weights = {model: plan.weight_files.names.get(str(given), given) for model, given in config.weights.items()}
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
        **flatten({"weights": weights}),
        **cohort.identity(config.trial.whole_grade),
    }
    for cell in cohort.cells:
        # A sampled search always trains its default config, so there even the varied settings' defaults count.
        searched = set() if plan.sampled or config.base else plan.space(cell).tree.keys() & SETTINGS
        for name, value in plan.record(cell, Point({}, {})).settings.recipe().items():
            if name in config.typed_defaults or (name not in searched and value != plan.defaults[name]):
                identity[f"{cell.name}.{name}"] = value
    return identity


def _with_absolute_paths(config: Config) -> dict[str, Any]:
    """Return the config as it is recorded. A run that takes this one as its base may start in another folder."""
    content = config.model_dump(mode="json")
    for section, key in path_keys(content):
        section[key] = str(Path(section[key]).expanduser().absolute())
    return content

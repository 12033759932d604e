"""A plan, as its run folder describes it."""

import pandas as pd

from search.config.parse import flatten
from search.plan import Plan
from search.runs.description import Data, Description, Procedure, library_versions
from search.runs.folder import LABEL
from search.study import Study
from trainables.data.splits import patients
from trainables.data.survey import Geometry, content_digest, fingerprint
from trainables.files import digest


def describe(plan: Plan) -> Description:
    config, study = plan.config, plan.study
    given = {key: getattr(config, key) for key in Procedure.model_fields}
    procedure = Procedure.model_validate(given | {"folds": study.splits.folds})
    data = Data(
        fingerprint=fingerprint(study.exams, study.tasks, study.survey),
        planes={plane: content_digest(stacks) for plane, stacks in study.survey.items()},
        geometry={plane: Geometry.of(study.development(plane)) for plane in study.survey},
        split_by="patient" if any(patients(study.exams, study.survey)) else "exam",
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
        **flatten(procedure.model_dump(exclude={"split"})),
    }
    for cell, settings in plan.defaults.items():
        searched = config.vary.keys() - config.per_plane.get(cell.plane, {}).keys()
        identity |= flatten({cell.name: settings.model_dump(exclude_defaults=True, exclude=searched)})
    return Description(
        demo=study.exams.demo,
        space=config.space,
        retrained=plan.retraining,
        varied=list(config.vary),
        procedure=procedure,
        data=data,
        identity=identity,
        config=config.model_dump(mode="json"),
        versions=library_versions(),
    )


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

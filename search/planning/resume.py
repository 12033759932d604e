"""Find the run that a command resumes, and plan it as it was started: on its saved splits, and with its own defaults.

So the way that splits are cut, and any setting's default, may improve without harm to a run that exists.
"""

import glob
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from kneetune.errors import DamagedFile, OnlyMasks, UserError
from kneetune.export.read import Export
from kneetune.runs import layout, mirror
from kneetune.runs.description import Description, is_marked
from kneetune.runs.folder import RunFolder
from kneetune.runs.storage import Storage
from kneetune.search.config.load import load_config
from kneetune.search.config.schema import Config
from kneetune.search.planning.cohort import Cohort, load_cohort
from kneetune.search.planning.identity import RUNS, default_folder, describe, folder_prefix
from kneetune.search.planning.plan import Plan, make_plan
from kneetune.trainables.cell import Cell
from kneetune.trainables.settings import Settings


class EarlierRun(NamedTuple):
    path: Path
    description: Description
    exams: pd.DataFrame | None  # None if its table is lost


class Retraining(NamedTuple):
    """An export, and the recipe that each of its cells is to be trained with again."""

    export: Export
    recipes: dict[Cell, Settings]


def plan_run(config: Config, storage: Storage | None = None, retraining: Retraining | None = None) -> Plan:
    """Check the data, and plan the run that this config starts or resumes."""
    try:
        cohort = load_cohort(config, retraining.export if retraining else None)
    except OnlyMasks:
        if config.on_masks is None:
            raise
        config, _ = load_config([*config.arguments, f"space={config.on_masks}"])
        cohort = load_cohort(config)
    recipes = retraining.recipes if retraining else None

    if config.out:
        folder = RunFolder(config.out)
        if is_marked(folder.path / layout.CONFIG) and folder.has_trained():
            # If it proves to be another run, the folder itself will say how it differs.
            earlier = _local_run(folder)
            _refuse_broken_splits(earlier, config, cohort)
            return _plan_as(earlier, config, cohort, recipes)

    for earlier in _other_candidates(config, cohort, storage):
        if earlier.description.data.fingerprint == cohort.fingerprint:
            plan = _plan_as(earlier, config, cohort, recipes)
            if describe(plan).identity == earlier.description.identity:
                return plan
    return make_plan(config, cohort, recipes)


def _other_candidates(config: Config, cohort: Cohort, storage: Storage | None) -> Iterator[EarlierRun]:
    """Yield the runs that this may be: those under a default name, and those whose folder only storage still has."""
    if config.out:
        out = RunFolder(config.out).path
        mirrored = mirror.earlier_runs(storage, out.parent, out.name) if storage else []
        yield from (EarlierRun(*run) for run in mirrored if run[0] == out)
        return

    parent, prefix = Path(RUNS).absolute(), folder_prefix(config.space, cohort.exams.demo)
    runs = []
    for path in sorted(parent.glob(f"{glob.escape(prefix)}*")):
        if is_marked(path / layout.CONFIG):
            with suppress(DamagedFile):  # if it is this command's own folder, starting there will name the file
                runs.append(_local_run(RunFolder(path)))
    if storage:
        runs += [EarlierRun(*run) for run in mirror.earlier_runs(storage, parent, prefix)]
    yield from (run for run in runs if run.path.name == Path(default_folder(run.description)).name)


def _local_run(folder: RunFolder) -> EarlierRun:
    """A lost table of exams is no obstacle where the splits come out as they were, and is then written again."""
    has_table = (folder.path / layout.EXAMS).exists()
    return EarlierRun(folder.path, folder.description, folder.exams if has_table else None)


def _asks_for_its_splits(earlier: EarlierRun, config: Config, cohort: Cohort) -> bool:
    """Tell whether the data, and the keys that decide how it is cut, are those of the earlier run."""
    description = earlier.description
    keys = config.model_dump(mode="json", include={"split", "protocol"})
    same_keys = all(description.config.get(key) == value for key, value in keys.items())
    same_folds = config.folds in (description.config.get("folds"), description.procedure.folds)
    return same_keys and same_folds and description.data.fingerprint == cohort.fingerprint


def _refuse_broken_splits(earlier: EarlierRun, config: Config, cohort: Cohort) -> None:
    if earlier.exams is not None and _asks_for_its_splits(earlier, config, cohort):
        objection = cohort.objection_to(earlier.exams)
        if objection:
            raise UserError(f"out: {earlier.path} cannot go on, as its splits no longer fit the data: {objection}")


def _plan_as(earlier: EarlierRun, config: Config, cohort: Cohort, recipes: dict[Cell, Settings] | None) -> Plan:
    """Plan the config with an earlier run's defaults, and on its splits if they are the ones asked for."""
    saved, pinned = earlier.exams, earlier.description.pinned
    if any(getattr(config, key) != value for key, value in pinned.items()):
        config = config.model_copy(update=pinned)
        cohort = load_cohort(config)
    if saved is not None and _asks_for_its_splits(earlier, config, cohort) and not cohort.objection_to(saved):
        cohort = cohort.with_splits_of(saved)
    defaults = Settings().model_dump() | earlier.description.defaults
    trial = Settings.model_validate(defaults | config.trial.model_dump(exclude_unset=True))
    config = config.model_copy(update={"trial": trial, "out": str(earlier.path)})
    plan = make_plan(config, cohort, recipes, defaults)
    plan.pinned.update(pinned)
    return plan

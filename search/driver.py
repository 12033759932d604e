"""The course of a run, shared by `search` and `train`: plan, trials, outputs of the kept weights, selection."""

import math
import shutil
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import yaml

from kneetune.errors import UserError
from kneetune.events import emit
from kneetune.export.write import copy_segmenter
from kneetune.files import digest
from kneetune.report.console import counted, say
from kneetune.report.plan import show_plan
from kneetune.report.progress import Progress
from kneetune.report.results import show_failures, show_results
from kneetune.runs.cancel import cancellable
from kneetune.runs.curves import Curves
from kneetune.runs.description import Description
from kneetune.runs.folder import CONFIG, RunFolder
from kneetune.runs.mirror import Mirror
from kneetune.runs.tables import write_splits_table
from kneetune.search.conclude import conclude
from kneetune.search.execution.in_process import Workers
from kneetune.search.execution.resources import Share, share_out
from kneetune.search.planning.cost import Clock, Disk, timed_workloads
from kneetune.search.planning.identity import default_folder, describe, exam_table
from kneetune.search.planning.inputs import Inputs
from kneetune.search.planning.plan import Plan, effect_of
from kneetune.search.scheduling.dispatcher import Course, Dispatcher
from kneetune.search.scoring import save_outputs
from kneetune.trainables.probe import pace


def drive(plan: Plan, workers: Workers, started: float | None = None) -> int:
    """A budget counts from `started`, on the monotonic clock. Returns the exit code."""
    config, description = plan.config, describe(plan)
    deadline = (started or time.monotonic()) + (config.budget or math.inf)
    folder = _open(config.out or default_folder(description), description, workers)
    fitted = _fitted_before(folder)
    share, clock = _measure(plan, workers)
    if fitted is None and clock and config.fit_budget and config.budget:
        fitted = clock.fitted_epochs()
    if fitted:
        plan, description = (
            replace(plan, fitted_epochs=fitted),
            description.model_copy(update={"fitted_epochs": fitted}),
        )
        clock = clock and replace(clock, plan=plan)
    disk = Disk.of(plan, share.slots)
    open_cells = _open_cells(folder, disk, config.resources.max_disk)
    show_plan(plan, share, clock, folder.path, disk.peak(open_cells or None))
    if 0 < open_cells < len(plan.cells):
        say(f"The disk holds the paused trials of only {open_cells} of {len(plan.cells)} cells, so cells take turns.")
    if config.dry_run:
        say("This was a dry run: nothing was trained.")
        return 0
    emit("folder", path=str(folder.path))
    inputs, demo_data = Inputs(plan, workers.storage), plan.cohort.exams.path if description.demo else None
    inputs.prepare()
    workers.check(inputs.entries)
    with folder.locked(), cancellable(folder.path):
        _begin(folder, description, plan)
        course = replace(_course(plan, inputs, folder, clock), deadline=deadline, open_cells=open_cells)
        dispatcher = Dispatcher(folder, course)
        _train(dispatcher, workers, share, disk)
        failed = show_failures(list(dispatcher.records.values()))
        save_outputs(folder, inputs, workers, share)
        summary = conclude([folder], folder.path, combinations=False, demo_data=demo_data)
        if folder.mirror:
            folder.mirror.push(folder.path)
    emit("concluded")
    show_results(summary, folder.path, demo_data)
    if left := sum(record.live for cell in dispatcher.cells.values() for record in cell):
        say(f"The budget ended with {counted(left, 'trial')} unfinished. The same command goes on.")
    return int(failed or bool(summary.search.cells_without_winner))


def _open(path: str, description: Description, workers: Workers) -> RunFolder:
    folder = RunFolder(path)
    folder.admit(description)
    folder.refuse_if_busy()
    if workers.storage:
        if Path(workers.storage.address).is_relative_to(folder.path):
            raise UserError(
                f"storage: {workers.storage.address} will hold a copy of the run folder, so it cannot lie in it"
            )
        workers.storage.delete(workers.storage.check())
        name = f"{folder.path.name}-{digest(description.identity, str(folder.path))[:8]}"
        folder.mirror = Mirror(folder.path, workers.storage, name)
    return folder


def _fitted_before(folder: RunFolder) -> dict[str, int] | None:
    """The epochs that an earlier start settled on. A larger budget then adds trials of the same length."""
    if folder.has_trained():
        return folder.description.fitted_epochs
    mirrored = folder.mirror and folder.mirror.read(CONFIG)
    return yaml.safe_load(mirrored).get("fitted_epochs") if mirrored else None


def _measure(plan: Plan, workers: Workers) -> tuple[Share, Clock | None]:
    """Time each network on a worker, where anything depends on that."""
    config, machines = plan.config, workers.machines()
    sharing = partial(share_out, machines, config.resources, workers.at_once(plan.count), plan.trial_memory)
    share = sharing()
    packing = share.gpus and config.resources.gpus is None and workers.at_once(plan.count) > 1
    if not (packing or config.dry_run or (config.budget and (config.fit_budget or plan.sampled))):
        return share, None
    say("Timing a few steps of each network.")
    works = timed_workloads(plan)
    paces = list(workers.map(pace, [(work, share.gpus > 0) for work in works], replace(share, slots=1)))
    share = sharing(max(found.gpu_share for found in paces) or 1)
    return share, Clock(plan, {work.network: found for work, found in zip(works, paces, strict=True)}, share.slots)


def _open_cells(folder: RunFolder, disk: Disk, max_disk: int | None) -> int:
    held = sum(file.stat().st_size for file in folder.path.glob("trials/*/epoch-*/*"))
    existing = next(path for path in (folder.path, *folder.path.parents) if path.exists())
    return disk.open_cells(min(shutil.disk_usage(existing).free + held, max_disk or 2**62))


def _begin(folder: RunFolder, description: Description, plan: Plan) -> None:
    folder.begin(description, exam_table(plan.cohort))
    write_splits_table(folder)
    if plan.cohort.segmenter:
        copy_segmenter(plan.cohort.segmenter, folder.path)
    if folder.mirror:
        if count := folder.mirror.pull():
            say(f"Brought back {count} trials from {folder.mirror.storage.address}.")
        folder.mirror.push(folder.path)


def _course(plan: Plan, inputs: Inputs, folder: RunFolder, clock: Clock | None) -> Course:
    course = Course(
        trials=[record for part in plan.cells.values() for record in part.trials],
        ladders={cell: part.ladder for cell, part in plan.cells.items()},
        spec_of=inputs.spec,
        views=[Curves(folder).update],
    )
    if not plan.sampled:
        return course
    from kneetune.search.scheduling.journal import Journal  # a grid does not wait for Optuna's import
    from kneetune.search.scheduling.sampler import Sampler

    fits = {"fits": clock.fits} if clock and plan.config.budget else {}
    samplers = {
        cell: Sampler(
            part.space, (plan.config.seed, cell.name), plan.sampled, partial(plan.record, cell), effect_of, **fits
        )
        for cell, part in plan.cells.items()
    }
    proposers = {cell: sampler.propose for cell, sampler in samplers.items()}
    return replace(course, proposers=proposers, views=[*course.views, Journal(folder.path, samplers).update])


def _train(dispatcher: Dispatcher, workers: Workers, share: Share, disk: Disk) -> None:
    try:
        if done := sum(len(record.epochs) for record in dispatcher.records.values()):
            say(f"Resuming: {done} epochs are already recorded.")
        if dispatcher.course.open_cells == 0 and any(record.live for record in dispatcher.records.values()):
            raise UserError(
                f"out: {dispatcher.folder.path} needs about {disk.peak(1) / 1e9:.2g} GB for checkpoints, which is more "
                "than its disk has free, or than resources.max_disk allows"
            )
        if not dispatcher.finished:
            workers.start()
            with Progress(dispatcher, share.slots) as progress:
                workers.train(dispatcher, share, progress.refresh)
    except BaseException:
        with suppress(OSError):  # the first error is the one to tell
            dispatcher.close()
        raise
    dispatcher.close()

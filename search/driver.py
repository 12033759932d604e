"""The course of a run, shared by `search` and `train`: plan, trials, outputs of the kept weights, selection."""

import math
import shutil
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from kneetune.errors import UserError
from kneetune.events import emit
from kneetune.export.read import Export
from kneetune.export.write import copy_segmenter
from kneetune.report.console import counted, say
from kneetune.report.plan import show_plan
from kneetune.report.progress import Progress
from kneetune.report.results import show_failures, show_results
from kneetune.runs import layout
from kneetune.runs.cancel import cancellable
from kneetune.runs.curves import Curves
from kneetune.runs.description import Description
from kneetune.runs.folder import RunFolder
from kneetune.runs.mirror import Mirror
from kneetune.runs.mirroring import gather_weights, prepare_trials, push_outputs
from kneetune.runs.storage import Storage
from kneetune.runs.tables import write_splits_table
from kneetune.search.conclude import conclude
from kneetune.search.execution.in_process import Workers
from kneetune.search.execution.resources import Share, share_out
from kneetune.search.planning.cost import Clock, Disk, timed_workloads
from kneetune.search.planning.identity import default_folder, describe, exam_table
from kneetune.search.planning.inputs import Inputs
from kneetune.search.planning.plan import Plan, effect_of
from kneetune.search.scheduling.course import Course
from kneetune.search.scheduling.dispatcher import Dispatcher
from kneetune.search.scheduling.reruns import Reruns
from kneetune.search.scoring import save_outputs
from kneetune.trainables.probe import pace


def drive(plan: Plan, workers: Workers, started: float | None = None) -> int:
    """Carry out a plan, and return the exit code. A budget counts from `started`, on the monotonic clock."""
    config = plan.config
    deadline = (started or time.monotonic()) + (config.budget or math.inf)
    description = describe(plan)
    folder = _open(config.out or default_folder(description), description, workers.storage)

    share, clock = _measure(plan, workers)
    fitted_epochs = _fit_epochs(plan, folder, clock)
    if fitted_epochs:
        plan = replace(plan, fitted_epochs=fitted_epochs)
        description = description.model_copy(update={"fitted_epochs": fitted_epochs})
        clock = replace(clock, plan=plan) if clock else None
    disk = Disk.of(plan, share.slots)
    open_cells = disk.open_cells(min(_room_for_checkpoints(folder), config.resources.max_disk or math.inf))
    show_plan(plan, share, clock, folder.path, disk.peak(open_cells or None))
    if 0 < open_cells < len(plan.cells):
        say(f"The disk holds the paused trials of only {open_cells} of {len(plan.cells)} cells, so cells take turns.")
    if config.dry_run:
        say("This was a dry run: nothing was trained.")
        return 0
    emit("folder", path=str(folder.path))

    inputs = Inputs(plan, workers.storage)
    inputs.prepare()
    workers.check(inputs.entries)
    demo_data = plan.cohort.exams.path if description.demo else None
    with folder.locked(), cancellable(folder.path):
        _begin(folder, description, plan)
        course = replace(_course(plan, inputs, folder, clock), deadline=deadline, open_cells=open_cells)
        dispatcher = Dispatcher(folder, course)
        _train(dispatcher, workers, share, disk)
        gather_weights(folder)
        failed = show_failures(list(dispatcher.records.values()))
        save_outputs(folder, inputs, workers, share)
        summary = conclude([folder], folder.path, combinations=False, demo_data=demo_data)
        if folder.mirror:
            export = Export(folder.path / layout.EXPORT)
            push_outputs(folder, folder.mirror, [*export.files(), export.folder / "schema.json"])
    emit("concluded")

    show_results(summary, folder.path, demo_data, config.arguments)
    unfinished = sum(record.live for records in dispatcher.cells.values() for record in records)
    if unfinished:
        say(f"The budget ended with {counted(unfinished, 'trial')} unfinished. The same command goes on.")
    return 1 if failed or summary.search.cells_without_winner else 0


def _open(path: str, description: Description, storage: Storage | None) -> RunFolder:
    """Check that the run may use its folder and its storage. Nothing is left in either."""
    folder = RunFolder(path)
    folder.admit(description)
    folder.refuse_if_busy()
    if storage:
        if Path(storage.address).is_relative_to(folder.path):
            raise UserError(f"storage: {storage.address} will hold a copy of the run folder, so it cannot lie in it")
        storage.delete(storage.check())
        folder.mirror = Mirror.of(folder.path, description, storage)
    return folder


def _measure(plan: Plan, workers: Workers) -> tuple[Share, Clock | None]:
    """Share out the resources. Where that or anything else depends on it, first time each network on a worker."""
    config = plan.config
    at_once = workers.at_once(plan.count)
    size = plan.largest_trial
    share_for = partial(share_out, workers.machines(), config.resources, at_once, size.memory, waiting=size.checkpoint)
    share = share_for()
    packs_gpus = share.gpus > 0 and config.resources.gpus is None and at_once > 1
    fits_a_budget = config.budget and (config.fit_budget or plan.sampled)
    if not (packs_gpus or fits_a_budget or config.dry_run):
        return share, None
    say("Timing a few steps of each network.")
    workloads = timed_workloads(plan)
    jobs = [(workload, share.gpus > 0) for workload in workloads]
    paces = list(workers.map(pace, jobs, replace(share, slots=1)))
    share = share_for(gpu_need=max(found.gpu_share for found in paces) or 1)
    by_network = {workload.timed_settings: found for workload, found in zip(workloads, paces, strict=True)}
    return share, Clock(plan, by_network, share.slots, share.sharers)


def _fit_epochs(plan: Plan, folder: RunFolder, clock: Clock | None) -> dict[str, int]:
    """Return each cell's epochs, if they are fitted to the budget.

    The first start settles them, so that a larger budget adds trials of the same length.
    """
    if folder.has_trained():
        return folder.description.fitted_epochs
    mirrored = folder.mirror.description() if folder.mirror else None
    if mirrored:
        return mirrored.fitted_epochs
    if clock and plan.config.fit_budget and plan.config.budget:
        return clock.fitted_epochs()
    return {}


def _room_for_checkpoints(folder: RunFolder) -> float:
    """Return the bytes that the run's checkpoints may take where they are written: those free, and those they hold."""
    if folder.mirror and not folder.mirror.storage.shared_folder:
        return math.inf
    root = Path(folder.mirror.address) if folder.mirror else folder.path
    held = sum(file.stat().st_size for file in root.glob(f"{layout.CHECKPOINTS}/*"))
    existing = next(path for path in (root, *root.parents) if path.exists())
    return shutil.disk_usage(existing).free + held


def _begin(folder: RunFolder, description: Description, plan: Plan) -> None:
    """Write what the run is, and gather what earlier starts have trained."""
    folder.begin(description, exam_table(plan.cohort))
    write_splits_table(folder)
    if plan.cohort.segmenter:
        copy_segmenter(plan.cohort.segmenter, folder.path)
    brought_back = prepare_trials(folder)
    if brought_back and folder.mirror:
        say(f"Brought back {counted(brought_back, 'trial')} from {folder.mirror.storage.address}.")


def _course(plan: Plan, inputs: Inputs, folder: RunFolder, clock: Clock | None) -> Course:
    course = Course(
        trials=[record for part in plan.cells.values() for record in part.trials],
        ladders={cell: part.ladder for cell, part in plan.cells.items()},
        spec_of=inputs.spec,
        views=[Curves(folder).update],
        reruns=Reruns(plan.reruns, must_fit=plan.config.reruns is None).propose if plan.reruns else None,
    )
    if not plan.sampled:
        return course
    # These are imported late, so that a grid does not wait for Optuna.
    from kneetune.search.scheduling.journal import Journal
    from kneetune.search.scheduling.sampler import Sampler

    samplers = {
        cell: Sampler(
            space=part.space,
            seed=(plan.config.seed, cell.name),
            limit=plan.sampled,
            record_of=partial(plan.record, cell),
            effect_of=effect_of,
            fits=clock.fits if clock and plan.config.budget else None,
        )
        for cell, part in plan.cells.items()
    }
    proposers = {cell: sampler.propose for cell, sampler in samplers.items()}
    return replace(course, proposers=proposers, views=[*course.views, Journal(folder.path, samplers).update])


def _train(dispatcher: Dispatcher, workers: Workers, share: Share, disk: Disk) -> None:
    """Train what is left, and leave the records written however that ends."""
    records = dispatcher.records.values()
    try:
        recorded = sum(len(record.epochs) for record in records)
        if recorded:
            say(f"Resuming: {recorded} epochs are already recorded.")
        if dispatcher.course.open_cells == 0 and any(record.live for record in records):
            raise _too_little_disk(dispatcher.folder, disk)
        if not dispatcher.finished:
            workers.start()
            with Progress(dispatcher, share.slots) as progress:
                workers.train(dispatcher, share, progress.refresh)
    except BaseException:
        with suppress(OSError, UserError):  # the first error is the one to tell
            dispatcher.close()
        raise
    dispatcher.close()


def _too_little_disk(folder: RunFolder, disk: Disk) -> UserError:
    place = f"storage: {folder.mirror.storage.address}" if folder.mirror else f"out: {folder.path}"
    return UserError(
        f"{place} needs about {disk.peak(1) / 1e9:.2g} GB for checkpoints, which is more than its disk has free, "
        "or than resources.max_disk allows"
    )

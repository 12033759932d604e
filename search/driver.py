"""The course of a run, shared by `search` and `train`: plan, trials, outputs of the kept weights, selection."""

import math
import shutil
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from kneetune.errors import UserError
from kneetune.events import emit
from kneetune.export.read import Export
from kneetune.export.write import copy_segmenter
from kneetune.report.console import counted, duration, say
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
from kneetune.search.config.parse import assignments
from kneetune.search.execution.in_process import Workers
from kneetune.search.execution.resources import Share
from kneetune.search.planning.course import plan_course
from kneetune.search.planning.disk import Disk
from kneetune.search.planning.identity import default_folder, describe, exam_table
from kneetune.search.planning.inputs import Inputs
from kneetune.search.planning.plan import Plan
from kneetune.search.scheduling.dispatcher import Dispatcher
from kneetune.search.scoring import save_outputs
from kneetune.search.sizing import CLOSING_SECONDS, size_up

OUTGROWN = 2  # times the budget that a run's trials were cut down to
GRACE = 0.04  # of the budget: a plan aims at its end, and an epoch may end this much later rather than be left out


def drive(plan: Plan, workers: Workers, started: float | None = None) -> int:
    """Carry out a plan, and return the exit code. A budget counts from `started`, on the monotonic clock."""
    config = plan.config
    started = started or time.monotonic()
    budget = config.budget or math.inf
    description = describe(plan)
    folder = _open(config.out or default_folder(description), description, workers.storage)

    earlier = _earlier_start(folder)
    if earlier and config.fit_budget:
        _refuse_if_outgrown(folder, earlier, budget)
    sized = size_up(plan, workers, started + budget, earlier.fitted if earlier else None)
    if sized.plan.cohort is not plan.cohort:  # it has fewer folds, and so is another run
        description = describe(replace(sized.plan, config=config, fitted={}))
        folder = _open(config.out or default_folder(description), description, workers.storage)
    plan, share, clock = sized.plan, sized.share, sized.clock
    cramped_by = budget if sized.is_cramped else None
    if earlier:
        cramped_by = earlier.cramped_by
    description = description.model_copy(update={"fitted": plan.fitted, "cramped_by": cramped_by})
    disk = Disk.of(plan, share.slots)
    open_cells = disk.open_cells(min(_room_for_checkpoints(folder), config.resources.max_disk or math.inf))
    device = workers.device(config.trial.precision, share)
    show_plan(plan, share, device, clock, folder.path, disk.peak(open_cells or None))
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
        course = plan_course(plan, inputs, clock, folder.path)
        views, deadline = [Curves(folder).update, *course.views], started + (1 + GRACE) * budget - CLOSING_SECONDS
        dispatcher = Dispatcher(folder, replace(course, views=views, deadline=deadline, open_cells=open_cells))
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
    if plan.refits and not any(record.refit for record in dispatcher.records.values()):
        say("No refit was trained, so the model has not learnt from the tuning exams. The same command may add one.")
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


def _earlier_start(folder: RunFolder) -> Description | None:
    """Return the run as it was last started, if it has trained. What was fitted to its first budget stays."""
    if folder.has_trained():
        return folder.description
    return folder.mirror.description() if folder.mirror else None


def _refuse_if_outgrown(folder: RunFolder, earlier: Description, budget: float) -> None:
    """Do not spend a night on trials that were cut down to a first try of some minutes."""
    if earlier.cramped_by and budget > OUTGROWN * earlier.cramped_by:
        raise UserError(
            f"out: the trials in {folder.path} were cut down to a budget of {duration(earlier.cramped_by)} "
            f"({assignments(next(iter(earlier.fitted.values())))}). Give another out= to use the time that there is "
            "now, or fit_budget=false to go on with those."
        )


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

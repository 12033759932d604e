"""What passes between a run folder and its mirror before and after training. In between, the `Ledger` does it.

With storage, a checkpoint is written to the mirror alone. So the run folder notes where its mirror is, and a start
with other storage, or with none, fetches the checkpoints from there.
"""

import shutil
from collections.abc import Iterable, Sequence
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath

from kneetune.errors import DamagedFile, UserError
from kneetune.files import replacing
from kneetune.runs import layout
from kneetune.runs.checkpoints import Checkpoint, checkpoint_folder, is_intact, needed_files, unneeded
from kneetune.runs.folder import RunFolder
from kneetune.runs.mirror import Mirror
from kneetune.runs.record import Record
from kneetune.trainables.results import WEIGHTS

OUTPUTS = (*layout.VIEWS, *layout.HELD_OUT, *layout.RESULTS, layout.EXPORT, layout.SEGMENTER)


def prepare_trials(folder: RunFolder) -> int:
    """Put every checkpoint where this start's workers look for it, and sweep up after crashes.

    Return how many trials came back from the mirror.
    """
    mirror = folder.mirror
    stored = mirror.sizes() if mirror else {}
    mirrored = _mirrored_records(folder, mirror, stored) if mirror else {}
    brought_back = _bring_back_trials(folder, mirror, mirrored) if mirror else 0
    records = folder.records()
    for record in records:
        if record.epochs:
            folder.tuning_outputs(record)  # damage shows now, and not after more training
        for name in sorted(needed_files(record)):
            if name not in stored and not (folder.path / name).is_file():
                _fetch_from_earlier_mirror(folder, record, name)
    if mirror:
        mirror.push(folder.path, [layout.EXAMS, layout.CONFIG])
        for record in records:
            _push_trial(folder, mirror, record, mirrored.get(record.key), stored)
    folder.note_mirror()
    sweep(folder, records)
    return brought_back


def gather_weights(folder: RunFolder) -> None:
    """Bring all kept weights into the run folder, so that selection needs the folder alone."""
    records = folder.records()
    sweep(folder, records)
    if folder.mirror is None:
        return
    for record in records:
        if record.checkpoint and not is_intact(folder.weights(record), record.checksums.get(WEIGHTS)):
            _fetch(folder, folder.for_worker(record), f"{checkpoint_folder(record)}/{WEIGHTS}")


def push_outputs(folder: RunFolder, mirror: Mirror, exported: Iterable[Path]) -> None:
    """Copy the run's views and results to its mirror, in place of any earlier ones.

    `exported` are the files of the export. What the user has put beside them, or anywhere else, stays here.
    """
    files = [folder.path / name for name in OUTPUTS]
    files += folder.path.glob(f"{layout.CURVES}/*/{layout.CURVES_FILE}")
    files += folder.path.glob(f"{layout.SEGMENTER}/*")
    files += exported
    names = [file.relative_to(folder.path).as_posix() for file in files if file.is_file()]
    mirror.push(folder.path, names)
    earlier = [name for name in mirror.sizes() if name.partition("/")[0] in OUTPUTS]
    mirror.delete(sorted(set(earlier) - set(names)))


def sweep(folder: RunFolder, records: Sequence[Record]) -> None:
    """Delete, here and in the mirror, the checkpoints that no record names. No worker may be writing one."""
    folder.sweep(records)
    if folder.mirror:
        present = [name for name in folder.mirror.sizes() if fnmatch(name, f"{layout.CHECKPOINTS}/*")]
        needed = {name for record in records for name in needed_files(record)}
        folder.mirror.delete(unneeded(present, needed))


def _mirrored_records(folder: RunFolder, mirror: Mirror, stored: dict[str, int]) -> dict[str, Record]:
    """Read the mirror's records, by key. A damaged one is left out, if the folder has one to replace it."""
    records = {}
    for name in stored:
        if fnmatch(name, f"{layout.TRIALS}/*/{layout.RECORD}"):
            key = PurePosixPath(name).parent.name
            try:
                records[key] = mirror.record(key)
            except DamagedFile:
                if not (folder.path / name).is_file():
                    raise
    return records


def _bring_back_trials(folder: RunFolder, mirror: Mirror, mirrored: dict[str, Record]) -> int:
    """Take over the trials that have got further in the mirror. Their checkpoints stay there. Return how many."""
    own = {record.key: record for record in folder.records()}
    count = 0
    for key, record in mirrored.items():
        if key in own and len(own[key].epochs) >= len(record.epochs):
            continue
        if key not in own:  # a trial's folder gets a record first, and this one claims no outputs yet
            blank = Record(key=key, cell=record.cell, settings=record.settings, objective=record.objective)
            folder.write_record(blank)
        if record.epochs:
            folder.write_tuning_outputs(record, mirror.tuning_outputs(key))
            count += 1
        folder.write_record(record)
    return count


def _push_trial(
    folder: RunFolder, mirror: Mirror, record: Record, mirrored: Record | None, stored: dict[str, int]
) -> None:
    """Give the mirror what it lacks of a trial. `mirrored` is its record there, and `stored` the sizes of its files."""

    def is_lacking(name: str) -> bool:
        file = folder.path / name
        return file.is_file() and file.stat().st_size != stored.get(name)

    for name in filter(is_lacking, sorted(needed_files(record))):
        file = PurePosixPath(name).name
        if is_intact(folder.path / name, record.checksums.get(file)):
            mirror.push(folder.path, [name])
            stored[name] = (folder.path / name).stat().st_size  # another trial may share it
        elif name not in stored:
            raise DamagedFile(folder.path / name, folder.how_to_retrain(record))
    own_files = layout.trial_files(record.key, with_outputs=bool(record.epochs))
    # As text, a score that is not a number equals itself.
    is_same = mirrored is not None and mirrored.model_dump_json() == record.model_dump_json()
    if not is_same or any(map(is_lacking, own_files)):
        mirror.push(folder.path, own_files)


def _fetch_from_earlier_mirror(folder: RunFolder, record: Record, name: str) -> None:
    """Fetch a checkpoint's file from the storage that the last start used."""
    earlier = folder.noted_mirror()
    if earlier is None:
        raise DamagedFile(folder.path / name, folder.how_to_retrain(record))
    remedy = f"make that storage reachable again, or {folder.how_to_retrain(record)}"
    checkpoint = Checkpoint(earlier.stored(checkpoint_folder(record)), earlier.storage, record.checksums, remedy)
    try:
        _fetch(folder, checkpoint, name)
    except (OSError, ValueError) as error:
        raise UserError(
            f"storage: this run's checkpoints are in {earlier.address}, and cannot be fetched from there "
            f"({' '.join(str(error).split())[:300]})"
        ) from error


def _fetch(folder: RunFolder, checkpoint: Checkpoint, name: str) -> None:
    """Copy one verified file of a checkpoint to its name in the run folder."""
    target = folder.path / name
    with checkpoint.opened([target.name]) as source:
        target.parent.mkdir(mode=0o700, exist_ok=True)
        with replacing(target) as draft:
            shutil.copyfile(source / target.name, draft)

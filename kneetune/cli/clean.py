"""`kneetune clean`: show and free the cache, or a run's spare checkpoints."""

from pathlib import Path

from kneetune import cache
from kneetune.cli.stand_in import is_stand_in
from kneetune.errors import UserError
from kneetune.report.console import console, counted, say, size, table
from kneetune.runs.folder import RunFolder
from kneetune.runs.record import Record, winners
from kneetune.search.config.commands import Clean
from kneetune.search.selection.pool import Pool
from kneetune.search.selection.schema import read_summary

DRY_RUN = "This was a dry run: nothing was deleted."


def run(options: Clean, path: str | None = None) -> int:
    if path is None:
        _clean_cache(options.dry_run)
    else:
        _clean_run(RunFolder(path), options.dry_run)
    return 0


def _clean_cache(dry_run: bool) -> None:
    contents = cache.contents()
    say(f"The cache in {cache.cache_root()} holds {size(sum(held for _, held in contents.values()))}.")
    if contents:
        rows = [[kind, entries, size(held)] for kind, (entries, held) in contents.items()]
        console.print(table(["kind", "entries", "size"], rows))
    if dry_run:
        say(DRY_RUN)
    else:
        say(f"Freed {size(cache.clear())}. A later command prepares again what it needs.")


def _clean_run(folder: RunFolder, dry_run: bool) -> None:
    if is_stand_in(folder.path):
        raise UserError(f"{folder.path}: stands for a run on a cluster; clean that run on the head")
    varied = folder.description.varied  # this also shows it to be a run, before a lock is put in it
    with folder.locked():
        spare = _spare(folder)
        # Trials that shared their first stage may share its checkpoint too, so each folder counts once.
        in_use = {folder.checkpoint(record) for record in folder.records() if record not in spare}
        checkpoints = {folder.checkpoint(record) for record in spare} - in_use
        held = sum(map(_bytes_in, checkpoints))
        say(f"{folder.path} has the spare weights of {counted(len(spare), 'trial')}, which take {size(held)}.")
        for record in spare:
            say(f"  {record.name(varied)}")
        if dry_run:
            say(DRY_RUN)
            return
        for record in spare:
            record.checkpoint, record.checksums = None, {}
            folder.save(record)
    say(f"Freed {size(held)}. Their scores stay.")


def _spare(folder: RunFolder) -> list[Record]:
    """Return the ended trials whose weights are neither exported, nor a cell's best, nor its default config's."""
    Pool([folder]).require_outputs()  # once the weights are gone, nothing could work these out
    ended = [record for record in folder.records() if record.checkpoint and record.status in ("finished", "stopped")]
    needed = {record.key for record in winners(ended).values()}
    summary = read_summary(folder.path / "summary.json")
    needed |= {member.trial for member in summary.members}
    needed |= {record.key for record in ended if record.default}
    for record in ended:
        if record.key in needed:
            folder.verified_weights(record)  # the runners-up are no longer spare if what stays is damaged
    return [record for record in ended if record.key not in needed]


def _bytes_in(checkpoint: Path | None) -> int:
    return sum(file.stat().st_size for file in checkpoint.glob("*")) if checkpoint else 0

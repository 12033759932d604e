"""Trials that differ only in what they unfreeze later have the same first stage. One of them trains it for all."""

from collections import defaultdict
from collections.abc import Sequence

from kneetune.runs.checkpoints import shared_name
from kneetune.runs.ledger import Ledger
from kneetune.runs.record import Record
from kneetune.trainables.settings import Settings


def share_first_stages(records: Sequence[Record], ledger: Ledger) -> set[str]:
    """Hand each trained first stage to the trials that lack it. Return the keys of those that must still wait."""
    waiting: set[str] = set()
    for stage, trials in _by_first_stage(records).items():
        donor = max(trials, key=lambda record: (len(record.epochs), record.status == "running"))
        behind = [record for record in trials if record is not donor and len(record.epochs) < stage.frozen_epochs]
        if len(donor.epochs) < stage.frozen_epochs or donor.status == "running":
            waiting.update(record.key for record in behind)
        else:
            for record in behind:
                _take_over(record, donor, ledger)
    return waiting


def _by_first_stage(records: Sequence[Record]) -> dict[Settings, list[Record]]:
    """Group the unfinished trials that have a first stage and have not gone beyond it."""
    groups = defaultdict(list)
    for record in records:
        stage_epochs = record.settings.frozen_epochs
        if record.live and not record.refit and stage_epochs and len(record.epochs) <= stage_epochs:
            groups[record.settings.first_stage()].append(record)
    return groups


def _take_over(record: Record, donor: Record, ledger: Ledger) -> None:
    """Give a trial the donor's epochs. Its record names the donor's checkpoint, which is not copied."""
    ledger.open_trial(record)
    record.status = "paused"
    record.epochs = list(donor.epochs)
    record.shared_epochs = len(donor.epochs)
    record.checkpoint = shared_name(donor)
    record.checksums = donor.checksums
    record.weights_id = donor.weights_id
    record.threads = donor.threads
    record.device = donor.device
    ledger.share_epochs(record, donor)

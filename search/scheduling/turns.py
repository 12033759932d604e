"""Near the end of a grid the last trials take turns, so that none finishes alone beside idle workers."""

from collections.abc import Mapping, Sequence

from kneetune.runs.record import Record
from kneetune.trainables.results import EpochResult

SWITCH_SECONDS = 5  # a pause and a new start must save more than this


def overdue_trial(
    current: Record, running: Sequence[Record], waiting: Sequence[Record], unsaved: Mapping[str, list[EpochResult]]
) -> Record | None:
    """Return the waiting trial for which `current`, which has just reported an epoch, should make way, if any."""
    if not waiting:
        return None
    epoch_seconds = unsaved[current.key][-1].figures.seconds  # also stands in for trials that have no epoch yet

    def seconds_left(trial: Record) -> float:
        epochs = trial.epochs + [result.figures for result in unsaved.get(trial.key, [])]
        pace = epochs[-1].seconds if epochs else epoch_seconds
        return (trial.settings.epochs - len(epochs)) * pace

    longest = max(waiting, key=seconds_left)
    even_end = sum(map(seconds_left, [*running, *waiting])) / len(running)  # were the work shared out evenly
    cannot_wait = seconds_left(longest) > even_end - epoch_seconds / 2
    is_worth_a_switch = seconds_left(longest) > seconds_left(current) + max(epoch_seconds, SWITCH_SECONDS)
    return longest if cannot_wait and is_worth_a_switch else None

"""Which of a cell's networks are averaged into its part of the model: its leading trials, and their refits.

A *refit* trains a leader's recipe again on the tuning exams too. No exam is left to score it on, so the trial that it
repeats is its *stand-in*: that one's tuning outputs, after as many epochs, describe it wherever a choice is made.
"""

from collections.abc import Iterable, Sequence

from kneetune.kinds import direction
from kneetune.runs.record import Record
from kneetune.trainables.results import Epoch

# No score would show a refit that failed to learn. So its training loss may exceed its stand-in's by no more than
# this share of the stand-in's first.
LOSS_MARGIN = 0.15


def standing_epoch(refit: Record, stand_in: Record) -> Epoch:
    """Return the epoch of the stand-in that describes a refit."""
    return stand_in.epochs[min(refit.scored_epochs, stand_in.scored_epochs) - 1]


def usable_refits(winner: Record, pairs: Iterable[tuple[Record, Record]]) -> list[Record]:
    """Return the refits that can join or replace a cell's winner, best first. Each is given with its stand-in."""
    usable = []
    for refit, stand_in in pairs:
        standing = standing_epoch(refit, stand_in)
        has_learnt = refit.best().train_loss <= standing.train_loss + LOSS_MARGIN * stand_in.epochs[0].train_loss
        if refit.cell == winner.cell and has_learnt and winner.matches(standing.score):
            usable.append((-direction(winner.objective) * standing.score, refit.refit, refit.key, refit))
    return [entry[-1] for entry in sorted(usable, key=lambda entry: entry[:-1])]


def with_stand_ins(records: Sequence[Record]) -> list[tuple[Record, Record]]:
    """Return each of a run's refits that has weights, with its stand-in."""
    scored = {record.key: record for record in records if record.eligible}
    refits = [record for record in records if record.trained and record.weights_id]
    return [(refit, scored[refit.stand_in]) for refit in refits if refit.stand_in in scored]

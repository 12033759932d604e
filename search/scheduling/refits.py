"""A cell's leaders are trained again on every exam outside the test split. `selection.members` says how they count."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kneetune.runs.record import Record, ranked
from kneetune.trainables.spec import trial_key

SHORTEST = 0.6  # of its epochs: where time is short, a refit may be cut down to this share


@dataclass(frozen=True)
class Refits:
    wanted: int  # of the trials that match the cell's best
    seconds_of: Callable[[Record], float] | None = None  # estimates a whole trial, where there is a budget

    def propose(self, records: Sequence[Record], room: float, held_back: int = 0) -> list[Record]:
        """Return a cell's next refit, or none. The leaders take turns, so that the model's members differ."""
        leaders = _leaders(records)
        counts = Counter(record.stand_in for record in records)
        if sum(counts[leader.key] for leader in leaders) >= self.wanted - held_back:
            return []
        for leader in sorted(leaders, key=lambda leader: counts[leader.key]):
            full = _refit(leader, _useful_epochs(leader), records)
            affordable = room / self.seconds_of(full) if self.seconds_of else math.inf  # as a share of the full one
            epochs = int(min(1, affordable) * full.settings.epochs)
            if epochs >= SHORTEST * full.settings.epochs:
                return [_refit(leader, epochs, records)]
        return []


def _leaders(records: Sequence[Record]) -> list[Record]:
    """Return the trials that match the best one, and have finished or may yet. Until one has a score, the default."""
    scored = ranked(record for record in records if record.eligible and (record.live or record.status == "finished"))
    if not scored:
        return [record for record in records if record.default and record.live]
    matching = [record for record in scored if scored[0].matches(record.best().score)]
    return [record for record in matching if not record.is_rerun] or matching


def _useful_epochs(leader: Record) -> int:
    """Return the leader's epochs, less those at its end in which it had clearly become worse."""
    if leader.status != "finished":
        return leader.settings.epochs
    return max(epoch.epoch for epoch in leader.epochs if leader.matches(epoch.score))


def _refit(leader: Record, epochs: int, records: Sequence[Record]) -> Record:
    settings = leader.settings.model_copy(update={"epochs": epochs})
    taken = {record.refit for record in records}
    number = next(number for number in itertools.count(1) if number not in taken)
    return Record(
        key=trial_key(leader.cell, settings, number),
        cell=leader.cell,
        settings=settings,
        objective=leader.objective,
        choices={path: value for path, value in leader.choices.items() if path != "rerun"} | {"refit": number},
        refit=number,
        stand_in=leader.key,
    )

"""Once a cell's search is over, its leaders and its default are trained again under other seeds."""

from collections.abc import Sequence
from dataclasses import dataclass

from kneetune.runs.record import Record, ranked
from kneetune.trainables.spec import trial_key

LEADERS = 2  # configs a cell, besides its default


@dataclass(frozen=True)
class Reruns:
    rounds: int  # each trains every one of those configs once more
    must_fit: bool  # whether a rerun starts only if it can finish within the budget

    def propose(self, records: Sequence[Record], room: float) -> list[Record]:
        """Return a cell's next rerun, or none. The first trainings alone choose the leaders, so a restart agrees."""
        firsts = ranked(record for record in records if record.eligible and not record.is_rerun)
        if len(firsts) < 2:
            return []
        leaders = sorted((record for record in firsts if not record.default), key=lambda r: r.status != "finished")
        chosen = [*(record for record in firsts if record.default), *leaders[:LEADERS]]
        known = {record.settings for record in records if not record.refit}
        for number in range(1, self.rounds + 1):
            for first in chosen:
                rerun = _rerun(first, number)
                if rerun.settings not in known and not (self.must_fit and _seconds(first) > room):
                    return [rerun]
        return []


def _rerun(first: Record, number: int) -> Record:
    settings = first.settings.model_copy(update={"rerun": first.settings.rerun + number})
    return Record(
        key=trial_key(first.cell, settings),
        cell=first.cell,
        settings=settings,
        objective=first.objective,
        choices=first.choices | {"rerun": settings.rerun},
    )


def _seconds(record: Record) -> float:
    """Estimate how long a full training of a trial's recipe takes."""
    return sum(epoch.seconds for epoch in record.epochs) / len(record.epochs) * record.settings.epochs

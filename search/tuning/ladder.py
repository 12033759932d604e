"""One cell's ASHA ladder: successive halving with promotion, as a pure function of the records.

Of a cell's n trials, the best ceil(n / factor) go on from the first rung, ceil(n / factor²) from the second,
and so on. A trial is promoted or stopped as soon as no outstanding result could change that, and is paused
until then. So no rung waits for its last trial, and the outcome does not depend on the order of arrival.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from search.runs.record import Record

Verdict = Literal["go", "wait", "stop"]


@dataclass(frozen=True)
class Ladder:
    rungs: tuple[int, ...]  # epochs, counted from 1
    factor: int

    @classmethod
    def build(cls, first: int, factor: int, epochs: int) -> "Ladder":
        rungs = []
        while first < epochs:
            rungs.append(first)
            first *= factor
        return cls(tuple(rungs), factor)

    def places(self, level: int, trials: int) -> int:
        return -(-trials // self.factor ** (level + 1))

    def holds(self, record: Record, epoch: int) -> bool:
        """Whether a trial must be judged after this epoch. The default config never is."""
        return epoch in self.rungs and not record.default

    def verdicts(self, records: Sequence[Record]) -> dict[str, Verdict]:
        """What each unfinished trial of the cell should do next."""
        verdicts: dict[str, Verdict] = {record.key: "go" for record in records if record.live}
        for level, rung in enumerate(self.rungs):
            places = self.places(level, len(records))
            arrived = [record for record in records if record.scored_epochs >= rung]
            arrived.sort(key=lambda record: (record.merit(rung), record.key), reverse=True)
            outstanding = sum(
                verdicts.get(record.key, "stop") != "stop" and record.scored_epochs < rung <= record.settings.epochs
                for record in records
            )
            for ahead, record in enumerate(arrived):
                if record.live and record.scored_epochs == rung and self.holds(record, rung):
                    sure = ahead + outstanding < places
                    verdicts[record.key] = "stop" if ahead >= places else "go" if sure else "wait"
        return verdicts

    def epochs_left(self, records: Sequence[Record]) -> int:
        """About how many epochs the cell has still to run."""
        live = [record for record in records if record.live]
        left = sum(record.settings.epochs - record.scored_epochs for record in live if record.default)
        others = sorted((r for r in records if not r.default), key=lambda r: (-r.scored_epochs, not r.live))
        starts = (0, *self.rungs)
        for level, start in enumerate(starts):
            entrants = others[: self.places(level - 1, len(records))]
            for record in entrants:
                end = min([*self.rungs[level : level + 1], record.settings.epochs])
                left += max(0, end - max(start, record.scored_epochs)) * record.live
        return left

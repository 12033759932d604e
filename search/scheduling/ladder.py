"""One cell's ASHA ladder: successive halving with promotion, as a pure function of the records.

Of a cell's n trials, the best ceil(n / factor) go on from the first rung, ceil(n / factor²) from the second,
and so on. A trial is promoted or stopped as soon as no outstanding result could change that, and is paused
until then. So no rung waits for its last trial, and the outcome does not depend on the order of arrival.

Where trials are sampled, n is those so far and some are always outstanding. There a trial also goes on once it
is among the best 1/factor of those that have arrived.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from kneetune.runs.record import Record

FIRST_SAMPLED = 6  # trials, the default among them, that are drawn at random and start together
Verdict = Literal["go", "wait", "stop"]


@dataclass(frozen=True)
class Ladder:
    rungs: tuple[int, ...]  # epochs, counted from 1
    factor: int
    within: str | None = None  # a varied name: only trials that agree on it are compared
    growing: bool = False

    @classmethod
    def build(cls, first: int, factor: int, epochs: int, within: str | None = None, growing: bool = False) -> "Ladder":
        rungs = []
        while first < epochs:
            rungs.append(first)
            first *= factor
        return cls(tuple(rungs), factor, within, growing)

    def places(self, level: int, trials: int) -> int:
        return -(-trials // self.factor ** (level + 1))

    def holds(self, record: Record, epoch: int) -> bool:
        """Whether a trial must be judged after this epoch. The default config never is."""
        return epoch in self.rungs and not record.default

    def verdicts(self, records: Sequence[Record]) -> dict[str, Verdict]:
        """What each unfinished trial of the cell should do next."""
        return {key: verdict for rivals in self._groups(records) for key, verdict in self._verdicts(rivals).items()}

    def epochs_left(self, records: Sequence[Record]) -> int:
        """About how many epochs the cell has still to run."""
        stages = defaultdict(list)
        for record in records:
            if record.live and (left := record.settings.frozen_epochs - record.scored_epochs) > 0:
                stages[record.settings.first_stage()].append(left)
        shared = sum(sum(lefts) - min(lefts) for lefts in stages.values())
        return sum(map(self._epochs_left, self._groups(records))) - shared

    def _groups(self, records: Sequence[Record]) -> list[Sequence[Record]]:
        if self.within is None:
            return [records]
        groups = defaultdict(list)
        for record in records:
            groups[record.varied([self.within])[self.within]].append(record)
        return list(groups.values())

    def _verdicts(self, records: Sequence[Record]) -> dict[str, Verdict]:
        verdicts: dict[str, Verdict] = {record.key: "go" for record in records if record.live}
        for level, rung in enumerate(self.rungs):
            places = self.places(level, len(records))
            arrived = [record for record in records if record.scored_epochs >= rung]
            arrived.sort(key=lambda record: (record.merit(rung), record.key), reverse=True)
            outstanding = sum(
                verdicts.get(record.key, "stop") != "stop" and record.scored_epochs < rung <= record.settings.epochs
                for record in records
            )
            sure = max(places - outstanding, len(arrived) // self.factor * self.growing)
            for ahead, record in enumerate(arrived):
                if record.live and record.scored_epochs == rung and self.holds(record, rung):
                    verdicts[record.key] = "stop" if ahead >= places else "go" if ahead < sure else "wait"
        return verdicts

    def _epochs_left(self, records: Sequence[Record]) -> int:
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

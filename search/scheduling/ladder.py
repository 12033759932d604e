"""A cell's ladder applies successive halving with promotion (ASHA), as a pure function of the cell's records.

A *rung* is an epoch at which trials are compared. Of a cell's n trials, the best ceil(n / factor) go on from the first
rung, ceil(n / factor²) from the second, and so on. A trial is promoted or stopped as soon as no outstanding result
could change that, and is paused until then. So no rung waits for its last trial, and the outcome does not depend on
the order of arrival.

Along an ordered setting of a grid, the same number go on, but they are chosen to cover its range: see `coverage`.
Along a fine grid, some of them go ahead, and the others follow only if there is hope: see `scouting`.

Where trials are sampled, n is those so far and some are always outstanding. There a trial also goes on once it
is among the best 1/factor of those that have arrived.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from kneetune.runs.record import Record
from kneetune.search.scheduling.coverage import Heat, coarse_to_fine, contenders, has_range, heats
from kneetune.search.scheduling.scouting import GLANCE, SCOUTS, Verdict, can_scout, early_verdicts, leading_scout
from kneetune.search.selection.claims.fit import MOST_TRIALS

FIRST_SAMPLED = 6  # so many trials, the default among them, are drawn at random and start together
FAIR_RUNG = 0.5  # from this share of the epochs on, slow starters need no protection


@dataclass(frozen=True)
class Ladder:
    rungs: tuple[int, ...]  # epochs, counted from 1
    factor: int
    within: str | None = None  # a varied name: only trials that agree on it are compared
    growing: bool = False  # whether more trials keep being sampled
    covering: bool = False  # whether the trials that go on must cover the range of an ordered setting
    scouting: bool = False  # whether scouts go ahead of the other trials

    @classmethod
    def build(cls, first: int, factor: int, epochs: int, within: str | None = None, growing: bool = False) -> "Ladder":
        """Make a ladder with a rung at `first`, and at each multiple by `factor` before the last epoch."""
        rungs = []
        rung = first
        while rung < epochs:
            rungs.append(rung)
            rung *= factor
        return cls(tuple(rungs), factor, within, growing)

    def fair_to(self, trials: Sequence[Record]) -> "Ladder":
        """Return this ladder, made to cover the range of a grid whose first rung could stop slow starters."""
        is_early = bool(self.rungs) and self.rungs[0] < FAIR_RUNG * trials[0].settings.epochs
        return replace(self, covering=is_early and has_range(trials))

    def with_scouts(self, trials: Sequence[Record]) -> "Ladder":
        """Return this ladder, made to send scouts ahead if they suit the grid."""
        is_one_field = self.covering and self.within is None
        return replace(self, scouting=is_one_field and can_scout(trials, self.rungs, self.places(0, len(trials))))

    @property
    def pauses(self) -> tuple[int, ...]:
        """The epochs after which a trial may have to wait or stop."""
        return (GLANCE, *self.rungs) if self.scouting else self.rungs

    def places(self, level: int, trials: int) -> int:
        """Return how many of a cell's trials go on from a rung. The first rung is level 0."""
        return math.ceil(trials / self.factor ** (level + 1))

    def holds(self, record: Record, epoch: int) -> bool:
        """Tell whether a trial must be judged after this epoch. Only new configs are, and never the default."""
        pauses = self.rungs[1:] if record.scouted_at else self.pauses  # a scout has its place at the first rung
        return epoch in pauses and record.explores and not record.default

    def verdicts(self, records: Sequence[Record]) -> dict[str, Verdict]:
        """Return what each unfinished trial of the cell should do next, by its key."""
        verdicts: dict[str, Verdict] = {record.key: "go" for record in records if record.live}
        for rivals in self._groups(records):
            early = early_verdicts(rivals, self.rungs) if self.scouting else None
            if early is not None:
                verdicts |= early
                continue
            for level in range(len(self.rungs)):
                self._judge_at(level, rivals, verdicts)
        return verdicts

    def starting_order(self, trials: Sequence[Record]) -> list[Record]:
        """Order a grid from coarse to fine, so that a search that is cut short has still seen its whole range.

        Where there are heats, one trial a heat starts that way. The others follow by heat, so that some go on early.
        The first few after the default are marked as the scouts, if the ladder has any.
        """
        ordered = coarse_to_fine(trials)
        if not self.covering:
            return ordered
        turn = {record.key: number for number, record in enumerate(ordered)}
        for rivals in self._groups(ordered):
            for neighbours, _ in self._heats(0, rivals):
                first, *others = neighbours
                turn |= {record.key: len(ordered) + turn[first.key] for record in others}
        ordered.sort(key=lambda record: turn[record.key])
        if self.scouting:
            scouts = slice(1, 1 + SCOUTS)
            ordered[scouts] = [record.model_copy(update={"scouted_at": self.rungs}) for record in ordered[scouts]]
        return ordered

    def epochs_left(self, records: Sequence[Record]) -> int:
        """Estimate how many epochs the cell has still to train."""
        unjudged = [record for record in records if record.live and not record.explores]
        left = sum(record.settings.epochs - record.scored_epochs for record in unjudged)
        return left + sum(map(self._epochs_left, self._groups(records))) - _epochs_saved_by_sharing(records)

    def _groups(self, records: Sequence[Record]) -> list[Sequence[Record]]:
        """Split a cell's trials into those that are compared with each other."""
        records = [record for record in records if record.explores]
        if self.within is None:
            return [records]
        groups = defaultdict(list)
        for record in records:
            groups[record.varied([self.within])[self.within]].append(record)
        return list(groups.values())

    def _judge_at(self, level: int, rivals: Sequence[Record], verdicts: dict[str, Verdict]) -> None:
        """Set the verdicts of the trials that stand at one rung. Those at the rungs below must be set already."""
        rung = self.rungs[level]
        if not any(self._stands_at(record, rung) for record in rivals):
            return
        if not self.covering:
            self._rank(rung, rivals, self.places(level, len(rivals)), verdicts)
        elif level > 0 and len(rivals) <= MOST_TRIALS:
            self._judge_by_fit(level, rivals, verdicts)
        else:
            for neighbours, places in self._heats(level, rivals):
                self._rank(rung, neighbours, places, verdicts)

    def _heats(self, level: int, rivals: Sequence[Record]) -> list[Heat]:
        """Cut the heats from all the trials but the default, so that they are the same whoever has arrived."""
        judged = [record for record in rivals if not record.default]
        return heats(judged, self.places(level, len(rivals))) if judged else []

    def _stands_at(self, record: Record, rung: int) -> bool:
        return record.live and record.scored_epochs == rung and self.holds(record, rung)

    def _judge_by_fit(self, level: int, rivals: Sequence[Record], verdicts: dict[str, Verdict]) -> None:
        """Judge a rung by all the scores up to it, which takes every trial that is still to arrive."""
        rung = self.rungs[level]
        standing = [record for record in rivals if self._stands_at(record, rung)]
        if _outstanding(rung, rivals, verdicts):
            verdicts |= dict.fromkeys((record.key for record in standing), "wait")
            return
        scored = [record for record in rivals if self.rungs[0] <= min(record.scored_epochs, record.settings.epochs - 1)]
        arrived = [r for r in scored if rung <= min(r.scored_epochs, r.settings.epochs - 1) and not r.default]
        leader = leading_scout(rivals, self.rungs)
        going = contenders(scored, self.rungs[: level + 1], arrived, self.places(level, len(rivals)), gone=leader)
        verdicts |= dict.fromkeys((record.key for record in standing if record.key not in going), "stop")

    def _rank(self, rung: int, rivals: Sequence[Record], places: int, verdicts: dict[str, Verdict]) -> None:
        """Give the places to the best scores, as soon as no outstanding trial could change that."""
        arrived = [record for record in rivals if record.scored_epochs >= rung]
        arrived.sort(key=lambda record: (bool(record.scouted_at), record.merit(rung), record.key), reverse=True)
        outstanding = _outstanding(rung, rivals, verdicts)
        sure_places = places - outstanding  # these hold even if every outstanding trial turns out better
        if self.growing:
            sure_places = max(sure_places, len(arrived) // self.factor)
        for rank, record in enumerate(arrived):
            if not self._stands_at(record, rung):
                continue
            if rank >= places:
                verdicts[record.key] = "stop"
            elif rank >= sure_places:
                verdicts[record.key] = "wait"

    def _epochs_left(self, rivals: Sequence[Record]) -> int:
        """Count the epochs left, supposing that the trials which have got furthest take the places at each rung."""
        left = 0
        others = []
        for record in rivals:
            if not record.default:
                others.append(record)
            elif record.live:
                left += record.settings.epochs - record.scored_epochs
        others.sort(key=lambda record: (-record.scored_epochs, not record.live))

        starts = (0, *self.rungs)
        ends = (*self.rungs, math.inf)
        for level, (start, end) in enumerate(zip(starts, ends, strict=True)):
            entrants = self.places(level - 1, len(rivals))  # all of them, before the first rung
            for record in others[:entrants]:
                if record.live:
                    last = int(min(end, record.settings.epochs))
                    left += max(0, last - max(start, record.scored_epochs))
        return left


def _outstanding(rung: int, rivals: Sequence[Record], verdicts: dict[str, Verdict]) -> int:
    """Count the trials that may yet arrive at a rung."""
    climbing = [record for record in rivals if record.live and verdicts[record.key] != "stop"]
    return sum(record.scored_epochs < rung <= record.settings.epochs for record in climbing)


def _epochs_saved_by_sharing(records: Sequence[Record]) -> int:
    """Count the epochs that need no training, as only the trial that is furthest into a first stage finishes it."""
    left_by_stage = defaultdict(list)
    for record in records:
        left = record.settings.frozen_epochs - record.scored_epochs
        if record.live and not record.refit and left > 0:
            left_by_stage[record.settings.first_stage()].append(left)
    return sum(sum(lefts) - min(lefts) for lefts in left_by_stage.values())

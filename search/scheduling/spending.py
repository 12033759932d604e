"""How a cell with a portfolio spends a budget: on new configs while that pays, then on larger trials and on refits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kneetune.runs.record import Record, ranked
from kneetune.search.scheduling.course import Proposer
from kneetune.search.scheduling.refits import Refits

PATIENCE = 8  # trials that end without a clear gain, after which the tuning exams are taken to have no more to tell


@dataclass
class Spending:
    explore: Proposer | None  # proposes new configs, until it has no more
    enlargements: Callable[[Record], list[Record]]  # of a trial's recipe
    refits: Refits
    seconds_of: Callable[[Record], float]  # estimates a whole trial
    is_patient: bool = False  # whether to go on exploring without a gain, as the user has asked for so many trials

    def propose(self, records: Sequence[Record], room: float) -> list[Record] | None:
        """Return what the cell should train next. None means that this depends on trials that are under way."""
        proposed = self._explore(records, room) or self._enlarge(records, room) or self._refit(records, room)
        if proposed or not any(record.live for record in records):
            return proposed
        return None

    def _explore(self, records: Sequence[Record], room: float) -> list[Record]:
        if self.explore is None or (not self.is_patient and trials_since_a_gain(records) >= PATIENCE):
            return []
        proposed = self.explore(records, room)
        if not proposed:
            self.explore = None
        return proposed or []

    def _enlarge(self, records: Sequence[Record], room: float) -> list[Record]:
        """Enlarge the best recipe in each way once, and again only where that has clearly paid."""
        finished = ranked(r for r in records if r.eligible and r.status == "finished" and not r.is_rerun)
        if not finished:
            return []
        near = [record for record in finished if finished[0].matches(record.best().score)]
        # Of the trials that are as good as any, one that has been enlarged already stays the one to enlarge.
        origins = {record.enlarged_from for record in records}
        base = next((record for record in near if record.key in origins), near[0])
        known = {record.identity for record in records}
        trainings = 2 if self.refits.wanted else 1  # there must be time to refit it too
        larger = [record for record in self.enlargements(base) if record.identity not in known]
        return [record for record in larger if trainings * self.seconds_of(record) <= room][:1]

    def _refit(self, records: Sequence[Record], room: float) -> list[Record]:
        """Keep the last refit back while a better trial may yet turn up, and would leave time for it."""
        under_way = [record for record in records if record.live and not record.refit]
        has_rivals = sum(not record.refit for record in records) > 1
        can_wait = bool(under_way) and has_rivals and 2 * max(map(self.seconds_of, under_way)) <= room
        return self.refits.propose(records, room, held_back=int(can_wait))


def trials_since_a_gain(records: Sequence[Record]) -> int:
    """Count the ended configs since the last one that beat all before it by more than its score's standard error."""
    ended = [record for record in records if record.explores and not record.live]
    best, count = None, 0
    for record in sorted(ended, key=lambda record: record.number or 0):
        count += 1
        if not record.eligible:
            continue
        if best is None or not record.matches(best.best().score):
            count = 0
        best = ranked([record, best or record])[0]
    return count

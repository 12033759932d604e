"""What there is still time for, if a run is to be trained and scored by its deadline."""

import math
import time
from collections.abc import Collection, Iterable

from kneetune.runs.record import Record
from kneetune.search.scheduling.course import Estimates


class Timetable:
    def __init__(self, deadline: float, estimates: Estimates | None) -> None:
        self.deadline = deadline
        self.estimates = estimates if deadline < math.inf else None
        self._scoring = 0.0  # the seconds that are set aside for the end
        self._epoch_seconds: dict[str, float] = {}  # each trial's latest, in this start
        self._under_way: dict[str, tuple[int, float]] = {}  # each running trial's epochs done, and when the last ended

    @property
    def seconds_left(self) -> float:
        """The time that is left for training."""
        return self.deadline - self._scoring - time.monotonic()

    def set_aside_for(self, kept: Iterable[Record]) -> None:
        """Keep the time that scoring these trials will take."""
        if self.estimates:
            self._scoring = sum(map(self.estimates.scoring_of, kept)) / self.estimates.slots

    def begin_leg(self, record: Record) -> None:
        self._under_way[record.key] = len(record.epochs), time.monotonic()

    def end_epoch(self, record: Record, epoch: int, seconds: float) -> None:
        self._under_way[record.key] = epoch, time.monotonic()
        self._epoch_seconds[record.key] = seconds
        if self.estimates:
            self.estimates.observe(record, seconds)

    def end_leg(self, record: Record) -> None:
        del self._under_way[record.key]

    def has_time_for(self, record: Record) -> bool:
        """Tell whether one more of a trial's epochs would end in time."""
        return self._epoch(record) <= self.seconds_left

    def room(self, records: Collection[Record]) -> float:
        """Return the seconds that a new trial may take, without keeping any of these from its end."""
        left = self.seconds_left
        if self.estimates is None:
            return left
        promised = sum(self._remaining(record) for record in records if record.live)
        return min(left, left * self.estimates.slots - promised)

    def _epoch(self, record: Record) -> float:
        if self.estimates is None:
            return 0
        return self._epoch_seconds.get(record.key) or self.estimates.epoch_of(record)

    def _remaining(self, record: Record) -> float:
        now = time.monotonic()
        done, since = self._under_way.get(record.key, (len(record.epochs), now))
        return max(0, (record.settings.epochs - done) * self._epoch(record) - (now - since))

"""How many legs may run at once on Ray, and each one's share of a GPU."""

import math
import time
from collections.abc import Callable, Iterable

from kneetune.search.execution.resources import Share

RECOUNT_SECONDS = 5


class Slots:
    """A slot is room for one trial with the usual share. `recount` follows a cluster that grows and shrinks."""

    def __init__(self, share: Share, recount: Callable[[], int] | None) -> None:
        self.share = share
        self.recount = recount
        self.raised: dict[str, float] = {}  # the shares of a GPU of the trials that have run out of memory
        self._count = share.slots
        self._counted_at = -math.inf

    def gpus(self, key: str) -> float:
        return self.raised.get(key, self.share.gpus)

    def double(self, key: str) -> bool:
        """Double a trial's share of a GPU, up to a whole one. Return whether there was any more to give."""
        if not 0 < self.gpus(key) < 1:
            return False
        self.raised[key] = min(1.0, 2 * self.gpus(key))
        return True

    def has_room(self, running: Iterable[str]) -> bool:
        """Tell whether one more leg may start beside those of these trials."""
        if self.recount and time.monotonic() > self._counted_at + RECOUNT_SECONDS:
            self._count = self.recount()
            self._counted_at = time.monotonic()
        used = sum(map(self._slots_taken, running))
        return used + 1 <= max(1, self._count) + 1e-6

    def _slots_taken(self, key: str) -> float:
        return self.gpus(key) / self.share.gpus if self.share.gpus else 1

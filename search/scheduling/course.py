"""What a dispatcher is given to run, and the pieces of work that it hands out."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from kneetune.runs.checkpoints import Checkpoint, Destination
from kneetune.runs.record import Record
from kneetune.search.scheduling.ladder import Ladder
from kneetune.trainables.cell import Cell
from kneetune.trainables.spec import TrialSpec

# Given a cell's trials and the seconds that a new one may take, it returns new trials: none once it has no more.
# It returns None to be asked again once a leg has ended.
Proposer = Callable[[Sequence[Record], float], list[Record] | None]
# Given all the records, it brings some file that shows them up to date.
View = Callable[[Sequence[Record]], None]


class Estimates(Protocol):
    """What trials are expected to take, under a budget."""

    @property
    def slots(self) -> int:
        """How many trials run at once."""

    def epoch_of(self, record: Record) -> float:
        """Estimate the seconds of one of a trial's epochs."""

    def scoring_of(self, record: Record) -> float:
        """Estimate the seconds that one worker takes to score a trial's weights, once training is over."""

    def observe(self, record: Record, seconds: float) -> None:
        """Learn from an epoch that has been timed."""


@dataclass(frozen=True)
class Course:
    """All that there is to run."""

    trials: Sequence[Record]  # those that are known from the start
    ladders: dict[Cell, Ladder]
    spec_of: Callable[[Record], TrialSpec]
    proposers: Mapping[Cell, Proposer] = field(default_factory=dict)  # where trials are sampled
    deadline: float = math.inf  # by which the weights must be trained and scored, on the monotonic clock
    open_cells: int | None = None  # the most cells that may be under way at once, to bound the disk
    views: Sequence[View] = ()  # besides the tables
    repetitions: Sequence[Proposer] = ()  # refits and reruns, asked in turn once a cell's other trials have ended
    estimates: Estimates | None = None
    explores: bool = True  # whether the proposers try new configs


@dataclass(frozen=True)
class Leg:
    """A stretch of a trial that one worker trains without a break.

    It runs from the trial's last checkpoint to its next rung, the end of a shared stage, its own end, or the end of
    the budget. A promotion and a restart are therefore the same thing: a new leg.
    """

    spec: TrialSpec
    checkpoint: Checkpoint | None  # to go on from
    destination: Destination  # of its new checkpoints
    name: str  # for people

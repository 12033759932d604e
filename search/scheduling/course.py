"""What a dispatcher is given to run, and the pieces of work that it hands out."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from kneetune.runs.checkpoints import Checkpoint, Destination
from kneetune.runs.record import Record
from kneetune.search.scheduling.ladder import Ladder
from kneetune.trainables.cell import Cell
from kneetune.trainables.spec import TrialSpec

# Given a cell's trials and the seconds left, it returns new trials: none once it has no more.
Proposer = Callable[[Sequence[Record], float], list[Record]]
# Given all the records, it brings some file that shows them up to date.
View = Callable[[Sequence[Record]], None]


@dataclass(frozen=True)
class Course:
    """All that there is to run."""

    trials: Sequence[Record]  # those that are known from the start
    ladders: dict[Cell, Ladder]
    spec_of: Callable[[Record], TrialSpec]
    proposers: Mapping[Cell, Proposer] = field(default_factory=dict)  # where trials are sampled
    deadline: float = math.inf  # on the monotonic clock
    open_cells: int | None = None  # the most cells that may be under way at once, to bound the disk
    views: Sequence[View] = ()  # besides the tables
    reruns: Proposer | None = None  # it is asked once a cell's other trials have ended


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

"""What the run folder knows of one trial."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from kneetune.errors import DamagedFile
from kneetune.kinds import Metric, direction
from kneetune.runs.migration import upgrade_record
from kneetune.search.config.parse import assignments
from kneetune.search.config.space import SETTINGS
from kneetune.trainables.cell import Cell
from kneetune.trainables.results import Epoch
from kneetune.trainables.settings import Settings
from kneetune.trainables.spec import trial_key

Status = Literal["pending", "running", "paused", "finished", "stopped", "diverged", "failed"]


class Record(BaseModel):
    """One trial's settings and progress. `epochs` holds only those that a checkpoint has made safe."""

    model_config = ConfigDict(extra="forbid", ser_json_inf_nan="constants")

    version: Literal[2] = 2
    key: str  # the name of its folder. A resumed run knows a trial by its settings instead
    cell: Cell
    settings: Settings
    objective: Metric
    default: bool = False
    choices: dict[str, Any] = {}  # what the search picked, by its path under `vary`
    number: int | None = None  # its place in its cell's order, where trials are sampled
    scouted_at: tuple[int, ...] = ()  # for a scout, which goes ahead of its grid: the epochs of its cell's rungs
    enlarged_from: str | None = None  # the key of the leader whose recipe it trains for longer, or on more pixels
    refit: int = 0  # counts a recipe's trainings on the tuning exams too; 0 for a trial that holds them out
    stand_in: str | None = None  # for a refit: the key of the trial whose tuning outputs describe it
    status: Status = "pending"
    epochs: list[Epoch] = []
    shared_epochs: int = 0  # of those, how many another trial trained for it
    checkpoint: str | None = None  # the folder that holds its weights, while they are kept
    checksums: dict[str, str] = {}  # the SHA-256 of that folder's files, by name
    weights_id: str | None = None  # names its best weights, and so their saved outputs, even once they are cleaned away
    threads: int | None = None
    device: str | None = None
    error: str | None = None

    @property
    def live(self) -> bool:
        """Whether it may still train."""
        return self.status in ("pending", "running", "paused")

    @property
    def is_rerun(self) -> bool:
        """Whether it trains another trial's config again, under other seeds."""
        return bool(self.choices.get("rerun"))

    @property
    def explores(self) -> bool:
        """Whether it tries a config of the space. Every other trial is made from one of those."""
        return not (self.is_rerun or self.enlarged_from or self.refit)

    @property
    def identity(self) -> str:
        """What it trains. The key that it was recorded under is only the name of its folder."""
        return trial_key(self.cell, self.settings, self.refit)

    @property
    def resting(self) -> Status:
        """The status of an unfinished trial that is not running."""
        return "paused" if self.epochs else "pending"

    @property
    def scored_epochs(self) -> int:
        """How many of its epochs have a score. The epoch in which a trial diverged has none."""
        return len(self.epochs) - 1 if self.status == "diverged" else len(self.epochs)

    @property
    def own_epochs(self) -> int:
        """How many epochs were trained for this trial, and not copied from another."""
        return len(self.epochs) - self.shared_epochs

    @property
    def eligible(self) -> bool:
        """Whether it could be a winner, were its weights kept. A refit has no score to win by."""
        return self.trained and not self.refit

    @property
    def trained(self) -> bool:
        """Whether it has had weights that can predict."""
        return self.scored_epochs > 0 and self.status != "diverged"

    def varied(self, names: Sequence[str]) -> dict[str, Any]:
        """Return its value for each of these settings, or its option for each of these names."""
        picked = self._picked()
        return {name: getattr(self.settings, name) if name in SETTINGS else picked.get(name) for name in names}

    def label(self, names: Sequence[str]) -> dict[str, Any]:
        """Return the least that tells it from its rivals: its choices, or where it has none, its varied settings."""
        return self._picked() or self.varied([name for name in names if name in SETTINGS])

    def name(self, varied: Sequence[str]) -> str:
        """Return its name for people, such as `acl axial augment_p=0.5`."""
        return f"{self.cell.short_task} {self.cell.plane} {assignments(self.label(varied))}".strip()

    def best(self, through: int | None = None) -> Epoch:
        """Return the best epoch so far, or up to a given one. A refit keeps its latest."""
        if self.refit:
            return self.epochs[self.scored_epochs - 1]
        sign = direction(self.objective)
        return max(self.epochs[: through or self.scored_epochs], key=lambda epoch: epoch.merit(sign))

    def merit(self, through: int | None = None) -> tuple[float, float]:
        """Return what trials are sorted by: more is better."""
        return self.best(through).merit(direction(self.objective))

    def matches(self, score: float) -> bool:
        """Tell whether a score is too near this trial's best for the tuning exams to show it worse."""
        best = self.best()
        return direction(self.objective) * (best.score - score) <= best.score_error

    def _picked(self) -> dict[str, Any]:
        return {path.rpartition(".")[2]: value for path, value in self.choices.items()}


def read_record(file: Path) -> Record:
    """Read a trial's `record.json`."""
    return parse_record(file.read_bytes() if file.is_file() else b"", file)


def parse_record(content: bytes, file: object) -> Record:
    """Parse a trial's `record.json`. `file` is where it came from, for an error to name."""
    try:
        return Record.model_validate(upgrade_record(json.loads(content)))
    except (KeyError, TypeError, ValueError) as error:
        raise DamagedFile(file, "delete its folder to train that trial again") from error


def ranked(records: Iterable[Record]) -> list[Record]:
    """Sort trials with the best first."""
    return sorted(records, key=lambda record: (record.merit(), record.key), reverse=True)


def winners(records: Iterable[Record]) -> dict[Cell, Record]:
    """Return each cell's best trial among those whose weights are kept."""
    best: dict[Cell, Record] = {}
    for record in ranked(record for record in records if record.eligible and record.checkpoint):
        best.setdefault(record.cell, record)
    return best

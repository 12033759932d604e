"""What the run folder knows of one trial."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from kneetune.errors import DamagedFile
from kneetune.kinds import Metric, direction
from kneetune.search.config.parse import assignments
from kneetune.search.config.space import SETTINGS
from kneetune.trainables.results import Epoch
from kneetune.trainables.settings import Cell, Settings

Status = Literal["pending", "running", "paused", "finished", "stopped", "diverged", "failed"]


class Record(BaseModel):
    """`epochs` holds only those that a checkpoint has made safe."""

    model_config = ConfigDict(extra="forbid", ser_json_inf_nan="constants")

    key: str
    cell: Cell
    settings: Settings
    objective: Metric
    default: bool = False
    choices: dict[str, Any] = {}  # what the search picked, by its path under `vary`
    number: int | None = None  # its place in its cell's order, where trials are sampled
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
        return self.status in ("pending", "running", "paused")

    @property
    def resting(self) -> Status:
        """The status of an unfinished trial that is not running."""
        return "paused" if self.epochs else "pending"

    @property
    def scored_epochs(self) -> int:
        return len(self.epochs) - (self.status == "diverged")

    @property
    def eligible(self) -> bool:
        """Whether it could be a winner, were its weights kept."""
        return self.scored_epochs > 0 and self.status != "diverged"

    def varied(self, names: Sequence[str]) -> dict[str, Any]:
        """Its value for each of these settings, or its option for each of these names."""
        picked = self.label([])
        return {name: getattr(self.settings, name) if name in SETTINGS else picked.get(name) for name in names}

    def label(self, names: Sequence[str]) -> dict[str, Any]:
        """The least that tells it from its rivals: its choices, or where it records none, its varied `names`."""
        return {path.rpartition(".")[2]: value for path, value in self.choices.items()} or (
            self.varied([name for name in names if name in SETTINGS]) if names else {}
        )

    def name(self, varied: Sequence[str]) -> str:
        return f"{self.cell.task} {self.cell.plane} {assignments(self.label(varied))}".strip()

    def best(self, through: int | None = None) -> Epoch:
        """The best epoch so far, or up to a given one."""
        sign = direction(self.objective)
        return max(self.epochs[: through or self.scored_epochs], key=lambda epoch: epoch.merit(sign))

    def merit(self, through: int | None = None) -> tuple[float, float]:
        return self.best(through).merit(direction(self.objective))


def read_record(file: Path) -> Record:
    """Read a trial's `record.json`."""
    try:
        return Record.model_validate(json.loads(file.read_bytes()))
    except (FileNotFoundError, ValueError) as error:
        raise DamagedFile(file, "delete its folder to train that trial again") from error


def ranked(records: Iterable[Record]) -> list[Record]:
    """Best first."""
    return sorted(records, key=lambda record: (record.merit(), record.key), reverse=True)


def winners(records: Iterable[Record]) -> dict[Cell, Record]:
    """Each cell's best trial among those whose weights are kept."""
    return {record.cell: record for record in reversed(ranked(r for r in records if r.eligible and r.checkpoint))}


def scored_as(records: Sequence[Record]) -> tuple[str, int]:
    """The `trial` and `epoch` under which kept weights' outputs are saved: one trial's, or several fused."""
    if len(records) == 1:
        return records[0].key, records[0].best().epoch
    return "+".join(sorted(f"{record.key}@{record.best().epoch}" for record in records)), 0

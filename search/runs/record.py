"""What the run folder knows of one trial."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from trainables.metrics import direction
from trainables.results import Epoch
from trainables.settings import Cell, Metric, Settings

Status = Literal["pending", "running", "paused", "finished", "stopped", "diverged", "failed"]


class Record(BaseModel):
    """`epochs` holds only those that a checkpoint has made safe."""

    model_config = ConfigDict(extra="forbid", ser_json_inf_nan="constants")

    key: str
    cell: Cell
    settings: Settings
    objective: Metric
    default: bool = False
    status: Status = "pending"
    epochs: list[Epoch] = []
    checkpoint: str | None = None  # the folder that holds its weights, while they are kept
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

    def best(self, through: int | None = None) -> Epoch:
        """The best epoch so far, or up to a given one."""
        sign = direction(self.objective)
        return max(self.epochs[: through or self.scored_epochs], key=lambda epoch: epoch.merit(sign))

    def merit(self, through: int | None = None) -> tuple[float, float]:
        return self.best(through).merit(direction(self.objective))

"""What names a trial, and what a worker is told of it."""

from pydantic import Field

from kneetune.data.targets import Target
from kneetune.files import digest
from kneetune.kinds import Metric
from kneetune.strict import Strict
from kneetune.trainables.cell import Cell
from kneetune.trainables.settings import Settings


def trial_key(cell: Cell, settings: Settings, refit: int = 0) -> str:
    """Return the name that a recipe's trial has in this cell, or that its refit of this number has."""
    recipe = settings.recipe()
    if not settings.rerun:  # a first training is named by its config alone
        del recipe["rerun"]
    if refit:
        recipe["refit"] = refit
    return digest(cell.model_dump(), recipe)[:10]


class TrialSpec(Strict):
    """A spec holds all that a worker needs to train one trial. It names data and weights by their cache entries."""

    key: str  # names the trial's folder. No random draw depends on it
    cell: Cell
    settings: Settings
    seed: int
    repeats: int
    objective: Metric
    views: tuple[str, ...]  # the prepared images of each plane
    targets: str  # the exams' labels and folds
    weights: str | None  # the starting weights, unless the network starts at random or from a checkpoint
    task_targets: dict[str, Target] = Field({})  # what each task's labels are, unless they are plain binary ones
    masks: str | None = None
    rungs: tuple[int, ...] = ()  # the epochs at which it will be judged
    refit: int = 0  # if not 0, it trains on the tuning exams too, and so has no score
    measures_error: bool = False  # whether each epoch's score comes with its standard error

    @property
    def entries(self) -> list[str]:
        """The names of all the cache entries that the trial reads."""
        return [name for name in (*self.views, self.targets, self.weights, self.masks) if name]

    def seed_for(self, *purpose: object, epoch: int = 0) -> int:
        """Return the seed of one purpose, in an epoch or before the first.

        A first stage draws the same numbers in every trial that shares it.
        """
        in_first_stage = epoch <= self.settings.frozen_epochs
        settings = self.settings.first_stage() if in_first_stage else self.settings
        parts = [trial_key(self.cell, settings, self.refit), self.seed, *purpose]
        if epoch:
            parts.append(epoch)
        return int(digest(*parts), 16) >> 1  # 63 bits, which torch and numpy both accept

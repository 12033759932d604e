"""What a trial reports, and the files that it saves."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import ConfigDict, Field

from kneetune.strict import Strict

STATE = "state.pt"  # all that is needed to go on
WEIGHTS = "best.safetensors"  # every replica at the best epoch


class Epoch(Strict):
    """These are one epoch's figures. The score of an epoch that diverged is NaN, and so is a refit's."""

    model_config = ConfigDict(allow_inf_nan=True, ser_json_inf_nan="constants")

    MEANS: ClassVar = ("train_loss", "tuning_loss", "lr", "slice_score")  # these are means over the replicas

    epoch: int  # from 1
    train_loss: float
    tuning_loss: float
    score: float  # the objective, on the exams that the replicas held out
    lr: float  # at the last step
    seconds: float
    slice_score: float | None = None  # the objective over slices, where those are the samples
    replica_scores: list[float] = Field([])  # the objective of each fold of each repeat, where there are several
    score_error: float = 0  # the score's standard error over the exams, where the search asks for it
    scored: bool = True  # a refit holds out no exam, so it has no score and no tuning loss

    @property
    def diverged(self) -> bool:
        return not math.isfinite(self.score if self.scored else self.train_loss)

    def figures(self) -> dict[str, Any]:
        """Return the figures that this epoch has, by name."""
        return self.model_dump(exclude=set() if self.scored else {"score", "tuning_loss"}, exclude_none=True)

    def merit(self, direction: int) -> tuple[float, float]:
        """Return a key that is greater for a better epoch. The tuning loss decides between equal scores."""
        return direction * self.score, -self.tuning_loss


@dataclass(frozen=True, repr=False)  # Tune would format every array for a log line that it then drops
class EpochResult:
    """This is what `Trial.step` returns."""

    figures: Epoch
    rows: np.ndarray  # the exams that were held out
    names: Sequence[str]  # of the values that are recorded for each exam
    outputs: np.ndarray  # (repeats, rows, names)
    save_due: bool  # another epoch would put too much unsaved work at risk
    threads: int
    device: str


def long_rows(rows: np.ndarray, fold: np.ndarray | int, names: Sequence[str], values: np.ndarray) -> pd.DataFrame:
    """Turn values (repeats, rows, names) into a table with the columns fold, repeat, row, output and value.

    `fold` says which fold's network gave each row's values. A value that is NaN is left out.
    """
    repeat, exam, output = np.indices(values.shape).reshape(3, -1)
    columns = {
        "fold": np.broadcast_to(fold, len(rows))[exam],
        "repeat": repeat,
        "row": rows[exam],
        "output": np.array(names)[output],
        "value": values.ravel(),
    }
    return pd.DataFrame(columns).dropna()

"""What a trial reports, and the files that it saves."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
from pydantic import ConfigDict

from kneetune.strict import Strict

STATE = "state.pt"  # all that is needed to go on
WEIGHTS = "best.safetensors"  # every member at the best epoch


class Epoch(Strict):
    """One epoch's figures. A diverged epoch has no score."""

    model_config = ConfigDict(allow_inf_nan=True, ser_json_inf_nan="constants")

    MEANS: ClassVar = ("train_loss", "tuning_loss", "lr", "slice_score")  # over a trial's members

    epoch: int  # from 1
    train_loss: float
    tuning_loss: float
    score: float
    lr: float
    seconds: float
    slice_score: float | None = None  # the objective over slices, where those are the samples

    @property
    def diverged(self) -> bool:
        return not math.isfinite(self.score)

    def merit(self, direction: int) -> tuple[float, float]:
        """More is better: the score, and the tuning loss between equal scores."""
        return direction * self.score, -self.tuning_loss


@dataclass(frozen=True, repr=False)  # Tune would format every array for a log line that it then drops
class EpochResult:
    figures: Epoch
    rows: np.ndarray  # the exams that were held out
    names: Sequence[str]
    outputs: np.ndarray  # (repeats, rows, names)
    save_due: bool  # another epoch would put too much unsaved work at risk
    threads: int
    device: str


def long_rows(rows: np.ndarray, fold: np.ndarray | int, names: Sequence[str], values: np.ndarray) -> pd.DataFrame:
    """(repeats, rows, names) -> (fold, repeat, row, output, value). `fold` says whose model gave each row's."""
    repeat, exam, output = np.indices(values.shape).reshape(3, -1)
    columns = {"fold": np.broadcast_to(fold, len(rows))[exam], "repeat": repeat, "row": rows[exam]}
    return pd.DataFrame(columns | {"output": np.array(names)[output], "value": values.ravel()}).dropna()

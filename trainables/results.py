"""What a trial reports, and the files that it saves."""

import math
from dataclasses import dataclass

import numpy as np
from pydantic import ConfigDict

from trainables.settings import Strict

STATE = "state.pt"  # all that is needed to go on
WEIGHTS = "best.safetensors"  # every member at the best epoch


class Epoch(Strict):
    """One epoch's figures. A diverged epoch has no score."""

    model_config = ConfigDict(allow_inf_nan=True, ser_json_inf_nan="constants")

    epoch: int  # from 1
    train_loss: float
    tuning_loss: float
    score: float
    lr: float
    seconds: float

    @property
    def diverged(self) -> bool:
        return not math.isfinite(self.score)

    def merit(self, direction: int) -> tuple[float, float]:
        """More is better: the score, and the tuning loss between equal scores."""
        return direction * self.score, -self.tuning_loss


@dataclass(frozen=True)
class EpochResult:
    figures: Epoch
    rows: np.ndarray  # the exams that were held out
    outputs: np.ndarray  # (repeats, rows, tasks)
    save_due: bool  # another epoch would put too much unsaved work at risk
    threads: int
    device: str

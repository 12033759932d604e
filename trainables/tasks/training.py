"""What a family of tasks tells the code that trains, probes and scores its networks."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
import pandas as pd
import torch

from kneetune.trainables.models.network import Network
from kneetune.trainables.settings import Settings
from kneetune.trainables.spec import TrialSpec
from kneetune.trainables.tasks.task import Task


class Training(Protocol):
    """This is a family's `training` part."""

    network: type[Network]

    def task(self, spec: TrialSpec) -> Task:
        """Open the cached images and targets of one trial."""

    def loss(self, settings: Settings, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """Return a batch's mean loss, for timing a network where there is no task yet."""

    def made_up_targets(self, settings: Settings, width: int, samples: int) -> np.ndarray:
        """Return targets that `loss` accepts, to try a network whose last layer has `width` units."""

    def score(self, trials: Sequence[tuple[TrialSpec, Path]], rows: np.ndarray, gpu: bool) -> pd.DataFrame:
        """Run saved weights on these exams, and return their outputs as `long_rows`. Several trials are fused."""

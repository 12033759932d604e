"""What a kind of task tells the code that trains and scores its networks."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
import pandas as pd

from kneetune.trainables.settings import TrialSpec
from kneetune.trainables.tasks.task import Task


class Training(Protocol):
    def task(self, spec: TrialSpec) -> Task:
        """Open the cached images and targets of one trial."""

    def score(self, trials: Sequence[tuple[TrialSpec, Path]], rows: np.ndarray, gpu: bool) -> pd.DataFrame:
        """Run saved weights on these exams, and return their outputs as `long_rows`. Several trials are fused."""

"""From logits to probabilities, as a network's heads and the regression over planes both go."""

import numpy as np
from scipy.special import expit, softmax


def probabilities_of(logits: np.ndarray, exclusive: bool) -> np.ndarray:
    """Turn one task's logits (..., outputs) into probabilities, in float64 so that confident ones do not tie at 1.

    A grade's logits are sorted, so that a higher grade is never the likelier one to be reached. Sorting cannot take
    them further from any truth that is in order itself.
    """
    logits = logits.astype(np.float64)
    if exclusive:
        return softmax(logits, axis=-1)
    return expit(-np.sort(-logits, axis=-1))

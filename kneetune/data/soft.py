"""A *soft* label is a probability between 0 and 1. Any other label is *hard*."""

import numpy as np


def is_soft(labels: np.ndarray) -> np.ndarray:
    """Tell for each label whether it is a probability between 0 and 1. Grades and classes never are."""
    return (labels > 0) & (labels < 1)


def hardened(labels: np.ndarray) -> np.ndarray:
    """Turn each soft label into 1 above 0.5, into 0 below it, and into NaN at exactly 0.5. Others stay as they are."""
    return np.where(labels == 0.5, np.nan, labels.round())

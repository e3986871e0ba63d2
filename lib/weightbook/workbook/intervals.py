"""From one number a seed to a mean and its uncertainty."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit


def half_width(values: np.ndarray, level: float = 0.95) -> np.ndarray:
    """Of Student's interval for the mean of each row of (..., n)."""
    n = values.shape[-1]
    return stdtrit(n - 1, (1 + level) / 2) * values.std(axis=-1, ddof=1) / np.sqrt(n)


def student(values: ArrayLike, level: float = 0.95) -> tuple[float, float, float]:
    """The mean of independent values, and the ends of Student's interval. NaN where there are too few."""
    values = np.asarray(values, float)
    mean = float(values.mean()) if len(values) else np.nan
    half = float(half_width(values, level)) if len(values) > 1 else np.nan
    return mean, mean - half, mean + half

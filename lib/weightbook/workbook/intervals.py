"""From a run's numbers to an estimate and its uncertainty."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtr, betaincinv, stdtrit

from weightbook.common.errors import WeightbookError, whole_number

MIN_SEEDS = 3


@dataclass(frozen=True)
class Estimate:
    """A figure with its interval. One with no interval is exact."""

    value: float
    interval: tuple[float, float] | None = None
    method: str = "exact"
    doubt: str = ""  # why it can decide nothing
    outcome: str = ""  # of a registered test, in the test's own words; "inconclusive" decides nothing
    possible: tuple[float, float] = (-math.inf, math.inf)  # the values that it could have taken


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


def _seeds(values: ArrayLike) -> tuple[np.ndarray, str]:
    """The finite values, and any doubt. The seeds that gave a number need not be like those that did not."""
    values = np.asarray(values, float)
    if values.ndim != 1:
        raise WeightbookError(f"Give one number for each seed, not an array of shape {values.shape}.")
    kept = values[np.isfinite(values)]
    if lost := len(values) - len(kept):
        return kept, f"{lost} of {len(values)} seeds gave no number"
    return kept, f"fewer than {MIN_SEEDS} seeds" if len(kept) < MIN_SEEDS else ""


def mean(values: ArrayLike, level: float = 0.95) -> Estimate:
    """The mean of one number a seed, with Student's interval."""
    values, doubt = _seeds(values)
    middle, low, high = student(values, level)
    method = "one value" if len(values) == 1 else f"mean of {len(values):,}, {level:.0%} interval"
    return Estimate(middle, (low, high), method, doubt)


def median(values: ArrayLike, level: float = 0.95) -> Estimate:
    """The median, between two of the values. It assumes no distribution, and needs 6 values at 95%."""
    values, doubt = _seeds(values)
    values, n = np.sort(values), len(values)
    rank = int((bdtr(np.arange(n), n, 0.5) <= (1 - level) / 2).sum())
    ends = (float(values[rank - 1]), float(values[-rank])) if rank else (math.nan, math.nan)
    middle = float(np.median(values)) if n else math.nan
    return Estimate(middle, ends, f"median of {n:,}, {level:.0%} interval", doubt)


def share(successes: int, trials: int, level: float = 0.95) -> Estimate:
    """A proportion of independent trials, with Clopper and Pearson's interval."""
    n = whole_number("trials", trials, 0, 2**53)
    k, tail = whole_number("successes", successes, 0, n), (1 - level) / 2
    low = float(betaincinv(k, n - k + 1, tail)) if k else 0.0
    high = float(betaincinv(k + 1, n - k, 1 - tail)) if k < n else 1.0
    return Estimate(
        k / n if n else math.nan, (low, high), f"{k:,} of {n:,}, {level:.0%} interval", possible=(0, 1)
    )


def estimate(values: Any) -> Estimate:
    """One number is exact. Booleans give their share, and other numbers their mean."""
    if isinstance(values, Estimate):
        return values
    array = np.asarray(list(values) if hasattr(values, "__next__") else values)
    if array.dtype.kind not in ("biuf" if array.ndim else "iuf"):
        raise WeightbookError(f"Give the numbers that were measured, not {values!r:.60}.")
    if not array.ndim:
        return Estimate(array.item())
    return share(array.sum(), len(array)) if array.dtype == bool and array.ndim == 1 else mean(array)


def number(value: float | None, digits: int = 3) -> str:
    if value is None or math.isnan(value):
        return "–"
    return f"{value:,.0f}" if 10**digits - 0.5 <= abs(value) < 1e12 else f"{value:,.{digits}g}"


def digits(*values: float | None) -> int:
    """The fewest significant digits, from three, at which different values look different."""
    distinct = {value for value in values if value is not None and math.isfinite(value)}
    return next((d for d in range(3, 9) if len({number(v, d) for v in distinct}) == len(distinct)), 3)


def text(low: float | None, high: float | None) -> str:
    return f"[{number(low, d := digits(low, high))}, {number(high, d)}]"

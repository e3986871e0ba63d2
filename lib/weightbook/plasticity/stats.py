"""On against off, with the seed as the unit: a paired sign-flip test, equivalence, and power."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any, Literal

import numpy as np
import pydantic
from numpy.typing import ArrayLike
from scipy.special import ndtri

from weightbook.common.errors import WeightbookError, whole_number
from weightbook.plasticity.config import CHECKED
from weightbook.workbook import intervals
from weightbook.workbook.intervals import Estimate, half_width, student

EXACT_UP_TO = 14  # pairs; with more, the test draws as many sign patterns as it enumerates for this many
MAX_PAIRS, MAX_STUDIES = 2000, 10_000


@pydantic.dataclasses.dataclass(frozen=True, config=CHECKED)
class Analysis:
    margin: Annotated[float, pydantic.Field(gt=0)]  # a difference within ± this is too small to matter
    alpha: Annotated[float, pydantic.Field(gt=0, lt=0.5)] = 0.05
    minimum_sample: Annotated[int, pydantic.Field(ge=1)] = 30  # scored organisms in a world
    fewest_pairs: Annotated[int, pydantic.Field(ge=2)] = 6  # with 5, p cannot go below 0.0625
    most_dropped: Annotated[float, pydantic.Field(ge=0, lt=1)] = 0.25  # share of pairs


@dataclass(frozen=True)
class Comparison:
    pairs: int
    dropped: int
    mean: float  # on − off
    interval: tuple[float, float]  # Student's, at 1 − 2·alpha, as two one-sided tests ask
    p: float
    valid: bool  # enough pairs are left to conclude anything
    detected: bool
    outcome: Literal["effect", "equivalent", "inconclusive"]
    why: str = ""  # the reason for the outcome, in words

    def row(self) -> dict[str, Any]:
        """The comparison as the cells of a table."""
        counts = {"pairs": self.pairs, "dropped": self.dropped}
        interval = intervals.text(*self.interval) if self.pairs > 1 else "no result"
        found = {"on − off": self.mean, "interval": interval, "p": self.p}
        return counts | found | {"outcome": self.outcome, "why": self.why}

    def estimate(self) -> Estimate:
        """On − off and the outcome, for a claim."""
        method = f"{self.pairs} pairs, with the interval of two one-sided tests"
        return Estimate(self.mean, self.interval, method, "" if self.valid else self.why, self.outcome)

    def p_value(self) -> Estimate:
        """The p alone, for a claim."""
        return Estimate(self.p, None, f"sign-flip test, {self.pairs} pairs", "" if self.valid else self.why)


def scores(results: Iterable[Mapping[str, np.ndarray]], measure: str, analysis: Analysis) -> np.ndarray:
    """One number for each result of `observe`; NaN where the world died out or too few were scored."""
    return np.array(
        [
            r[measure] if r["population"] and r[f"{measure}_n"] >= analysis.minimum_sample else np.nan
            for r in results
        ]
    )


def mean_interval(values: ArrayLike, level: float = 0.95) -> tuple[float, float, float]:
    """`intervals.student` over the worlds that gave a number: one that died out gives NaN."""
    values = np.asarray(values, float)
    return student(values[~np.isnan(values)], level)


@lru_cache(maxsize=2)
def _signs(n: int) -> np.ndarray:
    """(patterns, n), the first all +1. A pattern and its mirror image agree, so one of each is enough."""
    if n <= EXACT_UP_TO:
        return 1.0 - 2 * (np.arange(2 ** (n - 1))[:, None] >> np.arange(n) & 1)
    signs = np.random.default_rng(n).choice([-1.0, 1.0], (2 ** (EXACT_UP_TO - 1), n))
    signs[0] = 1
    return signs


def sign_flip(differences: np.ndarray) -> np.ndarray:
    """Two-sided p for each row of (..., n): the share of sign patterns with a sum at least as far from 0."""
    sums = np.abs(differences @ _signs(differences.shape[-1]).T)
    rounding = 1e-12 * np.abs(differences).sum(axis=-1, keepdims=True)
    return (sums >= sums[..., :1] - rounding).mean(axis=-1)


def _decide(differences: np.ndarray, analysis: Analysis) -> tuple[np.ndarray, np.ndarray]:
    """Each row's p, and whether its interval lies within the margin."""
    reach = np.abs(differences.mean(axis=-1)) + half_width(differences, 1 - 2 * analysis.alpha)
    return sign_flip(differences), reach < analysis.margin


def compare(on: ArrayLike, off: ArrayLike, analysis: Analysis) -> Comparison:
    """Compare one number a seed from each arm. A pair with a NaN is dropped, and counted.

    A difference that is detected but lies within the margin is `equivalent`.
    """
    on, off = np.asarray(on, float), np.asarray(off, float)
    if on.ndim != 1 or on.shape != off.shape:
        raise WeightbookError(
            f"on and off must hold one number a seed; their shapes are {on.shape}, {off.shape}."
        )
    whole_number("The number of seeds", len(on), 1, MAX_PAIRS)
    if np.isinf([on, off]).any():
        raise WeightbookError("on and off must be finite, or NaN for a seed that gave no number.")
    differences = (on - off)[~np.isnan(on - off)]
    pairs, dropped = len(differences), len(on) - len(differences)
    mean, low, high = mean_interval(differences, 1 - 2 * analysis.alpha)
    p, within = _decide(differences, analysis) if pairs > 1 else (np.nan, False)
    enough, kept = pairs >= analysis.fewest_pairs, dropped <= analysis.most_dropped * len(on)
    valid, margin = enough and kept, f"±{analysis.margin:g}"
    detected = bool(valid and p < analysis.alpha)
    outcome: Literal["effect", "equivalent", "inconclusive"] = "inconclusive"
    if not kept:
        why = f"{dropped} of {len(on)} pairs were dropped, over the limit of {analysis.most_dropped:.0%}"
    elif not enough:
        why = f"the test needs {analysis.fewest_pairs} pairs, and has {pairs}"
    elif within:
        outcome, why = "equivalent", f"the interval lies within {margin}"
    elif detected:
        outcome, why = "effect", f"p < {analysis.alpha:g}, and the interval reaches beyond {margin}"
    else:
        why = f"p ≥ {analysis.alpha:g}, but the interval reaches beyond {margin}"
    return Comparison(pairs, dropped, mean, (low, high), float(p), valid, detected, outcome, why)


def power(
    pilot: ArrayLike, seeds: int, effect: float, analysis: Analysis, studies: int = 1000
) -> dict[str, float]:
    """The shares of simulated studies of `seeds` pairs that detect a difference, and that find equivalence.

    A study's differences are `effect` plus residuals drawn from the `pilot` differences, with either sign.
    Both shares are NaN if the effect is, or if the pilot has fewer than two numbers.
    """
    seeds = whole_number("seeds", seeds, 2, MAX_PAIRS)
    studies, pilot = whole_number("studies", studies, 1, MAX_STUDIES), np.asarray(pilot, float)
    pilot = pilot[~np.isnan(pilot)]
    if np.isinf(pilot).any() or np.isinf(effect):
        raise WeightbookError("The pilot differences and the effect must be finite, or NaN where unknown.")
    if len(pilot) < 2 or np.isnan(effect):
        return {"detected": np.nan, "equivalent": np.nan}
    residuals = (pilot - pilot.mean()) * np.sqrt(len(pilot) / (len(pilot) - 1))
    noise = np.random.default_rng(seeds).choice(np.r_[residuals, -residuals], (studies, seeds))
    p, within = _decide(effect + noise, analysis)
    return {"detected": float((p < analysis.alpha).mean()), "equivalent": float(within.mean())}


def estimated_power(noise: ArrayLike, effects: ArrayLike, seeds: int, analysis: Analysis) -> Estimate:
    """The power of `seeds` pairs that scatter as `noise` does, against the mean of `effects`.

    Both are samples of normal differences, and the 95% interval carries the uncertainty of each.
    """
    noise, effects = (x[~np.isnan(x)] for x in (np.asarray(noise, float), np.asarray(effects, float)))
    if min(len(noise), len(effects)) < 2 or not noise.std():
        return Estimate(np.nan, doubt="too few pairs gave a number")
    rng, draws = np.random.default_rng(0), 100_000
    error = effects.std(ddof=1) / np.sqrt(len(effects))
    means = effects.mean() + error * rng.standard_t(len(effects) - 1, draws)
    spreads = noise.std(ddof=1) / np.sqrt(rng.chisquare(len(noise) - 1, draws) / (len(noise) - 1))
    sizes = abs(effects.mean()) / noise.std(ddof=1), *np.quantile(abs(means) / spreads, [0.025, 0.975])
    normal = ndtri((np.arange(1000) + 0.5) / 1000)
    best, low, high = (power(normal, seeds, size, analysis, MAX_STUDIES)["detected"] for size in sizes)
    return Estimate(best, (min(low, best), high), f"from {len(noise)} pairs, 95% interval", possible=(0, 1))


def pooled_p(first: Iterable[Mapping], second: Iterable[Mapping], measure: str) -> float:
    """The wrong test, for comparison: Welch's, on each arm's organisms as if they were independent."""
    from scipy.stats import ttest_ind_from_stats

    arms = []
    for results in first, second:
        rows = [[r[measure], r[f"{measure}_sd"], r[f"{measure}_n"]] for r in results if r[f"{measure}_n"] > 1]
        if not rows:
            return np.nan
        means, sds, n = np.array(rows).T
        mean = np.average(means, weights=n)
        arms += [mean, np.sqrt(((n - 1) * sds**2 + n * (means - mean) ** 2).sum() / (n.sum() - 1)), n.sum()]
    return float(ttest_ind_from_stats(*arms, equal_var=False).pvalue)

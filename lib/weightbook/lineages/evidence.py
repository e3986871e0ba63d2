"""From one number a tournament seed to an interval and a verdict."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from weightbook.workbook.claims import Basis, Verdict, verdict
from weightbook.workbook.notebook import Run

LEAST_SEEDS = 3


def interval(values: ArrayLike) -> tuple[float, float] | None:
    """Student's 95% interval for the mean of independent values, if there are enough of them."""
    values = np.asarray(values, float)
    if len(values) < LEAST_SEEDS:
        return None
    half = stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / math.sqrt(len(values))
    return float(values.mean() - half), float(values.mean() + half)


def judge(values: ArrayLike, above: float = -math.inf, below: float = math.inf) -> Verdict:
    """Reproduced if the whole interval lies between the bounds, and differs if none of it does."""
    if not (ends := interval(values)):
        return "inconclusive"
    return verdict(above < ends[0] and ends[1] < below, fails=ends[1] <= above or ends[0] >= below)


@dataclass(frozen=True)
class Referee:
    """Records a notebook's claims. A `quick` run is too small to decide any, however many seeds it has."""

    run: Run
    basis: Basis

    def claim(
        self,
        id: str,
        statement: str,
        measure: str,
        values: ArrayLike,
        *,
        reported: float | None,
        above: float = -math.inf,
        below: float = math.inf,
    ) -> None:
        """One of the article's claims: that `measure`, of which each seed gave a value, is within bounds."""
        bounds = [f"{word} {at:g}" for word, at in (("above", above), ("below", below)) if math.isfinite(at)]
        rule = f"{measure}: {' and '.join(bounds)}"
        self._record(id, statement, rule, values, judge(values, above, below), reported)

    def finding(self, id: str, statement: str, measure: str, values: ArrayLike) -> None:
        """A measurement that the article does not make."""
        self._record(id, statement, measure, values, "new" if interval(values) else "inconclusive", None)

    def _record(
        self, id: str, statement: str, rule: str, values: ArrayLike, outcome: Verdict, reported: float | None
    ) -> None:
        self.run.claim(
            id,
            statement,
            rule=rule,
            reported=reported,
            measured=float(np.asarray(values).mean()),
            interval=interval(values),
            basis=self.basis,
            verdict="inconclusive" if self.run.settings.PROFILE == "quick" else outcome,
        )
        row = self.run.claims[id].row()
        print(f"{statement}\n    {rule}\n    measured {row['measured']}: {row['verdict']}")


def referee(run: Run) -> Referee:
    """Only the article's sizes on the article's text are a reconstruction."""
    scale: Basis = "reconstructed" if run.settings.PROFILE == "paper" else "scaled down"
    return Referee(run, scale if run.published else "analogue")

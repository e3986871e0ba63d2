"""Claims about a measure of which each seed gives one value."""

import math
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from weightbook.workbook.claims import Basis, within
from weightbook.workbook.intervals import student
from weightbook.workbook.notebook import Run


@dataclass(frozen=True)
class Referee:
    """Records and prints each claim with its 95% interval. Unless it `decides`, all are inconclusive."""

    run: Run
    basis: Basis
    decides: bool

    def claim(
        self, id: str, statement: str, measure: str, values: ArrayLike, reported: float | None, **bounds: Any
    ) -> None:
        """A report's claim: that `measure` lies within `bounds`: above, below, at_least or at_most."""
        limits = " and ".join(f"{word.replace('_', ' ')} {at:g}" for word, at in bounds.items())
        outcome = within(student(values)[1:], **bounds)
        self._record(id, statement, f"{measure}: {limits}", values, outcome, reported)

    def finding(self, id: str, statement: str, measure: str, values: ArrayLike) -> None:
        """A measurement that the report does not make."""
        self._record(id, statement, measure, values, "new", None)

    def _record(
        self, id: str, statement: str, rule: str, values: ArrayLike, outcome: str, reported: float | None
    ) -> None:
        mean, low, high = student(values)
        self.run.claim(
            id,
            statement,
            rule=rule,
            reported=reported,
            measured=mean,
            interval=None if math.isnan(low) else (low, high),
            basis=self.basis,
            verdict=outcome if self.decides and not math.isnan(low) else "inconclusive",
        )
        row = self.run.claims[id].row()
        print(f"{statement}\n    {rule}\n    measured {row['measured']}: {row['verdict']}")

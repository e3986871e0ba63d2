"""Claims, their verdicts, and `results.json`."""

import math
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from weightbook.common.errors import WeightbookError

Verdict = Literal["reproduced", "differs", "inconclusive", "not run", "new"]
Basis = Literal["original", "reconstructed", "scaled down", "analogue"]
Value = bool | int | float | str | None
DRAFT = "WEIGHTBOOK_DRAFT"  # names the file in which the runner holds results until their notebook has ended


class Claim(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    id: str
    statement: str
    rule: str = ""
    reported: Value = None
    measured: Value = None
    interval: tuple[float | None, float | None] | None = None  # JSON stores a non-finite end as null
    basis: Basis
    verdict: Verdict

    def row(self) -> dict[str, str]:
        """The claim as the cells of a table."""
        interval = f" [{_short(self.interval[0])}, {_short(self.interval[1])}]" if self.interval else ""
        return {
            "claim": self.statement,
            "rule": self.rule,
            "reported": _short(self.reported),
            "measured": _short(self.measured) + interval,
            "basis": self.basis,
            "verdict": self.verdict,
        }


class Results(BaseModel):
    format: Literal[1] = 1
    notebook: str
    profile: str
    data: str
    parameters: dict[str, Any]
    environment: dict[str, Any]
    claims: list[Claim]


def _short(value: Value) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.3g}"
    return "–" if value is None else str(value)


def verdict(holds: bool, fails: bool | None = None) -> Verdict:
    """A rule's outcome. With `fails` given, a result that meets neither condition is inconclusive."""
    if holds:
        return "reproduced"
    return "differs" if fails is None or fails else "inconclusive"


def within(
    interval: tuple[float, float],
    *,
    above: float = math.nan,
    below: float = math.nan,
    at_least: float = math.nan,
    at_most: float = math.nan,
    met: Verdict = "reproduced",
) -> Verdict:
    """`met` if the whole interval keeps the bounds, `differs` if none of it does, and else inconclusive."""
    low, high = interval

    def breaks(lowest: float, highest: float) -> bool:  # no comparison with NaN, an absent bound, is true
        return lowest <= above or lowest < at_least or highest >= below or highest > at_most

    if breaks(high, low):
        return "differs"
    return "inconclusive" if breaks(low, high) or math.isnan(low) or math.isnan(high) else met


def finding(holds: bool) -> Verdict:
    """The outcome of a rule about something that the report did not test."""
    return "new" if holds else "differs"


def tally(claims: Iterable[Claim]) -> str:
    """Verdict counts, each with its basis: '3 reproduced (reconstructed), 1 new (original)'."""
    counts = Counter((claim.verdict, claim.basis) for claim in claims)
    return ", ".join(f"{n} {name} ({basis})" for (name, basis), n in counts.most_common()) or "no claims"


def read_run(folder: Path) -> dict[str, Results]:
    """The results of every notebook in an output folder."""
    run = {}
    for file in sorted(folder.glob("*/results.json")):
        try:
            run[file.parent.name] = Results.model_validate_json(file.read_bytes())
        except ValidationError as error:
            raise WeightbookError(f"{file} is not a results file: {error.errors()[0]['msg']}.") from None
    return run


def changes(earlier: Results, now: Results) -> list[str]:
    """A line for each claim whose verdict is not what it was."""
    before, after = ({claim.id: claim.verdict for claim in r.claims} for r in (earlier, now))
    return [
        f"{now.notebook}: {id} was {before.get(id, 'absent')} and is now {after.get(id, 'absent')}"
        for id in before | after
        if before.get(id) != after.get(id)
    ]

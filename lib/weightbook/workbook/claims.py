"""Claims: from numbers and a rule to a verdict. A notebook states them through its `Run`."""

import math
import operator
from collections import Counter
from collections.abc import Iterable, Mapping
from html import escape
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from weightbook.common.errors import WeightbookError
from weightbook.workbook import intervals
from weightbook.workbook.intervals import Estimate, number

Kind = Literal["claim", "guess", "measure"]
Verdict = Literal["reproduced", "differs", "held", "failed", "depends", "inconclusive", "not run", "new"]
Basis = Literal["original", "reconstructed", "scaled down", "analogue"]
Value = bool | int | float | str | None
Interval = tuple[float | None, float | None] | None  # JSON stores a non-finite end as null

WORDS: dict[Kind, tuple[Verdict, Verdict]] = {"claim": ("reproduced", "differs"), "guess": ("held", "failed")}
LOWER, UPPER = {"above": operator.gt, "at_least": operator.ge}, {"below": operator.lt, "at_most": operator.le}
GROUPS = {
    "claim": "the report's claims",
    "guess": "our guesses",
    "measure": "measurements",
    None: "claims and findings",
}


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Rule(Record):
    """Bounds that the whole interval must keep; or a value that it must contain; or a test's outcome."""

    model_config = ConfigDict(allow_inf_nan=False)

    above: float | None = None
    at_least: float | None = None
    below: float | None = None
    at_most: float | None = None
    equals: float | None = None
    contains: float | None = None
    outcome: str | None = None

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        given, bounds = set(self.given), list(self.given.values())
        one_range = len(given & set(LOWER)) == len(given & set(UPPER)) == 1 and len(given) == 2
        if not (len(given) == 1 or one_range):
            raise ValueError(
                "give one of above, at_least, below, at_most, equals, contains, outcome; or a range"
            )
        if one_range and not self.judge(Estimate((bounds[0] + bounds[1]) / 2)):
            raise ValueError(f"nothing is {self}")
        return self

    @property
    def given(self) -> dict[str, Any]:
        return self.model_dump(exclude_none=True)

    def __str__(self) -> str:
        shown = {name: at if isinstance(at, str) else number(at, 6) for name, at in self.given.items()}
        words = {"contains": "its interval contains", "outcome": "the test's outcome is"}
        return " and ".join(f"{words.get(name, name.replace('_', ' '))} {at}" for name, at in shown.items())

    def judge(self, found: Estimate) -> bool | None:
        """True if all of the interval meets the rule, False if none of it does, and otherwise None."""
        if self.outcome:
            return None if found.outcome in ("", "inconclusive") else found.outcome == self.outcome
        low, high = found.interval or (found.value, found.value)
        if math.isnan(low) or math.isnan(high):
            return None
        if self.contains is not None:
            return bool(low <= self.contains <= high)
        bounds = self.given if self.equals is None else {"at_least": self.equals, "at_most": self.equals}

        def keeps(lowest: float, highest: float) -> bool:
            return all((LOWER | UPPER)[n](lowest if n in LOWER else highest, at) for n, at in bounds.items())

        return True if keeps(low, high) else None if keeps(high, low) else False


class Reading(Record):
    """A result under one way of filling a gap in the report."""

    name: str = ""
    measured: Value = None
    interval: Interval = None
    verdict: Verdict | None = None
    method: str = ""
    why: str = ""  # it is inconclusive


class Claim(Record):
    """A report's claim, a guess of ours, or a measurement. In format 1 it has no kind, and may be `new`."""

    id: str
    kind: Kind | None = None
    statement: str
    of: str = ""  # what is measured
    rule: str = ""
    bounds: dict[str, float | str] = {}
    reported: Value = None
    measured: Value = None
    interval: Interval = None
    basis: Basis
    verdict: Verdict | None
    readings: list[Reading] = []
    note: str = ""
    reference: Verdict | None = None  # the reference run's verdict, beside a quick run's figure

    def figure(self, reading: Reading | Self) -> str:
        """A measurement, with enough digits to tell it from the ends of its interval and from the bounds."""
        if isinstance(reading.measured, str):
            return reading.measured
        bounds = (at for at in self.bounds.values() if not isinstance(at, str))
        digits = intervals.digits(*(reading.interval or [reading.measured]), *bounds)
        ends = [
            number(end, digits) for end in reading.interval or () if end is not None and not math.isnan(end)
        ]
        return number(reading.measured, digits) + (f" [{ends[0]}, {ends[1]}]" if len(ends) == 2 else "")

    def summary(self) -> str:
        """The verdict, the reference's, the figure under each reading, and why it is inconclusive."""
        beside = f" (reference run: {self.reference})" if self.reference else ""
        gap = ("\n        " if self.verdict else "\n    ") * (len(self.readings) > 1)
        why = "; ".join(
            dict.fromkeys(r.why for r in self.readings if r.why and self.verdict == "inconclusive")
        )
        figures = gap + self.row(gap)["measured"] + f"{gap or ' '}({why})" * bool(why)
        return f"{self.verdict}{beside}: {figures}" if self.verdict else figures.lstrip()

    def brief(self) -> str:
        """The figure or, if there are several readings, a count of them."""
        if len(self.readings) < 2:
            return self.figure(self)
        counts = Counter(reading.verdict for reading in self.readings if reading.verdict)
        each = ", ".join(f"{n} {verdict}" for verdict, n in counts.most_common())
        return f"{len(self.readings)} readings" + f": {each}" * (len(counts) > 1)

    def row(self, between: str = "; ") -> dict[str, str]:
        """The claim as the cells of a table. `between` parts its readings."""
        each = (f"{r.name}: {self.figure(r)}" + f", {r.verdict}" * bool(r.verdict) for r in self.readings)
        remarks = [*(r.why for r in self.readings if self.verdict == "inconclusive"), self.note]
        return {
            "claim": self.statement,
            "verdict": self.verdict or "–",
            "reference": self.reference or "",
            "measured": between.join(each) if len(self.readings) > 1 else self.figure(self),
            "reported": self.reported if isinstance(self.reported, str) else number(self.reported),
            "rule": self.rule,
            "basis": self.basis,
            "note": "; ".join(dict.fromkeys(filter(None, remarks))),
        }


def state(
    kind: Kind,
    id: str,
    statement: str,
    values: Any,
    *,
    doubt: str = "",
    of: str = "",
    reported: Value = None,
    basis: Basis = "analogue",
    note: str = "",
    trivial: float | None = None,
    **bounds: Any,
) -> Claim:
    """Judge `values` under each reading. A `doubt`, or a rule that `trivial` meets, decides nothing."""
    try:
        if by_hand := sorted(set(bounds) - (set(Rule.model_fields) if kind in WORDS else set())):
            raise ValueError(
                f"a {kind} takes no `{by_hand[0]}`. Give numbers and bounds; the rest is computed"
            )
        rule = Rule(**bounds) if kind in WORDS else None
        if rule and trivial is not None and rule.judge(Estimate(trivial)):
            doubt = f"a trivial guess, at {number(trivial)}, meets the rule too"
        named = (values or {"": None}) if isinstance(values, Mapping) else {"": values}
        readings = [_read(str(name), numbers, kind, rule, doubt) for name, numbers in named.items()]
        only = readings[0] if len(readings) == 1 else Reading()
        methods = {reading.method for reading in readings} - {""}
        text = ": ".join(filter(None, [of, str(rule or "")])) + (
            f" ({methods.pop()})" if len(methods) == 1 else ""
        )
        return Claim(
            id=id,
            kind=kind,
            statement=statement,
            of=of,
            rule=text.strip(),
            bounds=rule.given if rule else {},
            reported=getattr(reported, "item", lambda: reported)(),
            measured=only.measured,
            interval=only.interval,
            basis=basis,
            verdict=_overall({reading.verdict for reading in readings}),
            readings=readings,
            note=note,
        )
    except ValidationError as error:
        fault = error.errors()[0]
        cause = ": ".join([*map(str, fault["loc"][:1]), fault["msg"].removeprefix("Value error, ")])
        raise WeightbookError(f"Cannot state {id!r}: {cause}.") from None
    except ValueError as error:
        raise WeightbookError(f"Cannot state {id!r}: {str(error).rstrip('.')}.") from None


def _read(name: str, values: Any, kind: Kind, rule: Rule | None, doubt: str) -> Reading:
    if values is None:
        return Reading(name=name, verdict="not run")
    found, why = intervals.estimate(values), ""
    verdict: Verdict | None = None
    if rule:
        if rule.outcome and not found.outcome:
            raise ValueError("`outcome` needs the Estimate of a test")
        if rule.contains is None and rule.judge(Estimate(found.value, found.possible)):
            raise ValueError(f"every possible value is {rule}, so the rule cannot fail")
        met = rule.judge(found)
        why = doubt or found.doubt or (_undecided(found, rule) if met is None else "")
        verdict = "inconclusive" if why else WORDS[kind][not met]
    return Reading(
        name=name,
        measured=found.value,
        interval=found.interval,
        verdict=verdict,
        method=found.method,
        why=why,
    )


def _undecided(found: Estimate, rule: Rule) -> str:
    if rule.outcome:
        return "the test cannot tell"
    if math.isnan(found.value):
        return "there is no number"
    return "too few seeds" if any(map(math.isnan, found.interval or ())) else "the interval spans a bound"


def _overall(verdicts: set[Verdict | None]) -> Verdict | None:
    if len(verdicts) == 1 or None in verdicts:
        return None if None in verdicts else verdicts.pop()
    return "depends" if any(set(pair) <= verdicts for pair in WORDS.values()) else "inconclusive"


def tally(claims: Iterable[Claim]) -> str:
    """Verdict counts, the report's apart from ours: "the report's claims: 3 reproduced (original); …"."""
    claims, parts = list(claims), []
    for kind, group in GROUPS.items():
        counts = Counter((c.verdict, c.basis) for c in claims if c.kind == kind)
        each = ", ".join(f"{n} {verdict} ({basis})" for (verdict, basis), n in counts.most_common())
        parts += [f"{group}: {counts.total() if kind == 'measure' else each}"] * bool(counts)
    return "; ".join(parts) or "no claims"


def tables(claims: Iterable[Claim], between: str = "; ") -> dict[str, dict[str, dict[str, str]]]:
    """Under a heading for each kind, each claim's row by its id, without the columns that are empty."""
    claims, found = list(claims), {}
    for kind, group in GROUPS.items():
        if rows := {claim.id: claim.row(between) for claim in claims if claim.kind == kind}:
            used = {column for row in rows.values() for column in row if row[column] not in ("", "–")} | {
                "claim"
            }
            found[group.capitalize()] = {
                id: {c: row[c] for c in row if c in used} for id, row in rows.items()
            }
    return found


def html(claims: Iterable[Claim], links: Mapping[str, str] = {}) -> str:
    """The tables as HTML, with a link from each claim that has one. Readings get a row of their own."""
    by_id = {claim.id: claim for claim in claims}

    def cell(id: str, column: str, text: str) -> str:
        look, text = f"verdict {text}" if column in ("verdict", "reference") else "", escape(text)
        text = f'<a href="{escape(links[id])}">{text}</a>' if column == "claim" and id in links else text
        return f'<td data-label="{column}" class="{look}" style="text-align:left">{text}</td>'

    def lines(id: str, row: dict[str, str]) -> str:
        below = ""
        if len(by_id[id].readings) > 1:
            each, row = escape(row["measured"]).replace("\n", "<br>"), row | {"measured": by_id[id].brief()}
            below = f'<td colspan="{len(row)}" style="text-align:left;padding-left:2em">{each}</td>'
        cells = "".join(cell(id, *pair) for pair in row.items())
        return f'<tr class="claim">{cells}</tr>' + f'<tr class="readings">{below}</tr>' * bool(below)

    parts = []
    for heading, rows in tables(by_id.values(), "\n").items():
        head = "".join(f'<th style="text-align:left">{column}</th>' for column in next(iter(rows.values())))
        body = "\n".join(lines(id, row) for id, row in rows.items())
        parts.append(f'<h4>{heading}</h4><table class="cards"><thead><tr>{head}</tr></thead>\n{body}</table>')
    return "".join(parts)

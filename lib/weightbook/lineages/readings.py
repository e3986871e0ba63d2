"""The gaps in the article that could change a finding, and a campaign under every way of filling them.

The second reading of each gap was found after the results of the first were known.
"""

import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from weightbook.common.errors import WeightbookError
from weightbook.lineages.tournament import Lineage

Gaps = Mapping[str, Mapping[str, Any]]  # a field of `Lineage` → the name of a choice → its value
Reading = tuple[str, ...]  # the name of one choice for each gap

GAPS: Gaps = {
    "life": {"short life": 0.2, "long life": 1.0},
    "distil_organs": {"organs distilled": True, "organs undistilled": False},
    "loss": {"loss added": "added", "loss mixed": "mixed"},
    "stranger": {"stranger gives a book": "book", "stranger teaches": "book and teacher"},
}
# This gap changes no training, only which columns of the ledger are called drift.
FROM_BIRTH, FROM_LAST_SET = GAUGES = ("drift from birth", "drift from last set")


def _affects(field: str, lineage: Lineage) -> bool:
    return {
        # A lineage that distils even its founders leaves no doubt about its heirs.
        "distil_organs": lineage.distils and lineage.inherits != "weights" and not lineage.distil_founders,
        "loss": lineage.distils,
        "stranger": lineage.distils and lineage.stranger != "none",
    }.get(field, True)


def under(lineage: Lineage, reading: Reading, gaps: Gaps = GAPS) -> tuple[Lineage, Reading]:
    """The lineage as `reading` has it, and the choices that affect it, which are added to its name."""
    choices = []
    for (field, options), choice in zip(gaps.items(), reading, strict=True):
        if _affects(field, lineage):
            lineage = replace(lineage, **{field: options[choice]})
            choices.append(choice)
    name = f"{lineage.name} ({', '.join(choices)})" if choices else lineage.name
    return replace(lineage, name=name), tuple(choices)


def variants(lineages: Iterable[Lineage], gaps: Gaps = GAPS) -> list[Lineage]:
    """Each lineage under every reading that changes it, ready for `evolve`."""
    readings = list(itertools.product(*gaps.values()))
    return list(dict.fromkeys(under(each, reading, gaps)[0] for each in lineages for reading in readings))


def each(
    ledger: pd.DataFrame,
    statistic: Callable[..., Any],
    *lineages: Lineage,
    drift: bool = False,
    gaps: Gaps = GAPS,
) -> dict[str, Any]:
    """`statistic` under every reading that affects these lineages, by the reading's name.

    It is given each lineage's rows of the ledger, indexed by generation and tournament. With `drift`, the two
    gauges are readings too: from the last setting, `drift` and `germline_drift` are both `drift_since_set`.
    """
    names = ledger.lineage.to_numpy()
    indexed, found = ledger.set_index(["generation", "tournament"]), {}
    for reading in itertools.product(*gaps.values()):
        changed, used = zip(*(under(lineage, reading, gaps) for lineage in lineages), strict=True)
        choices = [choice for choice in reading if any(choice in some for some in used)]
        if ", ".join([*choices, FROM_BIRTH] if drift else choices) in found:
            continue
        if missing := [lineage.name for lineage in changed if lineage.name not in names]:
            raise WeightbookError(f"The ledger has no {missing[0]}. Evolve the lineage's `variants` first.")
        rows = [indexed[names == lineage.name].sort_index() for lineage in changed]
        found[", ".join([*choices, FROM_BIRTH] if drift else choices)] = statistic(*rows)
        if drift:
            rows = [r.assign(drift=r.drift_since_set, germline_drift=r.drift_since_set) for r in rows]
            found[", ".join([*choices, FROM_LAST_SET])] = statistic(*rows)
    return found


def together(verdicts: Mapping[str, Mapping[str, str]], gaps: Gaps = GAPS) -> pd.DataFrame:
    """A row for every whole reading and a column for each claim, from its verdicts as `each` names them."""

    def verdict(claim: Mapping[str, str], reading: Reading) -> str:
        [found] = (word for name, word in claim.items() if set(name.split(", ")) <= set(reading))
        return found

    whole = list(itertools.product(*gaps.values(), GAUGES))
    columns = {id: [verdict(claim, reading) for reading in whole] for id, claim in verdicts.items()}
    return pd.DataFrame(columns, pd.MultiIndex.from_tuples(whole, names=[*gaps, "drift"]))


def deciding(verdicts: pd.Series) -> list[str]:
    """The gaps that, changed alone, can turn a column of `together` from `reproduced` to `differs`."""
    pairs = {gap: verdicts.unstack(gap).to_numpy() for gap in verdicts.index.names}
    return [gap for gap, rows in pairs.items() if any({"reproduced", "differs"} <= set(row) for row in rows)]

"""A reader's own numbers: a table with one row a seed, and columns named `on` and `off`.

One row too many can turn `inconclusive` into `effect`, so a row that may not be a seed is refused.
"""

import math
import re
from collections import Counter
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from weightbook.common import files, tables
from weightbook.common.errors import WeightbookError
from weightbook.common.tables import Row
from weightbook.plasticity.stats import MAX_PAIRS

ARMS = {"on": ["on"], "off": ["off"]}
MISSING = re.compile(r"|n/?a|<na>|nan|null|none|[-–—]|extinct")
FORMULA_ERROR = re.compile(r"#(n/?[adv]|[^\W\d][\w/]*[!?])|err:\d+")  # #N/A, #DIV/0!, #WERT!
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?")
GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,' ’])\d{3}(\1\d{3})*(?!\1)([.,]\d+)?")  # 1,234.5 or 1 234
DOUBTFUL = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # one and a bit, or over a thousand
SUMMARY = re.compile(
    r"(grand |sub)?(totals?|sum|summary|all|overall|pooled|combined|means?|averages?|avg|median|min|max"
    r"|count|sd|std|stdev|se|sem|variance)\b.*"
)
SEED_COLUMNS = [r"seeds?", r"run|id|pair|rep|replicate|trial|subject|world|index|no|nr|^#$"]


class Pair(NamedTuple):
    line: int
    seed: str  # empty if the table names none
    on: float
    off: float

    def row(self) -> dict[str, str]:
        """As the cells of a table, with every digit."""
        on, off = ("missing" if math.isnan(number) else f"{number:.15g}" for number in (self.on, self.off))
        pair = "dropped" if "missing" in (on, off) else "used"
        return {"line": str(self.line), "seed": self.seed, "on": on, "off": off, "pair": pair}


def read_pairs(path: str | Path) -> tuple[np.ndarray, np.ndarray]:
    """The columns `on` and `off`. An empty cell, NA, #DIV/0! or `extinct` is NaN, which drops that pair."""
    on, off = np.array([(pair.on, pair.off) for pair in read_rows(path)]).T
    return on, off


def read_rows(path: str | Path) -> list[Pair]:
    """Each row as it was understood."""
    with tables.opened(path, ARMS, 2**20, errors="replace") as table:  # only notes can be other than ASCII
        tidied = (row._replace(wanted=_tidy(row.wanted), cells=_tidy(row.cells)) for row in table)
        rows = list(islice((row for row in tidied if not _is_comment(row)), MAX_PAIRS + 1))
        if not rows:
            raise WeightbookError("it has no rows under its header.")
        if len(rows) > MAX_PAIRS:
            raise WeightbookError(f"it has more than {MAX_PAIRS:,} seeds, which is the limit.")
        _check_cells(rows)
        seeds = [_seed(row) for row in rows]
        _check_labels(rows, seeds)
        numbers = _numbers(rows)
        _check_repeats(rows, seeds)
        if not any(char.isdigit() for char in seeds[-1] or ""):
            _check_last_rows(rows, numbers)
    return [
        Pair(row.line, seed or "", *map(float, n)) for row, seed, n in zip(rows, seeds, numbers, strict=True)
    ]


def write_pairs(path: str | Path, seeds: range, on: np.ndarray, off: np.ndarray) -> Path:
    rows = (f"{seed},{a!r},{b!r}\n" for seed, a, b in zip(seeds, on.tolist(), off.tolist(), strict=True))
    return files.write(path, "seed,on,off\n" + "".join(rows))


def _tidy(cells: list[str]) -> list[str]:
    return [tables.tidy(cell).lower().replace("−", "-") for cell in cells]


def _is_comment(row: Row) -> bool:
    """It starts with #, and holds nothing that a run or a formula could have given."""
    results = [cell for cell in row.wanted if NUMBER.fullmatch(cell) or FORMULA_ERROR.fullmatch(cell)]
    return row.cells[0].startswith("#") and not results


def _last_arm(row: Row) -> int:
    return max(map(row.header.index, ARMS))


def _check_cells(rows: list[Row]) -> None:
    """Refuse a row that is cut short, or whose cells a comma inside a number has pushed along."""
    spilt = []
    for row in rows:
        end = _last_arm(row) + 1
        if row.separator and len(row.cells) < end:
            raise WeightbookError(f"line {row.line} has {len(row.cells)} cells, too few to hold on and off.")
        if row.separator == "," and NUMBER.fullmatch("".join(row.cells[end : end + 1])):
            spilt.append(row)
    for row in spilt if 2 * len(spilt) <= len(rows) else []:  # in most rows, it is a column of numbers
        cells = row.cells[min(map(row.header.index, ARMS)) : _last_arm(row) + 2]
        if split := re.search(r"(?<![^,])[+-]?\d+,\d[\d.]*", ",".join(cells)):
            raise WeightbookError(
                f"line {row.line} has a number under {row.header[_last_arm(row) + 1]!r}, as if {split[0]!r} "
                "were one number split at its comma. Write numbers without commas."
            )


def _seed(row: Row) -> str | None:
    """What the row's seed columns hold. None if the table has no such column."""
    for names in SEED_COLUMNS:
        places = [
            at for at, name in enumerate(row.header) if re.search(rf"(?<![a-z])({names})(?![a-z])", name)
        ]
        if places:
            seed = " ".join(cell for at, cell in enumerate(row.cells) if at in places)
            return re.sub(r"^0*(\d+)(\.0+)?$", r"\1", seed)
    return None


def _check_labels(rows: list[Row], seeds: list[str | None]) -> None:
    """Refuse a row that has no seed, or that is named as a summary is, or unlike the numbered rows."""
    firsts = ["" if row.header[0] in ARMS else row.cells[0] for row in rows]
    labels = [first if seed is None else seed for first, seed in zip(firsts, seeds, strict=True)]
    words = [" ".join(re.findall(r"#|[^\W\d]{2,}|^[^\W\d]$", label)) for label in labels]
    numbered = Counter(word for word, label in zip(words, labels, strict=True) if re.search(r"\d", label))
    usual = next((word for word, count in numbered.items() if 2 * count > len(rows)), None)
    for row, seed, first, label, word in zip(rows, seeds, firsts, labels, words, strict=True):
        if summary := next(filter(SUMMARY.fullmatch, [first, label]), None):
            raise WeightbookError(f"line {row.line} is a summary ({summary!r}), not a seed. Remove it.")
        if MISSING.fullmatch(label) and (seed is not None or usual is not None):
            raise WeightbookError(f"line {row.line} has no seed. Remove it if it holds units or a summary.")
        if usual not in (None, word):
            raise WeightbookError(
                f"line {row.line} is named {label!r}, unlike the others. Remove it if it is a summary or a "
                "comment, and number it if it is a seed."
            )


def _check_repeats(rows: list[Row], seeds: list[str | None]) -> None:
    """Refuse a repeated seed. Where seeds are not named, refuse a table that starts all over again."""
    seen: dict[str, int] = {}
    for row, seed in zip(rows, seeds, strict=True):
        if seed is not None and seen.setdefault(seed, row.line) != row.line:
            raise WeightbookError(
                f"line {row.line} repeats seed {seed}. Give one row a seed, with its means."
            )
    cells = [tuple(row.cells) for row in rows]
    for start in range(3, len(rows) - 2):
        again = cells[start : 2 * start]
        if cells[start] == cells[0] and again == cells[: len(again)] and len(set(again)) >= 3:
            raise WeightbookError(
                f"line {rows[start].line} starts the table over again. Remove the copy, or number the seeds."
            )


def _check_last_rows(rows: list[Row], numbers: list[list[Decimal]]) -> None:
    """Refuse a row near the end that is the mean or sum of those above, to the digits that it shows."""
    values = np.array(numbers, float)
    for at in range(max(3, len(rows) - 4), len(rows)):
        above = np.ma.masked_invalid(values[:at])
        rounding = [0.51 * 10.0 ** int(n.as_tuple().exponent) if n.is_finite() else 0 for n in numbers[at]]
        varied = (
            np.ma.filled(above.std(axis=0), 0) > 2 * np.array(rounding)
        ).any()  # else any row is the mean
        for name, summary in ("mean", above.mean(axis=0)), ("sum", above.sum(axis=0)):
            if varied and np.isclose(values[at], summary.filled(np.nan), rtol=1e-12, atol=rounding).all():
                raise WeightbookError(
                    f"line {rows[at].line} is the {name} of the rows above. Remove it, or number the seeds."
                )


def _numbers(rows: list[Row]) -> list[list[Decimal]]:
    """One decimal mark must serve the whole table, and some cell must show which it is."""
    plain: dict[str, str] = {}
    marks: dict[str, str] = {}  # each decimal mark that a cell has shown, and where
    thousands: set[str] = set()  # likewise, each mark of thousands
    doubts: dict[str, str] = {}
    for row in rows:
        for cell in row.wanted:
            where = f"line {row.line} has {cell!r}"
            if MISSING.fullmatch(cell) or FORMULA_ERROR.fullmatch(cell):
                plain[cell] = "nan"
            elif DOUBTFUL.fullmatch(cell) and ("," in cell or row.separator == ";"):
                doubts.setdefault(cell, where)
            else:
                grouped = None if DOUBTFUL.fullmatch(cell) else GROUPED.fullmatch(cell)
                number = cell.replace(grouped[1], "") if grouped else cell
                thousands.update(grouped[1] if grouped else "")
                plain[cell] = number.replace(",", ".")
                if not NUMBER.fullmatch(number) or math.isinf(float(plain[cell])):
                    raise WeightbookError(f"{where}, which is not a plain number.")
                marks |= {mark: where for mark in ",." if mark in number and mark not in marks}
    if len(marks) > 1:
        raise WeightbookError(f"{marks[',']}, but {marks['.']}. Use one decimal mark.")
    for cell, where in doubts.items():
        if (cell[-4] in marks) == (cell[-4] in thousands):
            raise WeightbookError(
                f"{where}, which could be a decimal or thousands. Save the table as .xlsx, or with commas "
                "between cells, decimal points and no thousands marks."
            )
        plain[cell] = cell.replace(cell[-4], "." if cell[-4] in marks else "")
    return [[Decimal(plain[cell]) for cell in row.wanted] for row in rows]

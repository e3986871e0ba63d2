"""A reader's own numbers: a table with one row a seed, and columns named `on` and `off`."""

import csv
import math
import re
from pathlib import Path

import numpy as np

from weightbook.common import files, tables
from weightbook.common.errors import WeightbookError
from weightbook.plasticity.stats import MOST_PAIRS

ARMS = {"on", "off"}
MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "extinct"}
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?")
GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # one and a bit, or over a thousand
SUMMARY = re.compile(r"(grand |sub)?(totals?|sum|mean|average|avg|median|sd|std|stdev|se|sem)\b.*")


def _tidy(cells: list[str]) -> list[str]:
    return [cell.strip().lower().replace("−", "-") for cell in cells]


def _find_header(lines: list[str]) -> tuple[int, str, list[str]]:
    # Spaces come last, and strictly: a title such as "plasticity on and off" must not pass for the header.
    found = tables.find_header(lines, lambda cells: set(_tidy(cells)) >= ARMS)
    found = found or tables.find_header(lines, lambda cells: set(_tidy(cells)) - {"seed"} == ARMS, " ")
    if not found:
        raise ValueError("no line names the columns `on` and `off`. Save it as UTF-8 CSV, headed seed,on,off")
    return found[0], found[1], _tidy(found[2])


def _rows(lines: list[str]) -> tuple[dict[int, list[str]], str]:
    """The on and off cells of each seed, by line number, and the separator."""
    at, separator, header = _find_header(lines)
    if header.count("on") > 1 or header.count("off") > 1:
        raise ValueError(f"line {at} names `on` or `off` twice")
    rows: dict[int, list[str]] = {}
    seen: dict[str, int] = {}
    for number, line in enumerate(lines[at:], at + 1):
        cells = _tidy(tables.cells(line, separator))
        if not any(cells) or cells == header or cells[0].startswith(("#", "```")) or not line.strip("|-: "):
            continue
        if any(cells[len(header) :]) or len(cells) <= max(header.index("on"), header.index("off")):
            raise ValueError(f"line {number} has {len(cells)} cells where the header has {len(header)}")
        row = dict(zip(header, cells, strict=False))
        if label := next(filter(SUMMARY.fullmatch, [cells[0], row.get("seed", "")]), None):
            raise ValueError(f"line {number} is a summary ({label!r}), not a seed. Remove it")
        if "seed" in header and row.get("seed", "") in MISSING:
            raise ValueError(f"line {number} has no seed. Remove it if it holds units or a summary")
        if "seed" in header and seen.setdefault(row["seed"], number) != number:
            raise ValueError(f"line {number} repeats seed {row['seed']}. Give one row a seed, with its means")
        rows[number] = [row["on"], row["off"]]
        if len(rows) > MOST_PAIRS:
            raise ValueError(f"it has more than {MOST_PAIRS:,} seeds")
    if not rows:
        raise ValueError("it has no rows under its header")
    return rows, separator


def _numbers(rows: dict[int, list[str]], separator: str) -> np.ndarray:
    given = [(number, cell) for number, row in rows.items() for cell in row if cell not in MISSING]
    for number, cell in given:
        if not NUMBER.fullmatch(cell) or math.isinf(float(cell.replace(",", "."))):
            raise ValueError(f"line {number} has {cell!r}, which is not a plain number")
    commas, points = ([(n, cell) for n, cell in given if mark in cell] for mark in ",.")
    if commas and points:
        raise ValueError(
            f"line {commas[0][0]} has {commas[0][1]!r} but others use a point. Use one decimal mark"
        )
    doubtful = commas or (points if separator == ";" else [])
    if doubtful and all(GROUPED.fullmatch(cell) for _, cell in doubtful):
        raise ValueError(
            f"line {doubtful[0][0]} has {doubtful[0][1]!r}, which could be a decimal or thousands. "
            "Save it with commas between cells, decimal points and no thousands marks"
        )
    return np.array(
        [[np.nan if c in MISSING else float(c.replace(",", ".")) for c in r] for r in rows.values()]
    )


def read_pairs(path: str | Path) -> tuple[np.ndarray, np.ndarray]:
    """The columns `on` and `off`. An empty cell, NA or `extinct` is NaN, which drops that seed's pair."""
    text = files.read(path, 2**20).decode("utf-8-sig", errors="replace")
    try:
        on, off = _numbers(*_rows([line.strip(" ") for line in text.splitlines()])).T
    except (ValueError, csv.Error) as error:
        raise WeightbookError(f"Cannot use {path}: {error}.") from None
    return on, off


def write_pairs(path: str | Path, seeds: range, on: np.ndarray, off: np.ndarray) -> Path:
    rows = (f"{seed},{a!r},{b!r}\n" for seed, a, b in zip(seeds, on.tolist(), off.tolist(), strict=True))
    return files.write(path, "seed,on,off\n" + "".join(rows))

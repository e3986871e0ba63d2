"""The header of a table as people save it: under a title, and with any usual separator."""

import csv
from collections.abc import Callable, Iterable
from itertools import islice

SEPARATORS = ",;\t|"
HEADER_WITHIN = 100  # lines


def cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def find_header(
    lines: Iterable[str], is_header: Callable[[list[str]], object], separators: str = SEPARATORS
) -> tuple[int, str, list[str]] | None:
    """Its line number, separator and cells. The separator is the one under which a line is a header:
    counting commas fails on prose."""
    for number, line in enumerate(islice(lines, HEADER_WITHIN), 1):
        for separator in separators:
            if is_header(header := cells(line[:100_000], separator)):
                return number, separator, header
    return None

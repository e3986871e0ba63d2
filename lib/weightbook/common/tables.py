"""A user's table, as people save it: delimited text, Markdown, an Excel workbook or JSON.

`csv`, `openpyxl` and `json` do the parsing. This module finds the header, and keeps each row's line number.
"""

import csv
import io
import json
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from weightbook.common import files
from weightbook.common.errors import WeightbookError

Columns = Mapping[str, Sequence[str]]  # each wanted column, and the lower-case names that it may go by
Lines = Iterator[tuple[int, list[str]]]  # line number, cells

HEADER_WITHIN = 100  # lines
MIN_UNPACKED, EXCEL_ROWS = 2**25, 2**20
RULER = re.compile(r"[-=:+| ]{3,}|```\w*")
MARKDOWN_RULER = re.compile(r"[-:| ]*-[-:| ]*")
BETWEEN_OBJECTS = re.compile(r"(?:[\s,\[\]]|//.*|```\w*)*+")  # with comments, and Markdown's fences
INVISIBLE = re.compile(r"[\0\u200b]|\x1b\[[\d;]*m")  # the last is a terminal's colour code


class Row(NamedTuple):
    line: int  # where it starts; in a workbook, the row's number
    wanted: list[str]  # in the order of `columns`; empty where the row stops short
    cells: list[str]
    header: list[str]  # in lower case
    separator: str  # empty for a workbook or JSON


def tidy(cell: str) -> str:
    """Without what the eye cannot see: extra spaces, invisible characters, and the form of accents."""
    visible = cell if cell.isprintable() else INVISIBLE.sub("", cell)
    return " ".join(unicodedata.normalize("NFC", visible).split())


@contextmanager
def opened(
    path: str | Path, columns: Columns, max_bytes: int, encoding: str = "utf-8", errors: str = "strict"
) -> Iterator[Iterator[Row]]:
    """The rows under the header. A WeightbookError raised while they are used gains the file's name."""
    content = files.read(path, max_bytes)
    try:
        if content.startswith(b"PK\x03\x04"):
            yield _workbook(content, columns, max(max_bytes, MIN_UNPACKED))
        elif content.startswith(b"\xd0\xcf\x11\xe0"):
            raise WeightbookError("it is an old or password-protected workbook. Save it as .xlsx or CSV.")
        else:
            text = _decode(content, encoding, errors)
            yield (_json if re.match(BETWEEN_OBJECTS.pattern + r'\{\s*"', text) else _delimited)(
                text, columns
            )
    except WeightbookError as error:
        raise WeightbookError(f"{path}: {error}") from None


def _decode(content: bytes, encoding: str, errors: str) -> str:
    try:
        text = content.decode(json.detect_encoding(content) if encoding == "utf-8" else encoding, errors)
    except LookupError:
        raise WeightbookError(f"there is no encoding {encoding!r}.") from None
    except UnicodeError:
        raise WeightbookError(
            f"it is not {encoding} text. Save it as .xlsx or CSV UTF-8, or give its encoding, such as cp1252."
        ) from None
    # Files that were joined have a byte-order mark each.
    return text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")


def _names(cells: Iterable[str]) -> list[str]:
    return [tidy(cell).strip("*`").casefold() for cell in cells]


def _locate(cells: Sequence[str], columns: Columns) -> list[int]:
    """Where each wanted column is, if these cells are a header."""
    names, places = _names(cells), []
    for role, accepted in columns.items():
        wanted = (role,) if role in accepted and role in names else accepted
        places.append([at for at, name in enumerate(names) if name in wanted])
    if not all(places):
        return []
    for role, found in zip(columns, places, strict=True):
        if len(found) > 1:
            rivals = " and ".join(repr(cells[at]) for at in found[:2])
            raise WeightbookError(f"both {rivals} could be the {role} column. Rename one.")
    return [at for [at] in places]


def _lacks(where: str, columns: Columns) -> WeightbookError:
    wanted = " and ".join(f"`{'/'.join(names)}`" for names in columns.values())
    return WeightbookError(f"{where} the columns {wanted}. Add those names.")


def _rows(lines: Lines, columns: Columns, separator: str = "") -> Iterator[Row]:
    """The first of `lines` is a header. So may a later one be, in any order: exports get joined."""
    known = {name for names in columns.values() for name in names}
    header: list[str] = []
    for line, cells in lines:
        if not (filled := "".join(cells).strip()) or (len(filled) > len(cells) and RULER.fullmatch(filled)):
            continue
        may_be_header = not header or any(cell.strip(" *`").casefold() in known for cell in cells)
        if may_be_header and (found := _locate(cells, columns)):
            header, places = _names(cells), found
            width = max(at for at, name in enumerate(header, 1) if name)
        elif "".join(cells[width:]).strip() and not cells[0].startswith("# "):
            advice = f" Put quotes round a cell that holds {separator!r}." if separator else ""
            raise WeightbookError(f"line {line} has more cells than the header.{advice}")
        else:
            yield Row(line, [cells[at] if at < len(cells) else "" for at in places], cells, header, separator)


def _delimited(text: str, columns: Columns) -> Iterator[Row]:
    """The separator is the one under which a line is a header: counting commas fails on prose."""
    lines = text.split("\n")
    # Spaces come last, and with one more word at most: "plasticity on and off" is a title.
    for separators in ",;\t|", " ":
        for above, line in enumerate(lines[:HEADER_WITHIN]):
            for separator in separators:
                cells = next(
                    csv.reader([line[:100_000].strip(" ")], delimiter=separator, skipinitialspace=True)
                )
                if (separator == " " and len(cells) > len(columns) + 1) or not _locate(cells, columns):
                    continue
                if separator == "|" and MARKDOWN_RULER.fullmatch("".join(lines[above + 1 : above + 2])):
                    return _rows(_markdown(lines, above), columns)
                if separator != " " or not set(_names(cells)) & {"and", "or", "vs", "vs.", "versus"}:
                    return _rows(_csv(lines, above, separator, len(cells)), columns, separator)
    raise _lacks("there is no header row with", columns)


def _csv(lines: list[str], above: int, separator: str, width: int) -> Lines:
    body = (f"{line.strip(' ')}\n" for line in islice(lines, above, None))
    reader, start = csv.reader(body, delimiter=separator, skipinitialspace=True, strict=True), above

    def is_row(line: str) -> bool:
        in_prose = line.count(f"{separator} ") + (width == 2 and line.endswith(separator))
        return line.count(separator) - in_prose * (separator != "\t") >= width - 1

    try:
        for cells in reader:
            spanned = lines[start : above + reader.line_num]
            if len(spanned) > 1 and all(map(is_row, filter(None, spanned))):
                raise WeightbookError(
                    f"line {start + 1} opens a quote that closes on line {start + len(spanned)}, but each of "
                    "those lines looks like a row. Remove the quote, or put the cell on one line."
                )
            yield start + 1, cells
            start += len(spanned)
    except csv.Error as error:
        raise WeightbookError(f"line {start + 1} cannot be read ({error}). Check its quotes.") from None


def _markdown(lines: list[str], above: int) -> Lines:
    for number, line in enumerate(lines[above:], above + 1):
        if "|" in line and number != above + 2:  # neither prose, nor the ruler under the header
            cells = re.split(r"(?<!\\)\|", line.strip().removeprefix("|"))
            yield number, [cell.replace("\\|", "|") for cell in cells]


def _workbook(content: bytes, columns: Columns, max_unpacked: int) -> Iterator[Row]:
    import openpyxl  # takes 0.2 s

    def lines(sheet: Any) -> Lines:
        sheet.reset_dimensions()  # some writers state them wrongly
        for number, cells in enumerate(islice(sheet.values, EXCEL_ROWS), 1):
            yield number, ["" if cell is None else str(cell) for cell in cells]

    try:
        if sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist()) > max_unpacked:
            raise WeightbookError(f"unpacked, it is over the limit of {max_unpacked >> 20} MiB.")
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions, which we do not read
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            tables = {}
            for sheet in (sheet for sheet in book.worksheets if sheet.sheet_state == "visible"):
                rest = lines(sheet)
                if header := next((r for r in islice(rest, HEADER_WITHIN) if _locate(r[1], columns)), None):
                    tables[sheet.title] = list(chain([header], rest))
    except WeightbookError:
        raise
    except Exception as error:  # a damaged workbook can fail anywhere in zipfile, the XML parser or openpyxl
        raise WeightbookError(f"it is not a readable .xlsx workbook ({error}). Save it as one.") from None
    if not tables:
        raise _lacks("no sheet has a header row with", columns)
    if len(tables) > 1:
        raise WeightbookError(f"the sheets {' and '.join(map(repr, tables))} each hold a table. Keep one.")
    return _rows(iter(*tables.values()), columns)


def _objects(text: str) -> Iterator[tuple[int, Any]]:
    """Each value of JSON Lines, or of an array, with its line. A number stays as it was written."""
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)
    line, start, end = 1, 0, 0
    while (at := BETWEEN_OBJECTS.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        line, start = line + text.count("\n", start, at), at
        try:
            value, end = decoder.raw_decode(text, at)
        except (ValueError, RecursionError):
            raise WeightbookError(f"line {line} does not start a whole JSON object.") from None
        yield line, value
    if text.lstrip().startswith("[") and "]" not in text[end:]:
        raise WeightbookError(f"its JSON array is cut short after line {line}.")


def _json(text: str, columns: Columns) -> Iterator[Row]:
    for line, value in _objects(text):
        records = [value]
        if isinstance(value, dict) and not _locate(list(value), columns):  # such as {"examples": [...]}
            lists = [part for part in value.values() if isinstance(part, list) and part]
            lists = [part for part in lists if isinstance(part[0], dict)]
            records = lists[0] if len(lists) == 1 else records
        for record in records:
            if not isinstance(record, dict) or not (places := _locate(list(record), columns)):
                raise _lacks(f"line {line} does not have", columns)
            values = list(record.values())
            if any(isinstance(values[at], list | dict) for at in places):
                raise WeightbookError(f"line {line} needs a string or a number in each of its columns.")
            cells = [str(cell) if isinstance(cell, str | bool) else "" for cell in values]
            yield Row(line, [cells[at] for at in places], cells, _names(record), "")

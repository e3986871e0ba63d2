"""A user's examples, from a table as a spreadsheet saves it or from JSON Lines."""

import csv
import io
import json
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

from weightbook.common import files, tables
from weightbook.common.errors import WeightbookError

Example = tuple[str, str]  # text, label
Columns = dict[str, tuple[str, ...]]  # the names that the text and the label may go by

MOST_BYTES = 2**28
NAMES = {
    "text": ("text", "query", "utterance", "sentence", "question", "message"),
    "label": ("label", "intent", "category", "class"),
}


def read_examples(
    path: str | Path, text_column: str = "", label_column: str = "", encoding: str = "utf-8"
) -> list[Example]:
    """The (text, label) pairs of a CSV, TSV or JSON Lines file, in its order."""
    given = {"text": text_column, "label": label_column}
    columns = {role: (_tidy(name).casefold(),) if name else NAMES[role] for role, name in given.items()}
    try:
        content = files.read(path, MOST_BYTES).decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise WeightbookError(f"There is no encoding {encoding!r}.") from None
    except UnicodeError:
        raise WeightbookError(
            f"{path} is not {encoding} text. Save it as CSV UTF-8, or give its encoding (such as cp1252)."
        ) from None
    is_json = Path(path).suffix.lower() in (".jsonl", ".json") or content.lstrip().startswith("{")
    read = _json_lines if is_json else _table
    examples = []
    try:
        for line, text, label in read(content, columns):
            examples.append((_tidy(text), _tidy(label)))
            if not all(examples[-1]):
                raise WeightbookError(f"line {line} has no {'label' if examples[-1][0] else 'text'}.")
    except WeightbookError as error:
        raise WeightbookError(f"{path}: {error}") from None
    if not examples:
        raise WeightbookError(f"{path} has no examples.")
    return examples


def _tidy(cell: str) -> str:
    return " ".join(unicodedata.normalize("NFC", cell).split())


def _locate(header: Sequence[str], columns: Columns) -> list[int] | None:
    """Where the text and the label are, if this is a header."""
    names, places = [_tidy(name).casefold() for name in header], []
    for role, accepted in columns.items():
        wanted = (role,) if role in accepted and role in names else accepted
        places.append([at for at, name in enumerate(names) if name in wanted])
    if not all(places):
        return None
    for role, found in zip(columns, places, strict=True):
        if len(found) > 1:
            rivals = " and ".join(repr(header[at]) for at in found[:2])
            raise WeightbookError(
                f"both {rivals} could be the {role}. Rename one, or name the {role} column."
            )
    return [at for [at] in places]


def _lacks(where: str, columns: Columns) -> WeightbookError:
    text, label = ("/".join(names) for names in columns.values())
    return WeightbookError(f"{where} a text ({text}) and a label ({label}). Add those names, or give yours.")


def _table(content: str, columns: Columns) -> Iterator[tuple[int, str, str]]:
    lines = io.StringIO(content, newline=None)
    if not (found := tables.find_header(lines, lambda header: _locate(header, columns))):
        raise _lacks("there is no header row with", columns)
    above, separator, header = found
    places = _locate(header, columns) or []
    rows, line = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True), above + 1
    width = max(at for at, name in enumerate(header, 1) if name.strip())
    try:
        for row in rows:
            if "".join(row[width:]).strip():
                raise WeightbookError(
                    f"line {line} has more cells than the header. Put quotes round a text with {separator!r}."
                )
            if "".join(row).strip() and row != header:  # joined exports repeat their header
                text, label = (row[at] if at < len(row) else "" for at in places)
                yield line, text, label
            line = above + rows.line_num + 1
    except csv.Error as error:
        raise WeightbookError(f"line {line} cannot be read ({error}). Check its quotes.") from None


def _json_lines(content: str, columns: Columns) -> Iterator[tuple[int, str, str]]:
    for line, source in enumerate(io.StringIO(content, newline=None), 1):
        if not source.strip():
            continue
        try:
            record = json.loads(source, parse_int=str, parse_float=str)  # a numbered label is its digits
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise WeightbookError(f"line {line} is not a JSON object. JSON Lines has one on each line.")
        if not (places := _locate(list(record), columns)):
            raise _lacks(f"line {line} does not have", columns)
        text, label = (list(record.values())[at] for at in places)
        if not (isinstance(text, str) and isinstance(label, str)):
            raise WeightbookError(f"line {line} needs a string or a number as its text and as its label.")
        yield line, text, label

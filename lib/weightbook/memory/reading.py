"""A user's examples: a table with a text and a label in each row."""

import re
from collections import Counter
from pathlib import Path

from weightbook.common import tables
from weightbook.common.errors import WeightbookError
from weightbook.memory.checks import Example

MAX_BYTES = 2**28
NAMES = {
    "text": ("text", "query", "utterance", "sentence", "question", "message"),
    "label": ("label", "intent", "category", "class"),
}


def read_examples(
    path: str | Path, text_column: str = "", label_column: str = "", encoding: str = "utf-8"
) -> list[Example]:
    """The (text, label) pairs of a CSV, TSV, Markdown, .xlsx or JSON file, in its order."""
    return [(text, label) for _, text, label in numbered_examples(path, text_column, label_column, encoding)]


def numbered_examples(
    path: str | Path, text_column: str = "", label_column: str = "", encoding: str = "utf-8"
) -> list[tuple[int, str, str]]:
    """(line, text, label) for each example. A label that is spelt in several ways takes the commonest."""
    given = {"text": text_column, "label": label_column}
    columns = {role: (tables.tidy(name).casefold(),) if name else NAMES[role] for role, name in given.items()}
    examples = []
    with tables.opened(path, columns, MAX_BYTES, encoding) as rows:
        for row in rows:
            text, label = map(tables.tidy, row.wanted)
            if not (text and label):
                raise WeightbookError(f"line {row.line} has no {'label' if text else 'text'}.")
            examples.append((row.line, text, label))
        if not examples:
            raise WeightbookError("it has no examples.")
    commonest: dict[str, str] = {}
    spellings = Counter(label for _, _, label in examples).most_common()
    spelt = {label: commonest.setdefault(_whatever_the_spelling(label), label) for label, _ in spellings}
    return [(line, text, spelt[label]) for line, text, label in examples]


def _whatever_the_spelling(label: str) -> str:
    """`Lost card`, `lost_card` and `LOST-CARD` are one label, as are `3` and `3.0`. `a` and `A` are two."""
    label = re.sub(r"^(\d+)\.0$", r"\1", label)
    return label if len(label) == 1 else re.sub(r"(?<=\w)[ _-](?=[^\W\d])", " ", label).casefold()

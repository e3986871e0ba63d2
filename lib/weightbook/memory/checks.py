"""What a memory accepts as a text and as a label."""

from collections.abc import Iterable

import numpy as np

from weightbook.common.errors import WeightbookError
from weightbook.memory.reader import MAX_LABEL, MAX_TEXT

Example = tuple[str, str]  # text, label


def check_text(text: str, blank: bool = False) -> None:
    if not isinstance(text, str):
        raise WeightbookError(f"A text must be a string, not {text!r:.60}.")
    if len(text) > MAX_TEXT:
        raise WeightbookError(f"A text may have {MAX_TEXT:,} characters, and this has {len(text):,}.")
    if not blank and (not text or text.isspace()):
        raise WeightbookError("The text is empty, so there is nothing to learn from.")


def check_label(label: str) -> None:
    if not isinstance(label, str) or not label.strip():
        raise WeightbookError(f"A label must be a string that is not empty, not {label!r:.60}.")
    try:
        length = len(label.encode())
    except UnicodeEncodeError:
        raise WeightbookError(f"The label {label!r:.60} is not valid Unicode.") from None
    if length > MAX_LABEL:
        raise WeightbookError(f"A label may have {MAX_LABEL} bytes; {label!r:.60} has {length:,}.")


def checked(examples: Iterable[Example], places: Iterable[int] = (), place: str = "Example") -> list[Example]:
    """The examples as pairs, or an error that names the one refused: by count, or by its `places`."""
    pairs, seen = list[Example](), set[str]()
    for example in examples:
        try:
            if not isinstance(example, (tuple, list, np.ndarray)) or len(example) != 2:
                raise WeightbookError(f"It must be a pair of text and label, not {example!r:.60}.")
            text, label = example
            check_text(text)
            if not (isinstance(label, str) and label in seen):
                check_label(label)
                seen.add(label)
        except WeightbookError as error:
            number = list(places)[len(pairs)] if places else len(pairs) + 1
            raise WeightbookError(f"{place} {number:,}: {error} Nothing was learnt.") from None
        pairs.append((text, label))
    return pairs

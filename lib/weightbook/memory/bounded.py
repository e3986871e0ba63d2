"""`BoundedMemory`: corrections learnt one at a time, in a file that never outgrows its budget."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np

from weightbook.common import files
from weightbook.common.errors import WeightbookError, whole_number
from weightbook.memory import wbm, words
from weightbook.memory.fast import links

LONGEST_TEXT = 20_000  # characters
PAIRS_FROM = 48_000  # bytes; in a smaller budget, pairs of words crowd out more than they add
BATCH = 1024  # texts hashed at a time


class BoundedMemory:
    """A text classifier that starts with no words and no labels, and whose file is its whole state.

    >>> memory = BoundedMemory(budget_bytes=6596)
    >>> memory.correct("where is my card", "card_arrival")
    >>> memory.predict("my card has not come")
    'card_arrival'
    """

    def __init__(self, budget_bytes: int = 22_947, seed: int = 0) -> None:
        self._budget = whole_number("budget_bytes", budget_bytes, wbm.LEAST_BUDGET, wbm.MOST_BUDGET)
        self._seed = whole_number("seed", seed, 0, 2**32 - 1)
        self._episodes = 0
        self._hashing = self._seed, wbm.slots(self._budget), self._budget >= PAIRS_FROM
        self._table = links.empty(wbm.slots(self._budget), wbm.capacity(self._budget, 1, 0))
        self._labels: list[str] = []
        self._numbers: dict[str, int] = {}
        self._store(wbm.Names.of([]))

    @property
    def budget_bytes(self) -> int:
        return self._budget

    @property
    def labels(self) -> list[str]:
        """The labels that it holds now."""
        return list(self._labels)

    def correct(self, text: str, label: str) -> None:
        """Learn that `text` means `label`."""
        _check_text(text)
        if not (isinstance(label, str) and label in self._numbers):
            _check_label(label)
            self._admit(label)
        self._practise(*words.cues((text,), *self._hashing), [self._numbers[label]])

    def learn(self, examples: Iterable[tuple[str, str]]) -> list[str | None]:
        """`predict`, then `correct`, for each (text, label), only faster. Returns the predictions.

        If any example is refused, none is learnt.
        """
        texts, labels = _checked(examples)
        answers: list[str | None] = []
        for first, cues, bounds in self._batches(texts):
            done, waiting = 0, list[int]()
            for at, label in enumerate(labels[first : first + BATCH]):
                if label in self._numbers:
                    waiting.append(self._numbers[label])
                    continue
                answers += self._named(self._practise(cues, bounds[done:], waiting))
                answers += self._answer(cues, bounds[at : at + 2])[0]  # before the label pushes another out
                self._admit(label)
                self._practise(cues, bounds[at:], [self._numbers[label]])
                done, waiting = at + 1, []
            answers += self._named(self._practise(cues, bounds[done:], waiting))
        return answers

    def predict(self, text: str, min_confidence: float = 0.0) -> str | None:
        """The best label; None if no word of `text` points to one, or it is less sure than asked."""
        if not 0 <= min_confidence <= 1:
            raise WeightbookError(f"min_confidence must be from 0 to 1, not {min_confidence!r}.")
        _check_text(text, blank=True)
        [label], [total] = self._answer(*words.cues((text,), *self._hashing))
        return label if links.ODDS[0] / total >= min_confidence else None

    def answers(self, texts: Iterable[str]) -> tuple[list[str | None], np.ndarray]:
        """For many texts: the best label of each, and a confidence in it from 0 to 1."""
        if isinstance(texts, str):
            raise WeightbookError("`answers` takes a list of texts. For one text, use `predict`.")
        texts = list(texts)
        for text in texts:
            _check_text(text, blank=True)
        found = [self._answer(cues, bounds) for _, cues, bounds in self._batches(texts)]
        labels = [label for batch, _ in found for label in batch]
        totals = np.array([total for _, batch in found for total in batch])
        return labels, links.ODDS[0] / totals * [label is not None for label in labels]

    def status(self, include_size: bool = True) -> dict[str, Any]:
        """Its counts and, as the report's `serialized_bytes`, the size of its file."""
        held = int(self._table.counts[links.LINKS])
        counts = {"episodes": self._episodes, "labels": len(self._labels), "links": held}
        parts = wbm.sizes(self._budget, len(self._labels), len(self._names), held)
        return counts | ({"serialized_bytes": sum(parts.values()), "parts": parts} if include_size else {})

    def to_bytes(self) -> bytes:
        recency = self._table.last[: len(self._labels)].argsort().argsort()
        state = self._episodes, self._labels, self._names, recency, links.listed(self._table)
        return wbm.encode(wbm.Contents(self._budget, self._seed, *state))

    @classmethod
    def from_bytes(cls, data: bytes, source: str = "This memory") -> Self:
        contents = wbm.decode(data, source)
        memory = cls(contents.budget, contents.seed)
        memory._episodes = contents.episodes
        memory._replace(contents.labels, contents.recency, contents.links)
        memory._store(contents.names)
        return memory

    def save(self, path: str | Path) -> Path:
        """Write the file whole or not at all."""
        return files.write(path, self.to_bytes())

    @classmethod
    def load(cls, path: str | Path) -> Self:
        return cls.from_bytes(files.read(path, wbm.MOST_BUDGET), str(path))

    def __repr__(self) -> str:
        held = "{labels:,} labels from {episodes:,} episodes in {serialized_bytes:,}".format(**self.status())
        return f"<BoundedMemory: {held} of {self._budget:,} bytes>"

    def _batches(self, texts: list[str]) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        for first in range(0, len(texts), BATCH):
            yield first, *words.cues(texts[first : first + BATCH], *self._hashing)

    def _named(self, numbers: np.ndarray) -> list[str | None]:
        return [self._labels[number] if number >= 0 else None for number in numbers.tolist()]

    def _answer(self, cues: np.ndarray, bounds: np.ndarray) -> tuple[list[str | None], list[int]]:
        out = np.empty((2, len(bounds) - 1), np.int64)
        links.answer(self._table, cues, bounds, len(self._labels), out)
        return self._named(out[0]), out[1].tolist()

    def _practise(self, cues: np.ndarray, bounds: np.ndarray, truths: list[int]) -> np.ndarray:
        numbers = np.array(truths, np.int64)
        state = len(self._labels), self._capacity, self._episodes, self._seed
        links.learn(self._table, cues, bounds, numbers, *state)
        self._episodes += len(truths)
        return numbers

    def _admit(self, label: str) -> None:
        """Add a label. While labels take over half the budget, the eighth corrected longest ago goes."""

        def crowded(names: wbm.Names) -> bool:
            count = len(self._labels) + 1
            return count > links.MOST_LABELS or len(names) + 3 * count // 2 > self._budget // 2

        names = self._names.plus(label)
        if crowded(names) or len(names.plain) > len(names.packed) // 16:
            names = wbm.Names.of([*self._labels, label])
        while crowded(names):
            count, table = len(self._labels), links.listed(self._table)
            kept = np.sort(self._table.last[:count].argsort()[1 + count // 8 :])
            renumbered = np.full(count, -1)
            renumbered[kept] = np.arange(len(kept))
            table[1] = renumbered[table[1]]
            self._replace([self._labels[n] for n in kept], self._table.last[kept], table[:, table[1] >= 0])
            names = wbm.Names.of([*self._labels, label])
        self._numbers[label] = len(self._labels)
        self._labels.append(label)
        self._store(names)

    def _replace(self, labels: list[str], last: np.ndarray, table: np.ndarray) -> None:
        self._labels, self._numbers = labels, {label: number for number, label in enumerate(labels)}
        self._table.last[: len(labels)] = last
        links.refill(self._table, table)

    def _store(self, names: wbm.Names) -> None:
        self._names, self._capacity = names, wbm.capacity(self._budget, len(self._labels), len(names))


def _check_text(text: str, blank: bool = False) -> None:
    if not isinstance(text, str):
        raise WeightbookError(f"A text must be a string, not {text!r:.60}.")
    if len(text) > LONGEST_TEXT:
        raise WeightbookError(f"A text may have {LONGEST_TEXT:,} characters, and this has {len(text):,}.")
    if not blank and (not text or text.isspace()):
        raise WeightbookError("The text is empty, so there is nothing to learn from.")


def _check_label(label: str) -> None:
    if not isinstance(label, str) or not label.strip():
        raise WeightbookError(f"A label must be a string that is not empty, not {label!r:.60}.")
    try:
        length = len(label.encode())
    except UnicodeEncodeError:
        raise WeightbookError(f"The label {label!r:.60} is not valid Unicode.") from None
    if length > wbm.LONGEST_LABEL:
        raise WeightbookError(f"A label may have {wbm.LONGEST_LABEL} bytes; {label!r:.60} has {length:,}.")


def _checked(examples: Iterable[tuple[str, str]]) -> tuple[list[str], list[str]]:
    texts, labels, seen = list[str](), list[str](), set[str]()
    for example in examples:
        try:
            if not isinstance(example, tuple | list | np.ndarray) or len(example) != 2:
                raise WeightbookError(f"It must be a pair of text and label, not {example!r:.60}.")
            text, label = example
            _check_text(text)
            if not (isinstance(label, str) and label in seen):
                _check_label(label)
                seen.add(label)
        except WeightbookError as error:
            raise WeightbookError(f"Example {len(texts) + 1:,}: {error} Nothing was learnt.") from None
        texts.append(text)
        labels.append(label)
    return texts, labels

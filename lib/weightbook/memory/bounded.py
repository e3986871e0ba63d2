"""`BoundedMemory`: a text classifier that goes on learning, in a file that never outgrows its budget."""

import bisect
import difflib
from collections import Counter
from collections.abc import Iterable, Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any, Self

import numpy as np

from weightbook.common import devices, files
from weightbook.common.errors import WeightbookError, whole_number
from weightbook.memory import correcting, fitting, notices, reader, wbm, words
from weightbook.memory.checks import Example, check_label, check_text, checked
from weightbook.memory.fast import links

FEW = 10  # examples under one in this many of those learnt before are taken as corrections, with no new fit
BATCH = 1024  # texts hashed at a time


class BoundedMemory:
    """A text classifier that starts with no words and no labels, and whose file is its whole state.

    >>> memory = BoundedMemory(budget_bytes=6596)
    >>> memory.correct("where is my card", "card_arrival")
    >>> memory.predict("my card has not come")
    'card_arrival'
    """

    def __init__(self, budget_bytes: int = 22_947, seed: int = 0) -> None:
        self._budget = whole_number("budget_bytes", budget_bytes, reader.MIN_BUDGET, reader.MAX_BUDGET)
        self._hashing = reader.hashing(self._budget, whole_number("seed", seed, 0, 2**32 - 1))
        self._episodes, self._plain, self._conflicts = 0, devices.plain(), notices.Conflicts(self._hashing)
        room = self._hashing.slots, wbm.capacity(self._budget, 1, 0)
        self._links = correcting.Links() if self._plain else links.Links(*room)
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
        """Learn that `text` means `label`. A `LearningWarning` says if it cannot, or has to drop labels."""
        check_text(text)
        cues, bounds, bags = words.cues((text,), self._hashing, self._plain)
        dropped = []
        if not (isinstance(label, str) and label in self._numbers):
            check_label(label)
            dropped = self._admit(label)
        _, missed = self._practise(cues, bounds, [(text, label)])
        conflict = self._conflicts.meet(bags.item(), text, label)
        if dropped or missed or conflict:
            notices.report(self._budget, self._labels, dropped, missed, [conflict] if conflict else [])

    def learn(self, examples: Iterable[Example], *, in_order: bool = False) -> list[str | None]:
        """Learn many (text, label) pairs together, so that their order makes no difference.

        With `in_order`, they are a stream instead: the same as `correct` on each, only faster. Returns the
        answer given to each before it was learnt. If any is refused, none is learnt, and a `LearningWarning`
        says what could not be.
        """
        pairs, before = checked(examples), self.labels
        if in_order:
            answers, missed, conflicts = self._follow(pairs)
        else:
            answers = self.answers(text for text, _ in pairs)[0] if before else [None] * len(pairs)
            state = before, self._names, self._recency(), self._links.listed()
            try:
                missed, conflicts = self._absorb(pairs) if pairs else ([], [])
            except (KeyboardInterrupt, MemoryError):
                self._replace(*state)
                raise
        wanted = dict.fromkeys([*(label for _, label in pairs), *before])
        dropped = [label for label in wanted if label not in self._numbers]
        notices.report(self._budget, self._labels, dropped, missed, conflicts)
        return answers

    def predict(self, text: str, min_confidence: float = 0.0) -> str | None:
        """The best label; None if no word of `text` points to one, or it is less sure than asked."""
        if not 0 <= min_confidence <= 1:
            raise WeightbookError(f"min_confidence must be from 0 to 1, not {min_confidence!r}.")
        check_text(text, blank=True)
        [label], [total] = self._answer((text,))
        return label if label and reader.ODDS[0] / total >= min_confidence else None

    def answers(self, texts: Iterable[str]) -> tuple[list[str | None], np.ndarray]:
        """For many texts: the best label of each, and a confidence in it from 0 to 1."""
        if isinstance(texts, str):
            raise WeightbookError("`answers` takes a list of texts. For one text, use `predict`.")
        texts = list(texts)
        for text in texts:
            check_text(text, blank=True)
        found = [self._answer(texts[first : first + BATCH]) for first in range(0, len(texts), BATCH)]
        labels = [label for batch, _ in found for label in batch]
        totals = np.array([total for _, batch in found for total in batch])
        return labels, reader.ODDS[0] / totals * [label is not None for label in labels]

    def explain(self, text: str, top: int = 3) -> list[reader.Explanation]:
        """The answer and its nearest rivals, each with its score and the votes of the words that gave it."""
        check_text(text, blank=True)
        rows = {cue: self._links.row(cue) for _, cue in reader.cues(text, self._hashing)}
        view = reader.Memory(self._hashing, self._labels, self._recency().tolist(), rows)
        return view.explain(text, whole_number("top", top, 1, reader.MAX_LABELS))

    def rename(self, old: str, new: str) -> None:
        """Give a label another name. If a label has that name already, the two become one."""
        self._require(old)
        check_label(new)
        labels = list(dict.fromkeys(new if label == old else label for label in self._labels))
        if len(wbm.Names.of(labels)) > self._budget // 2:
            raise WeightbookError(f"With {new!r:.60}, the names need more than half of the budget.")
        self._relabel(labels, {old: new})
        self._conflicts.relabel(old, new)

    def forget(self, label: str) -> None:
        """Drop a label and its links."""
        self._require(label)
        self._relabel([other for other in self._labels if other != label])
        self._conflicts.relabel(label, None)

    def status(self, include_size: bool = True) -> dict[str, Any]:
        """Its counts and, as the report's `serialized_bytes`, the size of its file."""
        counts = {"episodes": self._episodes, "labels": len(self._labels), "links": len(self._links)}
        parts = wbm.sizes(self._budget, len(self._labels), len(self._names), len(self._links))
        return counts | ({"serialized_bytes": sum(parts.values()), "parts": parts} if include_size else {})

    def to_bytes(self) -> bytes:
        state = self._episodes, self._labels, self._names, self._recency(), self._links.listed()
        return wbm.encode(wbm.Contents(self._budget, self._hashing.seed, *state))

    @classmethod
    def from_bytes(cls, data: bytes, source: str = "this memory") -> Self:
        contents = wbm.decode(data, source)
        memory = cls(contents.budget, contents.seed)
        memory._episodes = contents.episodes
        memory._replace(contents.labels, contents.names, contents.recency, contents.links)
        return memory

    def save(self, path: str | Path) -> Path:
        """Write the file whole or not at all."""
        return files.write(path, self.to_bytes())

    @classmethod
    def load(cls, path: str | Path) -> Self:
        return cls.from_bytes(files.read(path, reader.MAX_BUDGET), str(path))

    def __repr__(self) -> str:
        held = "{labels:,} labels from {episodes:,} episodes in {serialized_bytes:,}".format(**self.status())
        return f"<BoundedMemory: {held} of {self._budget:,} bytes>"

    def _named(self, numbers: list[int]) -> list[str | None]:
        return [self._labels[number] if number >= 0 else None for number in numbers]

    def _recency(self) -> np.ndarray:
        return self._links.last[: len(self._labels)].argsort().argsort()

    def _latest_first(self) -> list[str]:
        return [self._labels[n] for n in self._recency().argsort()[::-1].tolist()]

    def _answer(self, texts: Sequence[str]) -> tuple[list[str | None], list[int]]:
        cues, bounds, _ = words.cues(texts, self._hashing, self._plain)
        best, totals = self._links.answer(cues, bounds, len(self._labels)).tolist()
        return self._named(best), totals

    def _practise(
        self, cues: np.ndarray, bounds: np.ndarray, examples: list[Example]
    ) -> tuple[list[int], list[str]]:
        """Correct with labels that it holds. Returns the answers before, and the texts still wrong after."""
        truths = [self._numbers[label] for _, label in examples]
        state = len(self._labels), self._capacity, self._episodes, self._hashing.seed
        self._episodes += len(truths)
        try:
            before, after = self._links.learn(cues, bounds, truths, state).tolist()
        except KeyboardInterrupt:  # while compiling, before links have made room for a new name
            self._relabel(self._labels)
            raise
        if after == truths:
            return before, []
        return before, [examples[n][0] for n in np.flatnonzero(np.not_equal(after, truths))]

    def _follow(self, examples: list[Example]) -> tuple[list[str | None], list[str], list[str]]:
        """`correct` on each in turn. Returns the answers before, the texts wrong after, and conflicts."""
        answers, missed, conflicts = list[str | None](), list[str](), list[str]()

        def practise(first: int, end: int) -> list[str | None]:
            before, wrong = self._practise(cues, bounds[first:], batch[first:end])
            missed.extend(wrong)
            return self._named(before)

        for offset in range(0, len(examples), BATCH):
            batch, done = examples[offset : offset + BATCH], 0
            cues, bounds, bags = words.cues([text for text, _ in batch], self._hashing, self._plain)
            conflicts += filter(None, map(self._conflicts.meet, bags.tolist(), *zip(*batch, strict=True)))
            for at, (text, label) in enumerate(batch):
                if label not in self._numbers:
                    answers += practise(done, at) + self._answer((text,))[0]  # before it pushes another out
                    self._admit(label)
                    practise(at, done := at + 1)
            answers += practise(done, len(batch))
        return answers, missed, conflicts

    def _absorb(self, examples: list[Example]) -> tuple[list[str], list[str]]:
        """Learn the examples as a set. Returns the texts still wrong after a correction, and conflicts."""
        rng = np.random.default_rng([self._hashing.seed, self._episodes])
        rehearsed = min(self._episodes // max(len(self._labels), 1), fitting.MAX_REHEARSED)
        refit = FEW * len(examples) >= rehearsed * len(self._labels)
        self._welcome(Counter(map(itemgetter(1), examples)))
        kept = [example for example in examples if example[1] in self._numbers]
        cues, bounds, bags = words.cues([text for text, _ in kept], self._hashing, self._plain)
        truths = np.array([self._numbers[label] for _, label in kept])
        # Sorted by their content first, so that the shuffle does not depend on the order they came in.
        order, missed = rng.permutation(np.lexsort((truths, bags))), list[str]()
        lessons = fitting.Lessons(cues, bounds, truths).taken(order)
        if refit:
            spare = self._capacity // correcting.SLACK  # so that the first corrections displace nothing
            room = len(self._labels), self._hashing.slots, self._capacity - spare
            self._links.refill(fitting.fit(lessons, self._links.listed(), rehearsed, *room, rng))
            self._episodes += len(kept)
        else:
            _, missed = self._practise(lessons.cues, lessons.bounds, [kept[n] for n in order])
        return missed, self._conflicts.among(bags, truths, kept)

    def _welcome(self, counts: Counter[str]) -> None:
        """Hold as many labels as fit: of these, the commonest first, then the most recent of the others."""
        others = [label for label in self._latest_first() if label not in counts]
        ranked = sorted(counts, key=lambda label: (-counts[label], label)) + others
        if not wbm.fit(self._budget, ranked):
            counted = range(1, min(len(ranked), reader.MAX_LABELS + 1))
            most = bisect.bisect(counted, False, key=lambda n: not wbm.fit(self._budget, ranked[:n]))
            ranked = ranked[:most]
        self._relabel(sorted(ranked))
        self._links.last[[self._numbers[label] for label in ranked]] = np.arange(len(ranked))[::-1]

    def _require(self, label: str) -> None:
        check_label(label)
        if label not in self._numbers:
            hints = (f" Did you mean {near!r}?" for near in difflib.get_close_matches(label, self._labels))
            raise WeightbookError(f"The memory has no label {label!r:.60}.{next(hints, '')}")

    def _admit(self, label: str) -> list[str]:
        """Add a label. While the names do not fit, drop and return the eighth corrected longest ago."""
        labels, names, dropped = [*self._labels, label], self._names.plus(label), list[str]()
        if len(names.plain) > len(names.packed) // 16:
            names = wbm.Names.of(labels)
        if wbm.holds(self._budget, len(labels), names):
            self._labels, self._numbers[label] = labels, len(self._labels)
            self._store(names)
        else:
            labels = [*self._latest_first()[::-1], label]
            while not wbm.fit(self._budget, labels):
                stale = 1 + (len(labels) - 1) // 8
                dropped, labels = dropped + labels[:stale], labels[stale:]
            self._relabel(sorted(labels))
        self._links.last[self._numbers[label]] = self._episodes
        return dropped

    def _relabel(self, labels: list[str], renamed: dict[str, str] | None = None) -> None:
        """Hold just these labels. Merged links keep the greater strength. If room shrinks, weak ones go."""
        numbers, names = {label: n for n, label in enumerate(labels)}, wbm.Names.of(labels)
        moved = np.array([numbers.get((renamed or {}).get(old, old), -1) for old in self._labels], np.int64)
        last = np.zeros(len(labels), np.int64)
        np.maximum.at(last, moved[moved >= 0], self._recency()[moved >= 0])
        cue, label, strength = self._links.listed()
        packed = np.sort(((cue * reader.MAX_LABELS + moved[label]) << 4 | strength)[moved[label] >= 0])
        packed = packed[np.diff(packed >> 4, append=-1) != 0]
        packed = packed[fitting.largest(packed & 15, wbm.capacity(self._budget, len(labels), len(names)))]
        table = np.array([*np.divmod(packed >> 4, reader.MAX_LABELS), packed & 15])
        self._replace(labels, names, last, table)

    def _replace(self, labels: list[str], names: wbm.Names, last: np.ndarray, table: np.ndarray) -> None:
        self._labels, self._numbers = labels, {label: number for number, label in enumerate(labels)}
        self._links.last[: len(labels)] = last
        self._links.refill(table)
        self._store(names)

    def _store(self, names: wbm.Names) -> None:
        self._names, self._capacity = names, wbm.capacity(self._budget, len(self._labels), len(names))

"""Telling the caller what a memory could not learn."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from weightbook.memory import reader, wbm

REMEMBERED = 1024  # latest examples that a correction is compared with


class LearningWarning(UserWarning):
    """The memory learnt what it could, and this says what it could not."""


def report(budget: int, held: list[str], dropped: list[str], missed: list[str], conflicts: list[str]) -> None:
    """Warn of labels dropped, of texts whose correction did not take effect, and of conflicts."""
    messages, total = [], len(held) + len(dropped)
    if dropped:
        lost = f"The memory has dropped {len(dropped):,} of {total:,} labels: {quoted(dropped)}."
        need = (
            f"Keeping all takes at least {wbm.least_budget(held + dropped):,} bytes, and it has {budget:,}."
        )
        messages.append(
            f"{lost} {need if total <= reader.MAX_LABELS else f'It holds {reader.MAX_LABELS:,} at most.'}"
        )
    if missed:
        messages.append(
            f"The correction of {quoted(missed)} did not take effect, because one text may change only a few "
            "links. Correct with just the words that matter, or raise the budget."
        )
    if conflicts:
        messages.append(conflicts[0] + f" There are {len(conflicts):,} such pairs." * (len(conflicts) > 1))
    for message in messages:
        warnings.warn(message, LearningWarning, stacklevel=3)  # the line that called `correct` or `learn`


@contextmanager
def collected() -> Iterator[list[str]]:
    """A list that, on leaving, holds what a memory warned of meanwhile. Those warnings are not shown."""
    said: list[str] = []
    with warnings.catch_warnings(record=True, action="always", category=LearningWarning) as caught:
        yield said
    said += [str(warning.message) for warning in caught or ()]


def quoted(texts: Iterable[str], shown: int = 3) -> str:
    texts = [repr(text if len(text) <= 60 else text[:59] + "…") for text in texts]
    return ", ".join(texts[:shown]) + (f" and {len(texts) - shown:,} more" if len(texts) > shown else "")


class Conflicts:
    """Finds examples with the same cues and different labels. It changes no answer, and is not saved."""

    def __init__(self, how: reader.Hashing) -> None:
        self.how = how
        self.latest: dict[int, tuple[str, str]] = {}  # by the hash of their cues

    def meet(self, bag: int, text: str, label: str) -> str | None:
        """A sentence, if an earlier example conflicts. The same words taught again are a change of mind."""
        other, self.latest[bag] = self.latest.pop(bag, None), (text, label)
        self._trim()
        return other and self._describe(other, (text, label), same_is_fine=True)

    def among(self, bags: np.ndarray, truths: np.ndarray, examples: list[tuple[str, str]]) -> list[str]:
        """A sentence for each conflict among examples that are learnt together."""
        order = bags.argsort(kind="stable")
        alike = np.flatnonzero((np.diff(bags[order]) == 0) & (np.diff(truths[order]) != 0))
        found = [self._describe(examples[order[n]], examples[order[n + 1]], False) for n in alike]
        for n in np.flatnonzero(np.isin(bags, list(self.latest))):
            found.append(self._describe(self.latest[bags[n]], examples[n], True))
        self.latest.update(zip(bags[-REMEMBERED:].tolist(), examples[-REMEMBERED:], strict=True))
        self._trim()
        return list(filter(None, found))

    def relabel(self, old: str, new: str | None) -> None:
        renamed = {bag: (text, new if label == old else label) for bag, (text, label) in self.latest.items()}
        self.latest = {bag: (text, label) for bag, (text, label) in renamed.items() if label is not None}

    def _trim(self) -> None:
        if len(self.latest) > 2 * REMEMBERED:
            self.latest = dict(list(self.latest.items())[-REMEMBERED:])

    def _describe(self, one: tuple[str, str], two: tuple[str, str], same_is_fine: bool) -> str | None:
        if one[1] == two[1]:
            return None
        cues, others = reader.cues(one[0], self.how), reader.cues(two[0], self.how)
        if (cues == others and same_is_fine) or sorted(c for _, c in cues) != sorted(c for _, c in others):
            return None
        first, second = (f"{quoted([text])} ({label})" for text, label in (one, two))
        said = f"The memory cannot tell {first} from {second}, and gives both one answer."
        if cues != others and sorted(cues) == sorted(others) and not self.how.pairs:
            said += f" They differ only in word order, which it sees from {reader.PAIRS_FROM:,} bytes."
        return said

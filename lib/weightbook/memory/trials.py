"""How well a memory does on a set of examples, and what budget they need."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from weightbook.common.errors import WeightbookError
from weightbook.memory import notices, reader, streams, wbm
from weightbook.memory.bounded import BoundedMemory
from weightbook.memory.checks import Example, checked
from weightbook.memory.reading import numbered_examples
from weightbook.workbook import intervals

NEARLY = 0.02  # of accuracy: a budget is enough when the best that was tried gains no more than this


def read(path: str | Path, *columns_and_encoding: str) -> list[Example]:
    """`read_examples`, with any example that a memory would refuse named by its line."""
    rows = numbered_examples(path, *columns_and_encoding)
    try:
        return checked([row[1:] for row in rows], [row[0] for row in rows], "line")
    except WeightbookError as error:
        raise WeightbookError(f"{path}: {error}") from None


def taught(examples: Iterable[Example], budget: int, seed: int, in_order: bool = False) -> BoundedMemory:
    """A new memory that has learnt these, and has been saved and loaded. Its warnings are not shown."""
    memory = BoundedMemory(budget, seed)
    with notices.collected():
        memory.learn(examples, in_order=in_order)
    return BoundedMemory.from_bytes(memory.to_bytes())


def right(memory: BoundedMemory, test: list[Example]) -> np.ndarray:
    answers, _ = memory.answers(text for text, _ in test)
    return np.array([answer == label for answer, (_, label) in zip(answers, test, strict=True)], bool)


def saved(memory: BoundedMemory, folder: Path) -> Path:
    return memory.save(folder / file_name(memory))


def file_name(memory: BoundedMemory) -> str:
    """With its checksum, so that it replaces no other memory."""
    return f"memory-{memory.to_bytes()[-4:].hex()}.wbm"


@dataclass(frozen=True)
class Assessment:
    stream: streams.Stream
    memory: BoundedMemory  # of all the examples that it was made from
    warnings: list[str]
    budgets: list[int]  # its own, and some doublings of the least that holds the labels
    rights: dict[int, np.ndarray]  # by budget, which of `stream.test` a memory of `stream.train` gets right

    @property
    def right(self) -> np.ndarray | None:
        """At the memory's own budget. None if nothing could be held out."""
        return self.rights.get(self.memory.budget_bytes)

    @property
    def least(self) -> int:
        return wbm.least_budget(self.stream.labels)

    @property
    def enough(self) -> int:
        """The smallest budget tried that keeps every label and is nearly as good as the best."""
        scores = {budget: marks.mean() for budget, marks in self.rights.items() if budget >= self.least}
        return min(budget for budget in scores if scores[budget] >= max(scores.values()) - NEARLY)

    @property
    def headline(self) -> str:
        score = "no score" if self.right is None else f"{self.right.mean():.1%} right"
        kept = f"{len(self.memory.labels):,} of its {len(self.stream.labels):,} labels"
        return f"{self.stream.name} in {self.memory.budget_bytes:,} bytes: {score}, with {kept}"

    def __str__(self) -> str:
        lines = [f"{self.headline}."]
        if self.right is None:
            lines += [
                "Nothing could be held out for a test: that takes five texts, and labels with two or more."
            ]
            lines += [f"Its labels need at least {self.least:,} bytes."]
        else:
            low, high = intervals.estimate(self.right).interval or (0, 1)
            lines += [
                f"That is on {len(self.right):,} texts held out from a trial memory with the same budget "
                f"(95% interval: {low:.1%} to {high:.1%}).",
                f"Always giving the commonest label scores {self.stream.majority_share:.1%}.",
                f"Its labels need at least {self.least:,} bytes. {self.enough:,} bytes score "
                f"{self.rights[self.enough].mean():.1%}, within {100 * NEARLY:.0f} points of the best tried.",
            ]
        return "\n".join([*lines, *self.warnings])


def assess(stream: streams.Stream, examples: list[Example], budget: int, seed: int) -> Assessment:
    """A memory of all the `examples`, and trials on `stream` at its budget and at others."""
    memory = BoundedMemory(budget, seed)
    with notices.collected() as warnings:
        memory.learn(examples)
    least = wbm.least_budget(stream.labels)
    budgets = sorted({budget, *(min(least * 2**n, reader.MAX_BUDGET) for n in range(7))})
    rights = {b: right(taught(stream.train, b, seed), stream.test) for b in budgets if stream.test}
    return Assessment(stream, memory, warnings, budgets, rights)

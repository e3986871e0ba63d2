"""What is learnt: the report's curricula, CLINC150, a synthetic stream, or a user's file."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from weightbook.memory import reader
from weightbook.memory.checks import Example
from weightbook.memory.organs import Episode
from weightbook.workbook import data

CLINC150 = "clinc150/data_full.json"

# The report gives the form of its episodes but not their words, so these are ours.
CURRICULUM = (
    Episode("What is the capital of Australia?", "Sydney", "No, the capital is Canberra.", "canberra"),
    Episode("Which planet is the hottest?", "Mercury", "No, Venus is hotter.", "venus"),
    Episode("Which metal is liquid in a room?", "Lead", "No, that metal is mercury.", "mercury"),
    Episode("What is the largest organ?", "The liver", "No, skin is larger.", "skin"),
)
# Two corpora for A1, each with 8 episodes to train on and then 4 held out.
A1_SHARED_WORDS = (  # the held-out corrections are worded like the others
    *CURRICULUM,
    Episode("How many legs has a spider?", "Eight", "Yes, right.", "eight", "accepted"),
    Episode("Who painted the Night Watch?", "Vermeer", "Wrong painter, try again.", "hals", "failed"),
    Episode("Which gas do leaves take in?", "Argon", "No, carbon dioxide.", "dioxide"),
    Episode("Will it rain next month?", "Perhaps", "Nobody can say.", "perhaps", "unknown"),
    Episode("What is the capital of Canada?", "Toronto", "No, the capital is Ottawa.", "ottawa"),
    Episode("How many sides has a hexagon?", "Six", "Yes, right.", "six", "accepted"),
    Episode("Which planet is the largest?", "Saturn", "No, Jupiter is larger.", "jupiter"),
    Episode("Who wrote Middlemarch?", "Austen", "Wrong author, try again.", "gaskell", "failed"),
)
A1_NEW_WORDS = (  # no two corrections have a word in common
    Episode("What is the capital of Australia?", "Sydney", "Canberra, actually.", "canberra"),
    Episode("Which planet is the hottest?", "Mercury", "Venus.", "venus"),
    Episode("Which metal is liquid in a room?", "Lead", "Try mercury.", "mercury"),
    Episode("What is the largest organ?", "The liver", "The skin.", "skin"),
    Episode("How many legs has a spider?", "Six", "Eight legs.", "eight"),
    Episode("Who painted the Night Watch?", "Vermeer", "Rembrandt.", "rembrandt"),
    Episode("Which gas do leaves take in?", "Argon", "Carbon dioxide.", "dioxide"),
    Episode("Which ocean is the deepest?", "The Atlantic", "The Pacific.", "pacific"),
    Episode("What is the capital of Canada?", "Toronto", "Ottawa, rather.", "ottawa"),
    Episode("How many sides has a hexagon?", "Five", "Six.", "six"),
    Episode("Which planet is the largest?", "Saturn", "Jupiter.", "jupiter"),
    Episode("Who wrote Middlemarch?", "Austen", "George Eliot.", "eliot"),
)


@dataclass(frozen=True)
class Stream:
    name: str
    train: list[Example]
    test: list[Example]
    out_of_scope: list[str]  # queries that belong to no label

    @property
    def labels(self) -> list[str]:
        return sorted({label for _, label in self.train})

    @property
    def majority_share(self) -> float:
        """Chance: the test accuracy of always answering with the commonest label of the training set."""
        [(commonest, _)] = Counter(label for _, label in self.train).most_common(1)
        return accuracy([commonest] * len(self.test), self.test)

    @property
    def testable(self) -> bool:
        """Whether its test is large enough to compare methods on."""
        return len(self.test) >= 50

    def sampled(self, count: int, seed: int) -> "Stream":
        return self if len(self.train) <= count else replace(self, train=shuffled(self.train, seed)[:count])


def shuffled(examples: Sequence[Example], seed: int) -> list[Example]:
    return [examples[n] for n in np.random.default_rng(seed).permutation(len(examples)).tolist()]


def label_by_label(examples: Sequence[Example], seed: int) -> list[Example]:
    """Every example of one label, then of the next; labels and examples in random order."""
    examples = shuffled(examples, seed)
    order = {label: n for n, label in enumerate(dict.fromkeys(label for _, label in examples))}
    return sorted(examples, key=lambda example: order[example[1]])


def accuracy(answers: Sequence[str | None], examples: Sequence[Example]) -> float:
    right = [answer == label for answer, (_, label) in zip(answers, examples, strict=True)]
    return sum(right) / len(right) if right else np.nan


def clinc150(split: str = "test") -> Stream:
    """Larson et al. 2019, scored on `test` or, for tuning, on `val`."""
    parts = json.loads(data.path(CLINC150).read_bytes())
    train, test = ([(text, label) for text, label in parts[name]] for name in ("train", split))
    return Stream("CLINC150", train, test, [text for text, _ in parts[f"oos_{split}"]])


def held_out(examples: Sequence[Example], name: str, seed: int, max_test: int = 5000) -> Stream:
    """A fifth of each label's texts is the test. Made-up words stand in for queries that are out of scope.

    A text's copies stay on one side, and no label loses its last text, so the test may be empty.
    """
    copies = defaultdict(list)
    for example in label_by_label(sorted(examples), seed):
        copies[" ".join(re.findall(r"\w+", reader.fold(example[0]))) or example[0]].append(example)
    left, train, test = Counter(label for _, label in examples), list[Example](), list[Example]()
    every = max(5, len(copies) // max_test)
    for n, same in enumerate(copies.values()):
        if n % every == every - 1 and all(left[label] > len(same) for _, label in same):
            left.subtract(label for _, label in same)
            test.append(same[0])
        else:
            train += same
    return Stream(name, train, test, [text for text, _ in ever_new(200, seed)])


def drifting(stream: Stream, periods: int, each: int, respelt: float, seed: int) -> Iterator[Stream]:
    """A stream for each period, with `each` lessons. A third of the labels is in use at a time, and moves
    through them all. In each period a share of the words is `respelt`, which makes them new words."""
    rng = np.random.default_rng(seed)
    labels, spelling = rng.permutation(np.array(stream.labels, object)).tolist(), dict[str, str]()
    words = sorted({word for text, _ in stream.train + stream.test for word in text.split()})
    width = max(len(labels) // 3, min(len(labels), 2))

    def worded(examples: list[Example]) -> list[Example]:
        return [
            (" ".join(spelling.get(word, word) for word in text.split()), label) for text, label in examples
        ]

    for first in np.linspace(0, len(labels) - width, periods).round().astype(int):
        used = set(labels[first : first + width])
        train, test = ([x for x in part if x[1] in used] for part in (stream.train, stream.test))
        lessons = [train[n] for n in rng.integers(len(train), size=each)]
        yield Stream(stream.name, worded(lessons), worded(test), [])
        changed = [words[n] for n in np.flatnonzero(rng.random(len(words)) < respelt)]
        spelling.update(zip(changed, made_up_words(len(changed), rng), strict=True))


def made_up_words(count: int, rng: np.random.Generator) -> list[str]:
    letters = np.array(list("bdfgklmnprstvz"))[rng.integers(14, size=(count, 4))]
    syllables = np.strings.add(letters, np.array(list("aeiou"))[rng.integers(5, size=(count, 4))])
    return ["".join(word[:n]) for word, n in zip(syllables.tolist(), rng.integers(2, 5, count), strict=True)]


def ever_new(count: int, seed: int) -> list[Example]:
    """The worst case for growth: new words and a new label in every episode."""
    words = made_up_words(6 * count, np.random.default_rng(seed))
    return [(" ".join(words[6 * n : 6 * n + 5]), f"{words[6 * n + 5]}{n}") for n in range(count)]


def synthetic(seed: int, labels: int = 150, train: int = 100, test: int = 30) -> Stream:
    """Queries of made-up words: 3 typical of the label, 2 of its topic of ten labels, and 4 from anywhere."""
    rng, strangers = np.random.default_rng(seed), labels // 5
    words = np.array(made_up_words(4000, rng))

    def zipf(pool: np.ndarray, each: int) -> np.ndarray:
        odds = 1 / np.arange(1, len(pool) + 1)
        return rng.choice(pool, (train + test, each), p=odds / odds.sum())

    topics = rng.choice(words, (1 + (labels + strangers) // 10, 80))
    groups = []
    for n in range(labels + strangers):
        own = rng.choice(topics[n // 10], 20, replace=False)
        queries = rng.permuted(np.hstack([zipf(own, 3), zipf(topics[n // 10], 2), zipf(words, 4)]), axis=1)
        groups.append([(" ".join(query), f"{own[0]}_{n}") for query in queries.tolist()])
    return Stream(
        "a synthetic stream",
        [example for group in groups[:labels] for example in group[:train]],
        [example for group in groups[:labels] for example in group[train:]],
        [text for group in groups[labels:] for text, _ in group[train:]],
    )

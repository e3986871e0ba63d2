"""What is learnt: the report's curricula, CLINC150, a synthetic stream, or a user's file."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from weightbook.common.errors import WeightbookError
from weightbook.memory.organs import Episode
from weightbook.memory.reading import Example
from weightbook.workbook import data

CLINC150 = "clinc150/data_full.json"

# The report gives the form of its episodes but not their words, so these are ours.
CURRICULUM = (
    Episode("What is the capital of Australia?", "Sydney", "No, the capital is Canberra.", "canberra"),
    Episode("Which planet is the hottest?", "Mercury", "No, Venus is hotter.", "venus"),
    Episode("Which metal is liquid in a room?", "Lead", "No, that metal is mercury.", "mercury"),
    Episode("What is the largest organ?", "The liver", "No, skin is larger.", "skin"),
)
A1_CORPUS = (  # 8 to train on, then 4 held out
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


@dataclass(frozen=True)
class Stream:
    name: str
    train: list[Example]
    test: list[Example]
    out_of_scope: list[str]  # queries that belong to no label


def shuffled(examples: Sequence[Example], seed: int) -> list[Example]:
    return [examples[n] for n in np.random.default_rng(seed).permutation(len(examples)).tolist()]


def label_by_label(examples: Sequence[Example], seed: int) -> list[Example]:
    """Every example of one label, then of the next; labels and examples in random order."""
    examples = shuffled(examples, seed)
    order = {label: n for n, label in enumerate(dict.fromkeys(label for _, label in examples))}
    return sorted(examples, key=lambda example: order[example[1]])


def accuracy(answers: Sequence[str | None], examples: Sequence[Example]) -> float:
    return float(np.mean([answer == label for answer, (_, label) in zip(answers, examples, strict=True)]))


def clinc150(split: str = "test") -> Stream:
    """Larson et al. 2019, scored on `test` or, for tuning, on `val`."""
    parts = json.loads(data.path(CLINC150).read_bytes())
    train, test = ([(text, label) for text, label in parts[name]] for name in ("train", split))
    return Stream("CLINC150", train, test, [text for text, _ in parts[f"oos_{split}"]])


def held_out(examples: Sequence[Example], name: str | Path, seed: int, most: int = 20_000) -> Stream:
    """A random fifth of a user's examples is the test. A large file is sampled. Nonsense is out of scope."""
    if len(examples) < 10:
        raise WeightbookError(f"{name} has {len(examples)} examples, and the experiment needs at least 10.")
    sample = shuffled(examples, seed)[:most]
    nonsense = [text for text, _ in ever_new(200, seed)]
    return Stream(Path(name).name, sample[len(sample) // 5 :], sample[: len(sample) // 5], nonsense)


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

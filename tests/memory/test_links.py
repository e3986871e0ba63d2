"""The tuned kernels against their plain definitions."""

import math
import re
from collections import Counter, defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from weightbook.memory import streams, words
from weightbook.memory.fast import links


def draw(key, first, second):
    x = (key * 0x9E3779B97F4A7C15 + first * 8192 + second) % 2**64
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return (x >> 40) / 2**24


class Plain:
    """The learning rule, on `rows[cue][label] = strength`."""

    def __init__(self, labels, capacity):
        self.rows, self.last, self.capacity = defaultdict(dict), [0] * labels, capacity

    def links(self):
        return sorted((cue, *link) for cue, row in self.rows.items() for link in row.items())

    def count(self):
        return sum(map(len, self.rows.values()))

    def weigh(self, cues):
        scores = [0] * len(self.last)
        for cue in cues:
            for label, strength in self.rows[cue].items():
                scores[label] += int(links.RARITY[len(self.rows[cue])] * links.VOTE[strength])
        top = max(scores)
        best = max(range(len(scores)), key=lambda label: (scores[label], self.last[label])) if top else -1
        *odds, stranger = (
            int(4096 * math.exp(-((top - s) * links.SHARPNESS >> 16) / 16)) for s in [*scores, 0]
        )
        return best, odds, sum(odds) + links.STRANGERS * stranger

    def adjust(self, cues, truth, key):
        _, odds, total = self.weigh(cues)
        error = 1 - odds[truth] / total + links.REHEARSAL
        for place, cue in enumerate(cues):
            row = self.rows[cue]
            rate = links.PLASTICITY[len(row)]
            for rival in set(row) - {truth}:
                step = links.LOWER * rate / total * odds[rival]
                row[rival] = max(row[rival] - int(step + draw(key, place, rival)), 0)
            if truth in row:
                step = links.RAISE * rate * error * (1 - links.SATURATION * row[truth])
                row[truth] = min(row[truth] + int(step + draw(key, place, truth)), 15)
            elif strength := int(links.CREATE * rate * error + draw(key, place, truth)):
                row |= {truth: strength} if self.count() < self.capacity else {}

    def make_room(self, wanted, truth, key):
        held, worth = Counter(label for _, label, _ in self.links()), {}
        for cue, label, strength in self.links():
            scarcity = math.sqrt(max(held.values()) / held[label])
            worth[cue, label] = min(
                int(64 * (strength + links.LUCK * draw(key, cue, label)) * scarcity), 4095
            )
        bar, fading = sorted(worth.values())[wanted - 1], min(links.AGEING * wanted / (held[truth] + 1), 0.5)
        for cue, label, strength in self.links():
            if worth[cue, label] <= bar:
                del self.rows[cue][label]
            elif label == truth:
                self.rows[cue][label] -= int(strength * fading + draw(key, cue, links.MOST_LABELS + truth))

    def learn(self, cues, truth, clock, seed):
        key, answer = clock * 32 ^ seed << 31, self.weigh(cues)[0]
        self.last[truth] = clock
        if (excess := self.count() + min(len(cues), self.capacity // 4) - self.capacity) > 0:
            self.make_room(excess + self.capacity // links.SLACK, truth, key + links.ROUNDS)
        for again in range(links.ROUNDS):
            self.adjust(cues, truth, key + again)
            if self.weigh(cues)[0] == truth:
                break
        return answer


@pytest.mark.parametrize(("labels", "capacity", "seed"), [(1, 30, 0), (8, 150, 2**32 - 1), (150, 2500, 7)])
def test_the_kernel_is_the_plain_rule(labels, capacity, seed):
    examples = streams.shuffled(streams.synthetic(1, labels, train=600 // labels).train, 1)
    truths = np.array([int(label.split("_")[1]) for _, label in examples])
    cues, bounds = words.cues([text for text, _ in examples], seed, 512, False)
    plain, table = Plain(labels, capacity), links.empty(512, capacity)
    expected = [
        plain.learn(cues[bounds[n] : bounds[n + 1]].tolist(), truth, n, seed)
        for n, truth in enumerate(truths.tolist())
    ]
    links.learn(table, cues, bounds, truths, labels, capacity, 0, seed)
    assert truths.tolist() == expected
    assert sorted(map(tuple, links.listed(table).T.tolist())) == plain.links()
    assert capacity / 2 < plain.count() <= capacity


def cues_of(text, pairs=False):
    cues, bounds = words.cues([text], 0, 2**22, pairs)
    return cues[: bounds[1]].tolist()


@given(st.lists(st.text("abé1 ,-", max_size=30), max_size=5))
def test_cues_are_words_and_stems_wherever_they_stand(texts):
    texts = [f"{text} end" for text in texts]
    cues, bounds = words.cues(texts, 0, 2**22, False)
    for text, first, end in zip(texts, bounds, bounds[1:], strict=False):
        parts = [part for word in re.findall(r"\w+", text) for part in dict.fromkeys([word, word[:4]])]
        assert cues[first:end].tolist() == [cues_of(part)[0] for part in parts]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("CAFÉ", "cafe\u0301"),
        ("Straße", "STRASSE"),
        ("ＡＴＭ", "atm"),
        ("soft\u00adware", "software"),
        ("ГДЕ,\u00a0карта?", "где карта"),
    ],
)
def test_spellings_of_one_text_have_the_same_cues(one, other):
    assert cues_of(one) == cues_of(other)


@pytest.mark.parametrize(
    ("text", "count"),
    [("我的卡", 3 + 2), ("मेरा", 1), ("ok👍", 2), ("???", 1), ("", 0), ("\U00020bb7野", 2 + 1)],
)
def test_scripts_are_split_as_they_are_written(text, count):
    assert len(set(cues_of(text))) == count


def test_only_pairs_see_word_order():
    assert set(cues_of("pay me")) == set(cues_of("me pay"))
    assert set(cues_of("pay me", pairs=True)) != set(cues_of("me pay", pairs=True))


def test_cues_spread_evenly():
    cues, bounds = words.cues([f"{n:04}" for n in range(10_000)], 3, 100, False)
    chi_squared = ((np.bincount(cues[: bounds[-1]]) - 100) ** 2 / 100).sum()
    assert chi_squared < 160  # 99 degrees of freedom: exceeded by chance once in 10,000

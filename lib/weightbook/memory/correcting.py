"""Learning from one correction at a time, on a table of links from cues to labels with 4-bit strengths.

A link is strengthened or weakened by the softmax gradient, rounded at random to a whole step. Every draw is a
hash of the episode and the link, so the links and the labels' recency are the whole state. `fast/links.py` is
the same rule, tuned. The constants were chosen on CLINC150's validation split.
"""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from weightbook.memory import reader
from weightbook.memory.reader import MAX_LABELS, MAX_STRENGTH


class Rates(NamedTuple):
    strengthen: float  # steps of strength for a wholly wrong answer: to a link that exists,
    create: float  # to a new link,
    weaken: float  # and from a rival's link
    damping: float  # a cue with n links changes them (n + 1) ** -damping as fast
    rehearsal: float  # the error credited to a right answer, so that cues in use outlast the others
    noise: float  # steps of random strength added when links compete for room, so that a newcomer can stay
    decay: float  # the share of strength that a label loses each time that it turns over its links


MIXED = Rates(strengthen=3.75, create=1.65, weaken=1.75, damping=0.2, rehearsal=0.03, noise=4.5, decay=0.04)
# When one label is corrected again and again, its rivals get no turn to win back what they lose. So it takes
# little from them, and least on the common words that many labels share.
REPEATED = Rates(strengthen=3.5, create=1.15, weaken=0.2, damping=0.65, rehearsal=0.1, noise=1.5, decay=0.1)
RECENT = 32  # a label is repeated if at most one label in this many has been corrected since it was
SATURATION = 0.025  # each step already taken shortens the next by this share
ROUNDS, GENTLE_ROUNDS = 24, 4  # a correction is applied until it is the answer: at most, and as REPEATED
SLACK = 32  # a full table frees one part in this many
MAX_TAUGHT, MAX_INSISTED = 128, 32  # cues that one text may change: at its first step, and at the others
MAX_WORTH = 4095


def slowing(damping: float, links: int) -> float:
    """Rounded, so that it is the same with every maths library."""
    return round(256 * (links + 1) ** -damping) / 256


def draw(key: int, first: int, second: int) -> float:
    """Uniform in [0, 1), as a function of its arguments: SplitMix64's finaliser."""
    x = (key * 0x9E3779B97F4A7C15 + first * 8192 + second) % 2**64
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return (x >> 40) / 2**24


class Links:
    def __init__(self) -> None:
        self.rows: dict[int, dict[int, int]] = {}  # rows[cue][label] = strength
        self.last = np.zeros(MAX_LABELS, np.int64)  # larger for a label corrected more recently

    def __len__(self) -> int:
        return sum(map(len, self.rows.values()))

    def row(self, cue: int) -> dict[int, int]:
        return self.rows.get(cue, {})

    def listed(self) -> np.ndarray:
        """(3, links): the cue, label and strength of every link, each cue's together."""
        links = [(cue, *link) for cue, row in self.rows.items() for link in row.items()]
        return np.array(links, np.int64).reshape(-1, 3).T

    def refill(self, links: np.ndarray) -> None:
        self.rows = {}
        for cue, label, strength in links.T.tolist():
            self.rows.setdefault(cue, {})[label] = strength

    def answer(self, cues: np.ndarray, bounds: np.ndarray, labels: int) -> np.ndarray:
        """(2, texts): each text's best label, or -1, and the total odds."""
        recency, texts = self.last[:labels].tolist(), np.split(cues, bounds)[1:-1]
        return np.array([reader.weigh(self.rows, own.tolist(), recency)[::2] for own in texts]).T

    def learn(
        self, cues: np.ndarray, bounds: np.ndarray, truths: list[int], state: tuple[int, int, int, int]
    ) -> np.ndarray:
        """(2, texts): the answer before and after each correction."""
        labels, capacity, clock, seed = state
        texts = np.split(cues, bounds[: len(truths) + 1])[1:-1]
        answers = [
            self._correct(own.tolist(), truth, labels, capacity, clock + n, seed)
            for n, (own, truth) in enumerate(zip(texts, truths, strict=True))
        ]
        return np.array(answers, np.int64).reshape(-1, 2).T

    def _correct(
        self, cues: list[int], truth: int, labels: int, capacity: int, clock: int, seed: int
    ) -> tuple[int, int]:
        def weigh() -> tuple[int, list[int], int]:
            return reader.weigh(self.rows, cues, self.last[:labels].tolist())

        key, before = clock * 32 ^ seed << 31, weigh()[0]
        rates = REPEATED if (self.last[:labels] > self.last[truth]).sum() <= labels // RECENT else MIXED
        self.last[truth] = clock
        most = min(max(capacity // SLACK, MAX_INSISTED), MAX_TAUGHT)
        taught = self._sample(cues, most, key + ROUNDS + 1, spare_rivals=False)
        # Room is made first, so that the lesson cannot be what is dropped.
        if (excess := len(self) + min(len(taught), capacity // 4) - capacity) > 0:
            self._make_room(excess + capacity // SLACK, truth, rates, key + ROUNDS)
        best, odds, total = weigh()
        for again in range(ROUNDS):
            if again == 1:
                taught = self._sample(taught, MAX_INSISTED, key + ROUNDS + 2, spare_rivals=True)
            self._adjust(
                taught, truth, odds, total, rates if again < GENTLE_ROUNDS else MIXED, capacity, key + again
            )
            best, odds, total = weigh()
            if best == truth:
                break
        return before, best

    def _sample(self, cues: list[int], count: int, key: int, spare_rivals: bool) -> list[int]:
        """A long text teaches only `count` distinct cues: any, or those with the fewest links."""
        if len(cues) <= count:
            return cues
        place = {cue: spare_rivals * len(self.row(cue)) + draw(key, cue, 0) for cue in sorted(set(cues))}
        return sorted(place, key=place.__getitem__)[:count]

    def _adjust(
        self, cues: list[int], truth: int, odds: list[int], total: int, rates: Rates, capacity: int, key: int
    ) -> None:
        """One gradient step towards the label `truth`."""
        error, room = 1 - odds[truth] / total + rates.rehearsal, capacity - len(self)
        for place, cue in enumerate(cues):
            row = self.row(cue)
            rate = slowing(rates.damping, len(row))
            for rival in set(row) - {truth}:
                step = rates.weaken * rate / total * odds[rival]
                row[rival] = max(row[rival] - int(step + draw(key, place, rival)), 0)
            if truth in row:
                step = rates.strengthen * rate * error * (1 - SATURATION * row[truth])
                row[truth] = min(row[truth] + int(step + draw(key, place, truth)), MAX_STRENGTH)
            elif room > 0:
                step = rates.create * slowing(MIXED.damping, len(row)) * error
                if strength := int(step + draw(key, place, truth)):
                    self.rows[cue], room = row | {truth: strength}, room - 1

    def _make_room(self, wanted: int, truth: int, rates: Rates, key: int) -> None:
        """Drop the `wanted` least valuable links. A label with few links values each of them more."""
        links = self.listed().T.tolist()
        held = Counter(label for _, label, _ in links)
        scarcity = {label: math.sqrt(max(held.values()) / count) for label, count in held.items()}
        worths = [
            min(int(64 * ((strength + rates.noise * draw(key, cue, label)) * scarcity[label])), MAX_WORTH)
            for cue, label, strength in links
        ]
        # The label that asks for room pays for it, so a label whose wording changes lets go of the old.
        bar, fading = sorted(worths)[wanted - 1], min(rates.decay * wanted / (held[truth] + 1), 0.5)
        for (cue, label, strength), worth in zip(links, worths, strict=True):
            if worth <= bar:
                del self.rows[cue][label]
            elif label == truth:
                self.rows[cue][label] -= int(strength * fading + draw(key, cue, MAX_LABELS + truth))
        self.rows = {cue: row for cue, row in self.rows.items() if row}

"""Choosing links with all the examples at hand: softmax regression, pruned step by step to the budget.

Every cue that occurs with a label is a candidate link, with a weight in nats. AdaGrad passes over the
examples, and before each pass the links that matter least are dropped. The constants were chosen on
CLINC150's validation split.
"""

from typing import NamedTuple

import numpy as np

from weightbook.common import devices
from weightbook.memory import reader
from weightbook.memory.fast import descent

EPOCHS, PRUNING_EPOCHS = 7, 5
SURPLUS = 3.0  # the first pass has this many times the links that fit
RATE, LAST_RATE = 0.8, 0.25
FIRST_SQUARES = 0.5  # AdaGrad's sum of squared gradients starts here, so that a rare word learns slowly
MARGIN = 2.0  # nats by which the right label has to win
DROPOUT = 0.13  # the share of cues left out of each pass
MAX_WEIGHT = 10.0  # nats in a full vote
NEGLIGIBLE = 0.004  # a smaller gradient is skipped
MAX_CANDIDATES = 96  # about this many links are tried for the cues of any one text
SHORT_TEXT = 24  # cues; a longer text takes smaller steps
STIFFNESS = 0.15  # squared gradient credited to an old link of full strength, for each example of its label
MAX_REHEARSED = 100  # made-up texts for each label that the memory knew before
OWN_CUES, STRAY_CUES = 6, 3  # in a made-up text: of its label's links, and from the new examples


class Lessons(NamedTuple):
    cues: np.ndarray  # of all the texts, end to end
    bounds: np.ndarray  # (texts + 1,)
    truths: np.ndarray  # (texts,)

    def taken(self, order: np.ndarray) -> "Lessons":
        """The texts in this order, each with its cues sorted."""
        lengths, place = np.diff(self.bounds), np.argsort(order)
        cues = np.sort(place.repeat(lengths) << 32 | self.cues).astype(np.int32)
        return Lessons(cues, np.r_[0, lengths[order].cumsum()], self.truths[order])


def epoch(
    cues: np.ndarray,
    bounds: np.ndarray,
    truths: np.ndarray,
    rates: np.ndarray,
    start: np.ndarray,
    label: np.ndarray,
    weight: np.ndarray,
    squares: np.ndarray,
    ceiling: np.ndarray,
    labels: int,
    margin: float,
    negligible: float,
) -> None:
    """One AdaGrad step for each text. A cue's links are `start[cue]:start[cue + 1]` of the next arrays."""
    for own, truth, rate in zip(np.split(cues, bounds[1:-1]), truths, rates, strict=True):
        rows = [slice(start[cue], start[cue + 1]) for cue in own]
        scores = np.zeros(labels + reader.UNSEEN)
        for row in rows:
            scores[label[row]] += weight[row]
        scores[truth] -= margin
        gradient = np.exp(scores - scores.max())
        gradient /= gradient.sum()
        gradient[truth] -= 1
        gradient[np.abs(gradient) <= negligible] = 0
        for row in rows:
            squares[row] += gradient[label[row]] ** 2
            weight[row] = (weight[row] - rate * gradient[label[row]] / np.sqrt(squares[row])).clip(
                0, ceiling[row]
            )


def _rarity(cue: np.ndarray) -> np.ndarray:
    """Of each link's cue, from 0 to 1."""
    return np.array(reader.RARITY)[np.bincount(cue)[cue]] / reader.RARITY[1]


def _votes() -> np.ndarray:
    return np.array(reader.VOTE) / reader.VOTE[-1]


def largest(values: np.ndarray, count: int) -> np.ndarray:
    """A mask of the `count` largest; of equals, the first."""
    if count >= len(values):
        return np.ones(len(values), bool)
    bar = np.partition(values, -count)[-count]
    return (values > bar) | (values == bar) & ((values == bar).cumsum() <= count - (values > bar).sum())


def _best_of_each(label: np.ndarray, worth: np.ndarray) -> np.ndarray:
    best = np.zeros(label.max() + 1)
    np.maximum.at(best, label, worth)
    places = np.flatnonzero(worth == best[label])
    return places[np.unique(label[places], return_index=True)[1]]


def rehearsed(new: Lessons, links: np.ndarray, each: int, rng: np.random.Generator) -> Lessons:
    """`new`, shuffled with `each` made-up texts for every label of `links`, lest those be forgotten."""
    cue, label, strength = links[:, np.lexsort(links[:2])]
    chance = _votes()[strength] ** 2
    mass = np.bincount(label, chance)
    truths = np.flatnonzero(mass).repeat(each)
    places = mass.cumsum()[truths, None] - mass[truths, None] * rng.random((len(truths), OWN_CUES))
    own = cue[np.searchsorted(chance.cumsum(), places).clip(max=len(cue) - 1)]
    texts = np.hstack([own, rng.choice(new.cues, (len(truths), STRAY_CUES))])
    bounds = np.r_[new.bounds, new.bounds[-1] + texts.shape[1] * np.arange(1, len(texts) + 1)]
    both = Lessons(np.r_[new.cues, texts.ravel()], bounds, np.r_[new.truths, truths])
    return both.taken(rng.permutation(len(both.truths)))


def fit(
    lessons: Lessons,
    old: np.ndarray,
    each: int,
    labels: int,
    slots: int,
    capacity: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """At most `capacity` links, as rows of cue, label and strength. `each` is for `rehearsed`."""
    known = old[0] * labels + old[1]
    lengths = np.diff(lessons.bounds)
    pairs = lessons.cues.astype(np.int64) * labels + lessons.truths.repeat(lengths)
    if lengths.max() > MAX_CANDIDATES:
        pairs = pairs[rng.random(len(pairs)) * lengths.repeat(lengths) < MAX_CANDIDATES]
    keys, count = np.unique(np.r_[pairs, known], return_counts=True)
    cue, label = keys // labels, (keys % labels).astype(np.uint16)
    share = count / (np.bincount(cue, count)[cue] + 1)  # of the cue's occurrences that are with this label
    shortness = min(SHORT_TEXT / lengths.mean(), 1)
    weight, worth = (0.3 * shortness * (share * count) ** 0.7).astype(np.float32), count * np.cbrt(share)
    squares = np.full(len(keys), FIRST_SQUARES, np.float32)
    if len(known):
        at = np.searchsorted(keys, known)
        weight[at], worth[at] = shortness * MAX_WEIGHT * _votes()[old[2]] * _rarity(old[0]), np.inf
        squares[at] += STIFFNESS * each * _votes()[old[2]]
        count[at] += each * old[2] // 32
        lessons = rehearsed(lessons, old, each, rng)

    used, cue = np.unique(cue, return_inverse=True)  # from here on, a cue is its place among those in use
    places = np.full(slots, unlinked := len(used), np.int32)
    places[used] = np.arange(len(used))
    cues = places[lessons.cues]
    steps = np.minimum(SHORT_TEXT / np.diff(lessons.bounds), 1).astype(np.float32)
    surplus = np.clip(len(keys) / capacity, 1, SURPLUS)
    for n, rate in enumerate(np.geomspace(RATE, LAST_RATE, EPOCHS, dtype=np.float32)):
        worth[_best_of_each(label, worth)] = np.inf  # so that a rare label keeps a link
        kept = largest(worth, int(capacity * surplus ** (max(1 - n / PRUNING_EPOCHS, 0) ** 2.4)))
        cue, label, weight, squares, count = (column[kept] for column in (cue, label, weight, squares, count))
        shown = cues.copy()
        shown[rng.integers(len(shown), size=int(DROPOUT * len(shown)))] = unlinked
        start = np.r_[0, np.bincount(cue, minlength=unlinked + 1).cumsum()].astype(np.uint32)
        links = start, label, weight, squares, (MAX_WEIGHT * _rarity(cue)).astype(np.float32)
        descend = epoch if devices.plain() else descent.epoch
        descend(shown, lessons.bounds, lessons.truths, rate * steps, *links, labels, MARGIN, NEGLIGIBLE)
        # As in Optimal Brain Damage: weight against curvature, for which squared gradients stand.
        worth = weight**1.5 * (squares - FIRST_SQUARES + 0.01) ** 0.45 * count**0.15

    cue, label, weight = cue[weight > 0], label[weight > 0], weight[weight > 0]
    vote, midpoints = weight / _rarity(cue), (_votes()[1:-1] + _votes()[2:]) / 2
    return np.array([used[cue], label, 1 + np.searchsorted(midpoints, vote / vote.max(initial=0))], np.int64)

"""The learning rule: a sparse table of links from cues to labels, each with a 4-bit strength.

A link is strengthened or weakened by the softmax gradient, rounded at random to a whole step. Every draw is
a hash of the episode and the link, and every sum is of integers, so nothing depends on where a link lies in
memory: the links themselves are the whole state. `test_links.py` has the same rule with dicts.
"""

from typing import NamedTuple

import numba
import numpy as np

from weightbook.common import compiled

MOST_LABELS = 4096  # a cell is 12 bits of label and 4 of strength
STRONGEST = 15

# Steps of strength for a wholly wrong answer: to an existing link, to a new one, and from a rival's.
RAISE, CREATE, LOWER = 3.75, 1.65, 1.75
SATURATION = 0.025  # each step already taken shortens the next by this share
REHEARSAL = 0.03  # the error credited to a right answer, so that cues in use outlast the others
ROUNDS = 24  # a correction is repeated until it is the answer, at most this often
STRANGERS = 32  # imagined labels that score 0, so that there is an error to learn from with few real ones
SHARPNESS = 88  # from a difference of scores (in 2**-16) to sixteenths of a nat
SLACK = 32  # a full table frees one part in this many
LUCK = 4.5  # steps of random strength added when links compete for room, so that a newcomer can stay
AGEING = 0.04  # the share of strength that a label loses for each time that it turns over its links

# Rounded, so that they are the same with every maths library.
_SHARED = np.arange(MOST_LABELS + 1)  # how many labels a cue is linked to
VOTE = np.rint(256 * (np.arange(STRONGEST + 1) / STRONGEST) ** 0.6).astype(np.int64)
RARITY = np.rint(256 * np.maximum(_SHARED, 1) ** -0.3).astype(np.int64)
PLASTICITY = np.rint(256 * (_SHARED + 1) ** -0.2) / 256
ODDS = np.floor(4096 * np.exp(-np.arange(135) / 16)).astype(np.int64)  # ends in 0

USED, LINKS = range(2)


class Table(NamedTuple):
    """Each cue's links lie side by side in `cell`. A row that grows moves to the end, leaving a gap."""

    start: np.ndarray  # (slots,) where each cue's row begins
    size: np.ndarray  # (slots,) and its length
    cue: np.ndarray  # (room,) whose row each cell is in; -1 in a gap
    cell: np.ndarray  # (room,) 16 * label + strength
    last: np.ndarray  # (MOST_LABELS,) larger for a label corrected more recently
    counts: np.ndarray  # cells USED, gaps included, and LINKS


def empty(slots: int, most_links: int) -> Table:
    room = most_links + most_links // 4 + 2 * MOST_LABELS
    shapes = (slots, np.int32), (slots, np.uint16), (room, np.int32), (room, np.uint16)
    return Table(*(np.zeros(*shape) for shape in (*shapes, (MOST_LABELS, np.int64), (2, np.int64))))


def listed(table: Table) -> np.ndarray:
    """(3, links): the cue, label and strength of every link, each cue's together."""
    used = table.counts[USED]
    cue, cell = table.cue[:used], table.cell[:used]
    return np.array([cue, cell >> 4, cell & 15], np.int64)[:, cue >= 0]


def refill(table: Table, links: np.ndarray) -> None:
    """Replace the table's links with these, given as `listed` gives them."""
    cue, label, strength = links
    table.size[listed(table)[0]] = 0
    table.cue[: len(cue)], table.cell[: len(cue)], table.counts[:] = cue, 16 * label + strength, len(cue)
    _close_gaps(table)


@compiled.kernel()
def _close_gaps(table: Table) -> None:
    start, size, cue, cell, _, counts = table
    to, row = 0, -1
    for at in range(counts[USED]):
        if cue[at] >= 0:
            if cue[at] != row:
                row = cue[at]
                start[row] = to
            cue[to], cell[to] = row, cell[at]
            to += 1
            size[row] = to - start[row]
    counts[USED] = counts[LINKS] = to


@compiled.kernel(locals={"label": numba.int64})
def _unpack(cell: int) -> tuple[int, int]:
    """Signed, because numba compares an unsigned number with a signed one as floats."""
    label = cell >> 4
    return label, cell & 15


@compiled.kernel()
def draw(key: int, first: int, second: int) -> float:
    """Uniform in [0, 1), as a function of its arguments: SplitMix64's finaliser."""
    x = np.uint64(key) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(first * 8192 + second)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64(x >> np.uint64(40))) / 2**24


@compiled.kernel()
def _weigh(table: Table, cues: np.ndarray, odds: np.ndarray) -> tuple[int, int]:
    """Fill in each label's `odds`. Returns the best label (-1 if none has a vote) and the total odds."""
    start, size, _, cell, last, _ = table
    for label in range(len(odds)):
        odds[label] = 0
    for cue in cues:
        rarity, first = RARITY[size[cue]], np.uint32(start[cue])
        for at in range(first, first + size[cue]):
            odds[cell[at] >> 4] += rarity * VOTE[cell[at] & 15]
    best, top = -1, 0
    for label in range(len(odds)):
        if odds[label] > top or (odds[label] == top and top > 0 and last[label] > last[best]):
            best, top = label, odds[label]
    total = STRANGERS * ODDS[min(top * SHARPNESS >> 16, len(ODDS) - 1)]
    for label in range(len(odds)):
        odds[label] = ODDS[np.uint32(min((top - odds[label]) * SHARPNESS >> 16, len(ODDS) - 1))]
        total += odds[label]
    return best, total


@compiled.kernel()
def _adjust(
    table: Table, cues: np.ndarray, truth: int, odds: np.ndarray, total: int, capacity: int, key: int
) -> None:
    """One gradient step towards the label `truth`."""
    start, size, owner, cell, _, counts = table
    error = 1 - odds[truth] / total + REHEARSAL
    for place, cue in enumerate(cues):
        rate, linked, first = PLASTICITY[size[cue]], False, np.uint32(start[cue])
        for at in range(first, first + size[cue]):
            label, strength = _unpack(cell[at])
            if label == truth:
                step = RAISE * rate * error * (1 - SATURATION * strength)
                cell[at] += min(int(step + draw(key, place, label)), STRONGEST - strength)
                linked = True
            elif odds[label]:
                cell[at] -= min(int(LOWER * rate / total * odds[label] + draw(key, place, label)), strength)
        initial = 0 if linked else int(CREATE * rate * error + draw(key, place, truth))
        if initial and counts[LINKS] < capacity:
            if counts[USED] + size[cue] >= len(cell):
                _close_gaps(table)
            old, new, length = start[cue], counts[USED], size[cue]
            for nth in range(length):
                owner[old + nth], owner[new + nth], cell[new + nth] = -1, cue, cell[old + nth]
            owner[new + length], cell[new + length] = cue, 16 * truth + initial
            start[cue], size[cue] = new, length + 1
            counts[USED] += length + 1
            counts[LINKS] += 1


@compiled.kernel()
def _make_room(table: Table, wanted: int, truth: int, labels: int, key: int) -> None:
    """Drop the `wanted` least valuable links. A label with few links values each of them more."""
    _close_gaps(table)
    _, size, cue, cell, _, counts = table
    held, most = np.zeros(labels, np.int64), 1
    for at in range(counts[USED]):
        held[cell[at] >> 4] += 1
        most = max(most, held[cell[at] >> 4])
    worth, tally = np.zeros(counts[USED], np.int64), np.zeros(4096, np.int64)
    for at in range(counts[USED]):
        label, strength = _unpack(cell[at])
        value = (strength + LUCK * draw(key, cue[at], label)) * np.sqrt(most / held[label])
        worth[at] = min(int(64 * value), len(tally) - 1)
        tally[worth[at]] += 1
    bar = dropped = 0
    while dropped < wanted:
        dropped += tally[bar]
        bar += 1
    # The label that asks for room pays for it, so a label whose wording changes lets go of the old.
    fading = min(AGEING * wanted / (held[truth] + 1), 0.5)
    for at in range(counts[USED]):
        if worth[at] < bar:
            size[cue[at]] -= 1
            cue[at] = -1
        elif cell[at] >> 4 == truth:
            cell[at] -= int((cell[at] & 15) * fading + draw(key, cue[at], MOST_LABELS + truth))
    _close_gaps(table)


@compiled.kernel()
def learn(
    table: Table,
    cues: np.ndarray,
    bounds: np.ndarray,
    truths: np.ndarray,
    labels: int,
    capacity: int,
    clock: int,
    seed: int,
) -> None:
    """Learn each text's label in turn. Each of `truths` is replaced by the answer given before it."""
    odds = np.zeros(labels, np.int64)
    for text in range(len(truths)):
        own, truth = cues[bounds[text] : bounds[text + 1]], truths[text]
        key = ((clock + text) * 32) ^ (seed << 31)
        truths[text], total = _weigh(table, own, odds)
        table.last[truth] = clock + text
        # Room is made first, so that the lesson cannot be what is dropped.
        excess = table.counts[LINKS] + min(len(own), capacity // 4) - capacity
        if excess > 0:
            _make_room(table, excess + capacity // SLACK, truth, labels, key + ROUNDS)
            _, total = _weigh(table, own, odds)
        for again in range(ROUNDS):
            _adjust(table, own, truth, odds, total, capacity, key + again)
            best, total = _weigh(table, own, odds)
            if best == truth:
                break


@compiled.kernel()
def answer(table: Table, cues: np.ndarray, bounds: np.ndarray, labels: int, out: np.ndarray) -> None:
    """Fill `out` (2, texts) with each text's best label, or -1, and the total odds."""
    odds = np.zeros(labels, np.int64)
    for text in range(len(bounds) - 1):
        out[0, text], out[1, text] = _weigh(table, cues[bounds[text] : bounds[text + 1]], odds)

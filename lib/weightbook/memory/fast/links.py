"""`correcting.Links` and `reader.weigh`, tuned: the same links, bit for bit, in flat arrays."""

from typing import NamedTuple

import numba
import numpy as np

from weightbook.common.compiled import kernel
from weightbook.memory import correcting, reader
from weightbook.memory.correcting import (
    GENTLE_ROUNDS,
    MAX_INSISTED,
    MAX_TAUGHT,
    MAX_WORTH,
    RECENT,
    ROUNDS,
    SATURATION,
    SLACK,
)
from weightbook.memory.reader import FULL_VOTE, MAX_LABELS, MAX_STRENGTH, SHARPNESS, UNSEEN

VOTE, RARITY, ODDS = map(np.array, (reader.VOTE, reader.RARITY, reader.ODDS))
RATES = np.array([correcting.MIXED, correcting.REPEATED])
SLOWING = np.array(
    [
        [correcting.slowing(rates.damping, n) for n in range(MAX_LABELS + 1)]
        for rates in (correcting.MIXED, correcting.REPEATED)
    ]
)
STRENGTHEN, CREATE, WEAKEN, _, REHEARSAL, NOISE, DECAY = range(RATES.shape[1])
USED, LINKS = range(2)


class Table(NamedTuple):
    """Each cue's links lie side by side in `cell`. A row that grows moves to the end, leaving a gap."""

    start: np.ndarray  # (slots,) where each cue's row begins
    size: np.ndarray  # (slots,) and its length
    cue: np.ndarray  # (room,) whose row each cell is in; -1 in a gap
    cell: np.ndarray  # (room,) 16 * label + strength
    last: np.ndarray  # (MAX_LABELS,) larger for a label corrected more recently
    counts: np.ndarray  # cells USED, gaps included, and LINKS


class Links:
    def __init__(self, slots: int, max_links: int) -> None:
        room = max_links + max_links // 4 + 2 * MAX_LABELS
        shapes = (slots, np.int32), (slots, np.uint16), (room, np.int32), (room, np.uint16)
        self.table = Table(*(np.zeros(*shape) for shape in (*shapes, (MAX_LABELS, np.int64), (2, np.int64))))
        self.last, self.arrays = self.table.last, tuple(self.table)  # numba takes a plain tuple faster

    def __len__(self) -> int:
        return int(self.table.counts[LINKS])

    def row(self, cue: int) -> dict[int, int]:
        cells = self.table.cell[self.table.start[cue] :][: self.table.size[cue]]
        return dict(divmod(cell, 16) for cell in cells.tolist())

    def listed(self) -> np.ndarray:
        used = self.table.counts[USED]
        cue, cell = self.table.cue[:used], self.table.cell[:used]
        return np.array([cue, cell >> 4, cell & 15], np.int64)[:, cue >= 0]

    def refill(self, links: np.ndarray) -> None:
        (cue, label, strength), table = links, self.table
        table.size[self.listed()[0]] = 0
        table.cue[: len(cue)], table.cell[: len(cue)], table.counts[:] = cue, 16 * label + strength, len(cue)
        _close_gaps(table)

    def answer(self, cues: np.ndarray, bounds: np.ndarray, labels: int) -> np.ndarray:
        out = np.empty((2, len(bounds) - 1), np.int64)
        _answer(self.arrays, cues, bounds, labels, out)
        return out

    def learn(
        self, cues: np.ndarray, bounds: np.ndarray, truths: list[int], state: tuple[int, int, int, int]
    ) -> np.ndarray:
        out = np.empty((2, len(truths)), np.int64)
        out[0] = truths
        _learn(self.arrays, cues, bounds, out, *state)
        return out


@kernel()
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


@kernel(locals={"label": numba.int64})
def _unpack(cell: int) -> tuple[int, int]:
    """Signed, because numba compares an unsigned number with a signed one as floats."""
    label = cell >> 4
    return label, cell & 15


@kernel()
def draw(key: int, first: int, second: int) -> float:
    x = np.uint64(key) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(first * 8192 + second)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64(x >> np.uint64(40))) / 2**24


@kernel()
def _score(table: Table, cues: np.ndarray, scores: np.ndarray) -> tuple[int, int]:
    """Fill in each label's score. Returns the best label, or -1, and its score."""
    for label in range(len(scores)):
        scores[label] = 0
    for cue in cues:
        first, length = np.uint32(table.start[np.uint32(cue)]), table.size[np.uint32(cue)]
        rarity = RARITY[length]
        for at in range(first, first + length):
            scores[table.cell[at] >> 4] += rarity * VOTE[table.cell[at] & 15]
    top, latest = 0, -1
    for label in range(len(scores)):
        top = max(top, scores[label])
    for label in range(len(scores)):  # of equals, the most recent; written so that it vectorises
        latest = max(latest, table.last[label] * MAX_LABELS + label if scores[label] == top else -1)
    return (latest % MAX_LABELS if top else -1), top


@kernel()
def _to_odds(scores: np.ndarray, top: int) -> int:
    """Turn the scores into odds, and return their total."""
    total = UNSEEN * ODDS[min(top * SHARPNESS // FULL_VOTE, len(ODDS) - 1)]
    for label in range(len(scores)):
        scores[label] = ODDS[np.uint32(min((top - scores[label]) * SHARPNESS // FULL_VOTE, len(ODDS) - 1))]
        total += scores[label]
    return total


@kernel()
def _adjust(
    table: Table,
    cues: np.ndarray,
    truth: int,
    odds: np.ndarray,
    total: int,
    mode: int,
    capacity: int,
    key: int,
) -> None:
    start, size, owner, cell, _, counts = table
    error = 1 - odds[truth] / total + RATES[mode, REHEARSAL]
    strengthen, weaken = RATES[mode, STRENGTHEN], RATES[mode, WEAKEN]
    for place, cue in enumerate(cues):
        rate, linked, first = SLOWING[mode, size[cue]], False, np.uint32(start[cue])
        for at in range(first, first + size[cue]):
            label, strength = _unpack(cell[at])
            if label == truth:
                step = strengthen * rate * error * (1 - SATURATION * strength)
                cell[at] += min(int(step + draw(key, place, label)), MAX_STRENGTH - strength)
                linked = True
            elif odds[label]:
                cell[at] -= min(int(weaken * rate / total * odds[label] + draw(key, place, label)), strength)
        step = RATES[mode, CREATE] * SLOWING[0, size[cue]] * error
        initial = 0 if linked else int(step + draw(key, place, truth))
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


@kernel()
def _make_room(table: Table, wanted: int, truth: int, labels: int, mode: int, key: int) -> None:
    _close_gaps(table)
    _, size, cue, cell, _, counts = table
    held, most = np.zeros(labels, np.int64), 1
    for at in range(counts[USED]):
        held[cell[at] >> 4] += 1
        most = max(most, held[cell[at] >> 4])
    worth, tally = np.zeros(counts[USED], np.int64), np.zeros(MAX_WORTH + 1, np.int64)
    scarcity, noise = np.empty(labels), RATES[mode, NOISE]
    for label in range(labels):
        scarcity[label] = np.sqrt(most / max(held[label], 1))
    for at in range(counts[USED]):
        label, strength = _unpack(cell[at])
        value = (strength + noise * draw(key, cue[at], label)) * scarcity[label]
        worth[at] = min(int(64 * value), MAX_WORTH)
        tally[worth[at]] += 1
    bar = dropped = 0
    while dropped < wanted:
        dropped += tally[bar]
        bar += 1
    fading = min(RATES[mode, DECAY] * wanted / (held[truth] + 1), 0.5)
    for at in range(counts[USED]):
        if worth[at] < bar:
            size[cue[at]] -= 1
            cue[at] = -1
        elif cell[at] >> 4 == truth:
            cell[at] -= int((cell[at] & 15) * fading + draw(key, cue[at], MAX_LABELS + truth))
    _close_gaps(table)


@kernel()
def _sample(table: Table, cues: np.ndarray, count: int, key: int, spare_rivals: int) -> np.ndarray:
    """The `count` distinct cues that come first, kept in order by insertion."""
    kept, places, held = np.empty(count + 1, np.int32), np.empty(count + 1), 0
    for cue in cues:
        place, at = spare_rivals * table.size[cue] + draw(key, cue, 0), held
        while at and (places[at - 1] > place or (places[at - 1] == place and kept[at - 1] > cue)):
            at -= 1
        if at == 0 or kept[at - 1] != cue:
            for later in range(held, at, -1):
                kept[later], places[later] = kept[later - 1], places[later - 1]
            kept[at], places[at], held = cue, place, min(held + 1, count)
    return kept[:held]


@kernel()
def _learn(
    arrays: tuple,
    cues: np.ndarray,
    bounds: np.ndarray,
    out: np.ndarray,
    labels: int,
    capacity: int,
    clock: int,
    seed: int,
) -> None:
    """`out` (2, texts) comes with each text's label, and leaves with the answers before and after."""
    table = Table(*arrays)
    odds, last = np.zeros(labels, np.int64), table.last
    most = min(max(capacity // SLACK, MAX_INSISTED), MAX_TAUGHT)
    for text in range(out.shape[1]):
        own, truth = cues[bounds[text] : bounds[text + 1]], out[0, text]
        key = ((clock + text) * 32) ^ (seed << 31)
        out[0, text], top = _score(table, own, odds)
        since, own_last = 0, last[truth]
        for label in range(labels):
            since += last[label] > own_last
        mode, last[truth] = int(since <= labels // RECENT), clock + text
        taught = own if len(own) <= most else _sample(table, own, most, key + ROUNDS + 1, np.int64(0))
        excess = table.counts[LINKS] + min(len(taught), capacity // 4) - capacity
        if excess > 0:
            _make_room(table, excess + capacity // SLACK, truth, labels, mode, key + ROUNDS)
            _, top = _score(table, own, odds)
        for again in range(ROUNDS):
            if again == 1 and len(taught) > MAX_INSISTED:
                taught = _sample(table, taught, np.int64(MAX_INSISTED), key + ROUNDS + 2, np.int64(1))
            total = _to_odds(odds, top)
            _adjust(table, taught, truth, odds, total, mode * (again < GENTLE_ROUNDS), capacity, key + again)
            out[1, text], top = _score(table, own, odds)
            if out[1, text] == truth:
                break


@kernel()
def _answer(arrays: tuple, cues: np.ndarray, bounds: np.ndarray, labels: int, out: np.ndarray) -> None:
    table, odds = Table(*arrays), np.zeros(labels, np.int64)
    for text in range(len(bounds) - 1):
        out[0, text], top = _score(table, cues[bounds[text] : bounds[text + 1]], odds)
        out[1, text] = _to_odds(odds, top)

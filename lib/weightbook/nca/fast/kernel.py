"""The automaton on a CPU, computing only the living cells that fire. `definition.step` says what it must do.

A grid is flat, with a border of empty cells, so that a cell's neighbours are at fixed offsets. A set of
cells is an array of bits with a margin of spare words at each end.

numba's cache watches this file alone: after changing `vectors.py` or `firing.mix`, delete `__pycache__`.
"""

from typing import NamedTuple

import numpy as np
from numba import njit, uint64

from weightbook.common.simd import store
from weightbook.nca import firing
from weightbook.nca.fast.vectors import aligned, load, lowest_bit, product, splat
from weightbook.nca.weights import ALPHA, CHANNELS, LIVING, SENSES, UNITS, Weights

BLOCK = 12  # cells computed together: their senses, their units and all the weights fit the first-level cache
B1, W2, B2 = np.cumsum([SENSES * UNITS, UNITS, UNITS * CHANNELS]).tolist()  # where they start, packed
_mix = njit(inline="always")(firing.mix)
first_layer = product(BLOCK, UNITS, (SENSES, 1), "relu")
_second_layer = product(BLOCK, CHANNELS, (UNITS, 1), "bias")


class Tape(NamedTuple):
    """What the backward pass needs of each step."""

    senses: np.ndarray  # 48 floats for each firing
    cells: np.ndarray  # the cell of each firing
    ends: np.ndarray  # (steps + 1): the firings of step t are ends[t]:ends[t + 1]
    kept: np.ndarray  # (steps, words): the cells alive after each step

    @classmethod
    def blank(cls, rows: int, columns: int, steps: int, spare: int = BLOCK) -> "Tape":
        """Room for every cell to fire at every step. Only the pages that get used take memory."""
        firings = rows * columns * steps + spare
        words = (rows + 2) * (columns + 2) // 64 + 1 + 2 * margin_of.py_func(columns + 2)
        senses, cells = np.zeros(firings * SENSES, np.float32), np.empty(firings, np.int64)
        return cls(senses, cells, np.zeros(steps + 1, np.int64), np.empty((steps, words), np.uint64))


NO_TAPE = Tape(aligned(0), np.empty(0, np.int64), np.empty(0, np.int64), np.empty((0, 0), np.uint64))


def pack(weights: Weights) -> np.ndarray:
    return np.concatenate([array.ravel() for array in weights], out=aligned(B2 + CHANNELS))


def bordered(state: np.ndarray) -> np.ndarray:
    """A copy (rows + 2, columns + 2, 16) of a state, as the kernel holds it."""
    rows, columns, _ = state.shape
    grid = aligned((rows + 2) * (columns + 2) * CHANNELS).reshape(rows + 2, columns + 2, CHANNELS)
    grid[:] = 0
    grid[1:-1, 1:-1] = state
    return grid


@njit(inline="always")
def margin_of(stride: int) -> int:
    return stride // 64 + 1


@njit
def dilate(cells: np.ndarray, stride: int, wide: np.ndarray, out: np.ndarray) -> None:
    """Set `out` to every cell whose 3×3 holds one of `cells`. `wide` is scratch."""
    margin, shift, one, last = margin_of(stride), uint64(stride % 64), uint64(1), uint64(63)
    count = len(cells) - 2 * margin
    before, here, after, row = cells[margin - 1 :], cells[margin:], cells[margin + 1 :], wide[margin:]
    for i in range(count):
        row[i] = here[i] | here[i] << one | here[i] >> one | before[i] >> last | after[i] << last
    far_up, up, down, far_down, result = (
        wide,
        wide[1:],
        wide[2 * margin - 1 :],
        wide[2 * margin :],
        out[margin:],
    )
    for i in range(count):
        from_above = up[i] << shift | (far_up[i] >> one) >> (last - shift)
        from_below = down[i] >> shift | (far_down[i] << one) << (last - shift)
        result[i] = row[i] | from_above | from_below


@njit
def members(cells: np.ndarray, margin: int, out: np.ndarray) -> int:
    """List a set's cells in `out`, and return how many there are."""
    count = 0
    for i in range(len(cells)):
        word = cells[i]
        while word:
            out[uint64(count)] = (i - margin) * 64 + lowest_bit(word)
            count += 1
            word &= word - uint64(1)
    return count


@njit(inline="always")
def _assign(cells: np.ndarray, margin: int, cell: int, value: bool) -> None:
    word, bit = uint64(margin + (cell >> 6)), uint64(cell & 63)
    cells[word] = cells[word] & ~(uint64(1) << bit) | uint64(value) << bit


@njit
def _firing(
    cells: np.ndarray, margin: int, key: int, tags: np.ndarray, threshold: int, out: np.ndarray
) -> int:
    """List those of a set's cells that fire, and return how many there are."""
    count = 0
    for i in range(members(cells, margin, out)):
        cell = out[i]
        out[uint64(count)] = cell
        count += _mix(key ^ tags[uint64(cell)]) < threshold
    return count


@njit(inline="always")
def _perceive(x: np.ndarray, at: int, row: int, senses: np.ndarray, to: int) -> None:
    nw, n, ne = load(x, at - row - 16), load(x, at - row), load(x, at - row + 16)
    sw, s, se = load(x, at + row - 16), load(x, at + row), load(x, at + row + 16)
    across, down = load(x, at + 16) - load(x, at - 16), s - n
    store(senses, to, load(x, at))
    store(senses, to + 16, ((ne - nw) + (se - sw) + (across + across)) * splat(0.125))
    store(senses, to + 32, ((sw - nw) + (se - ne) + (down + down)) * splat(0.125))


@njit
def _update(
    x: np.ndarray,
    stride: int,
    weights: np.ndarray,
    cells: np.ndarray,
    senses: np.ndarray,
    units: np.ndarray,
    new: np.ndarray,
    ripe: np.ndarray,
) -> None:
    """Put the next state of each of `cells` in `new`, and note in `ripe` whether its alpha sustains life.

    What the cells sensed stays in `senses` if that has room for more than one block.
    """
    b1, w2, b2, margin = weights[B1:], weights[W2:], weights[B2:], margin_of(stride)
    for first in range(0, len(cells), BLOCK):
        at = first * SENSES if len(senses) > BLOCK * SENSES else 0
        for i in range(BLOCK):  # the last block is filled out with its last cell
            cell = cells[uint64(min(first + i, len(cells) - 1))]
            _perceive(x, cell * 16, stride * 16, senses, at + i * SENSES)
        first_layer(units, 0, senses, at, weights, SENSES, b1)
        _second_layer(new, first * 16, units, 0, w2, UNITS, b2)
        for i in range(min(BLOCK, len(cells) - first)):
            to = (first + i) * 16
            store(new, to, load(senses, at + i * SENSES) + load(new, to))
            _assign(ripe, margin, cells[uint64(first + i)], not new[uint64(to + ALPHA)] <= np.float32(LIVING))


@njit(cache=True, nogil=True)
def advance(
    grid: np.ndarray, weights: np.ndarray, keys: np.ndarray, tags: np.ndarray, threshold: int, tape: Tape
) -> None:
    """Take one step for each key, in place. `grid` is `bordered`, `tags` likewise but flat."""
    rows, stride, _ = grid.shape
    x, margin, size = grid.reshape(-1), margin_of(stride), rows * stride
    sets = np.zeros((8, size // 64 + 1 + 2 * margin), np.uint64)
    inside, ripe, occupied, before, after, chosen, helped, wide = (
        sets[0], sets[1], sets[2], sets[3], sets[4], sets[5], sets[6], sets[7],
    )  # fmt: skip
    for row in range(1, rows - 1):
        for cell in range(row * stride + 1, (row + 1) * stride - 1):
            _assign(inside, margin, cell, True)
            _assign(occupied, margin, cell, True)
            _assign(ripe, margin, cell, not x[cell * 16 + ALPHA] <= np.float32(LIVING))
    cells, new = np.empty(size, np.int64), aligned((size + 2 * BLOCK) * 16)
    one_block, units = aligned(BLOCK * SENSES), aligned(BLOCK * UNITS)

    for t in range(len(keys)):
        dilate(ripe, stride, wide, before)
        for i in range(len(before)):
            before[i] &= inside[i]
        count = _firing(before, margin, keys[t], tags, threshold, cells)
        senses = tape.senses[tape.ends[t] * SENSES :] if len(tape.ends) else one_block
        _update(x, stride, weights, cells[:count], senses, units, new, ripe)
        dilate(ripe, stride, wide, after)

        # A dead cell is erased whatever it computes, but its new alpha can save a neighbour from dying.
        dying = uint64(0)
        for i in range(len(before)):
            chosen[i] = before[i] & ~after[i]
            dying |= chosen[i]
        if dying:
            dilate(chosen, stride, wide, chosen)
            for i in range(len(before)):
                chosen[i] &= inside[i] & ~before[i]
                helped[i] = ripe[i]
            dead = cells[count:]
            dead = dead[: _firing(chosen, margin, keys[t], tags, threshold, dead)]
            _update(x, stride, weights, dead, one_block, units, new[count * 16 :], helped)
            dilate(helped, stride, wide, after)

        for i in range(count):
            store(x, cells[i] * 16, load(new, i * 16))
        for i in range(len(before)):
            chosen[i] = (occupied[i] | before[i]) & ~(before[i] & after[i])
            occupied[i] = before[i] & after[i]
        if len(tape.ends):
            tape.ends[t + 1] = tape.ends[t] + count
            for i in range(count):
                tape.cells[tape.ends[t] + i] = cells[i]
            for i in range(len(occupied)):
                tape.kept[t, i] = occupied[i]
        for i in range(members(chosen, margin, cells)):
            store(x, cells[i] * 16, splat(0))


def senses(state: np.ndarray) -> np.ndarray:
    """What each living cell perceives, row by row: (cells, 48). The tape of a step in which all fire."""
    grid, tape = bordered(state), Tape.blank(state.shape[0], state.shape[1], steps=1)
    tags, idle = np.zeros(grid.size // CHANNELS, np.int64), np.zeros(B2 + CHANNELS, np.float32)
    advance(grid, idle, np.zeros(1, np.int64), tags, firing.threshold(1), tape)
    return tape.senses[: tape.ends[1] * SENSES].reshape(-1, SENSES).copy()

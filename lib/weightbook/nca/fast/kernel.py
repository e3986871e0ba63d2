"""The automaton on a CPU, computing only the living cells that fire. `definition.step` says what it must do.

A grid is flat, with a border of empty cells, so that a cell's neighbours are at fixed offsets. A set of
cells is an array of bits with a margin of spare words at each end. Channels are padded with zeros to whole
vectors, and hidden units to whole panels, so that one compiled kernel serves every network and rule.

"""

from typing import NamedTuple

import numpy as np
from numba import njit, uint64

from weightbook.common import compiled
from weightbook.common.simd import store
from weightbook.nca import firing
from weightbook.nca.fast.vectors import LANES, aligned, load, lowest_bit, product, splat
from weightbook.nca.rule import SOBEL_CORNER, SOBEL_EDGE
from weightbook.nca.weights import ALPHA, SENSES, UNITS, Weights

BLOCK = 12  # cells computed together: their senses, their units and all the weights fit the first-level cache
PANEL = UNITS  # hidden units computed together
B1 = SENSES * UNITS  # where b1 starts, when Distill's network is packed
_mix = njit(inline="always")(firing.mix)
first_layer = product(BLOCK, PANEL, (None, 1), "relu")
_second_layer = product(BLOCK, LANES, (PANEL, 1), "bias")
_further_panel = product(BLOCK, LANES, (PANEL, 1), "add")


class Packed(NamedTuple):
    """`Weights`, as the kernel reads them."""

    weights: np.ndarray  # w1 (panel, sense, unit), b1, w2 (vector, unit, lane) and b2, end to end
    panels: int
    filters: np.ndarray  # (filter, 9)
    clip: np.ndarray  # (channel, 2), or empty
    max_update: np.float32
    by_channel: bool
    living: np.float32
    gated: bool  # only living cells take their update
    after: bool  # cells that are not alive after the update are erased
    before: bool  # cells that were not alive before it are erased
    restless: bool  # even a cell among empty ones may change for good


class Tape(NamedTuple):
    """What the backward pass needs of each step."""

    senses: np.ndarray  # what was perceived at each firing
    cells: np.ndarray  # the cell of each firing
    ends: np.ndarray  # (steps + 1): the firings of step t are ends[t]:ends[t + 1]
    kept: np.ndarray  # (steps, words): the cells alive after each step

    @classmethod
    def blank(cls, rows: int, columns: int, steps: int, spare: int = BLOCK, depth: int = SENSES) -> "Tape":
        """Room for every cell to fire at every step. Only the pages that get used take memory."""
        firings = rows * columns * steps + spare
        words = (rows + 2) * (columns + 2) // 64 + 1 + 2 * margin_of.py_func(columns + 2)
        senses, cells = np.zeros(firings * depth, np.float32), np.empty(firings, np.int64)
        return cls(senses, cells, np.zeros(steps + 1, np.int64), np.empty((steps, words), np.uint64))


NO_TAPE = Tape(aligned(0), np.empty(0, np.int64), np.empty(0, np.int64), np.empty((0, 0), np.uint64))


def _whole(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def pack(w: Weights) -> Packed:
    rule, width, units = w.rule, _whole(w.channels, LANES), _whole(w.units, PANEL)

    def padded(array: np.ndarray, *shape: int) -> np.ndarray:
        whole = np.zeros(shape, np.float32)
        whole[tuple(map(slice, array.shape))] = array
        return whole

    w1 = padded(w.blocks, len(w.blocks), width, units).reshape(-1, units // PANEL, PANEL).swapaxes(0, 1)
    w2 = padded(w.w2, units, width).reshape(units, -1, LANES).swapaxes(0, 1)
    parts = [part.ravel() for part in (w1, padded(w.b1, units), w2, padded(w.b2, width))]
    alpha_from_nothing = w.b1.clip(0) @ w.w2[:, ALPHA] + w.b2[ALPHA]
    return Packed(
        np.concatenate(parts, out=aligned(sum(map(len, parts)))),
        panels=units // PANEL,
        filters=np.array(rule.filters, np.float32).reshape(-1, 9),
        clip=np.array(rule.clip, np.float32).reshape(-1, 2),
        max_update=np.float32(rule.max_update),
        by_channel=rule.by_channel,
        living=np.float32(rule.living),
        gated=rule.mask in ("both", "before", "update"),
        after=rule.mask in ("both", "after"),
        before=rule.mask in ("both", "before"),
        restless=rule.mask == "none" or not alpha_from_nothing < rule.living - 1e-4,  # with room for rounding
    )


def bordered(state: np.ndarray) -> np.ndarray:
    """A copy (rows + 2, columns + 2, padded channels) of a state, as the kernel holds it."""
    rows, columns, channels = state.shape
    grid = aligned((rows + 2) * (columns + 2) * _whole(channels, LANES)).reshape(rows + 2, columns + 2, -1)
    grid[:] = 0
    grid[1:-1, 1:-1, :channels] = state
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
def _perceive(x: np.ndarray, at: int, row: int, width: int, senses: np.ndarray, to: int) -> None:
    nw, n, ne = load(x, at - row - width), load(x, at - row), load(x, at - row + width)
    sw, s, se = load(x, at + row - width), load(x, at + row), load(x, at + row + width)
    across, down = load(x, at + width) - load(x, at - width), s - n
    corner, edge = splat(SOBEL_CORNER), splat(SOBEL_EDGE)
    store(senses, to, load(x, at))
    store(senses, to + width, ((ne - nw) + (se - sw)) * corner + across * edge)
    store(senses, to + 2 * width, ((sw - nw) + (se - ne)) * corner + down * edge)


@njit(inline="always")
def _filter(x: np.ndarray, at: int, row: int, width: int, filters: np.ndarray, k: int) -> np.ndarray:
    total = splat(0)
    for tap in range(9):
        total = total + splat(filters[k, tap]) * load(x, at + (tap // 3 - 1) * row + (tap % 3 - 1) * width)
    return total


# It allocates nothing, so its slices need no reference counts.
@njit(_nrt=False)  # type: ignore[call-overload]
def _update(
    x: np.ndarray,
    stride: int,
    width: int,
    net: Packed,
    draw: tuple[int, np.ndarray, int],
    cells: np.ndarray,
    senses: np.ndarray,
    scratch: np.ndarray,
    new: np.ndarray,
    ripe: np.ndarray,
) -> None:
    """Put the next state of each of `cells` in `new`, and note in `ripe` whether its alpha sustains life.

    What the cells sensed stays in `senses` if that has room for more than one block.
    """
    w1, filters, clip, margin = net.weights, net.filters, net.clip, margin_of(stride)
    depth, hidden = (3 + len(filters)) * width, net.panels * PANEL
    b1, w2, b2 = w1[depth * hidden :], w1[(depth + 1) * hidden :], w1[(depth + 1 + width) * hidden :]
    units, update, (key, tags, threshold) = scratch, scratch[BLOCK * hidden :], draw
    for first in range(0, len(cells), BLOCK):
        at, count = first * depth if len(senses) > BLOCK * depth else 0, min(BLOCK, len(cells) - first)
        for lane in range(0, width, LANES):
            for i in range(BLOCK):  # the last block is filled out with its last cell
                here, to = cells[uint64(first + min(i, count - 1))] * width + lane, at + i * depth + lane
                _perceive(x, here, stride * width, width, senses, to)
            for k in range(len(filters)):
                for i in range(count):
                    value = _filter(x, cells[first + i] * width + lane, stride * width, width, filters, k)
                    store(senses, at + i * depth + (3 + k) * width + lane, value)
        for unit in range(0, hidden, PANEL):
            first_layer(units, unit * BLOCK, senses, at, w1[unit * depth :], depth, b1[unit:])
        for lane in range(0, width, LANES):
            _second_layer(update, 0, units, 0, w2[lane * hidden :], PANEL, b2[lane:])
            for unit in range(PANEL, hidden, PANEL):
                _further_panel(update, 0, units, unit * BLOCK, w2[lane * hidden + unit * LANES :], PANEL, b2)
            for k in range(count * LANES if net.max_update < np.inf else 0):
                update[k] = net.max_update * np.tanh(update[k] / net.max_update)
            for i in range(count):
                store(
                    new,
                    (first + i) * width + lane,
                    load(senses, at + i * depth + lane) + load(update, i * LANES),
                )
        for i in range(first, first + count if len(clip) or net.by_channel else 0):
            for c in range(len(clip)):
                value, low, high = new[uint64(i * width + c)], clip[c, 0], clip[c, 1]
                new[uint64(i * width + c)] = low if value < low else high if value > high else value
            for c in range(width if net.by_channel else 0):
                if _mix(_mix(key ^ tags[cells[i]]) ^ c) >= threshold:
                    new[uint64(i * width + c)] = x[uint64(cells[i] * width + c)]
        for i in range(first, first + count):
            _assign(ripe, margin, cells[uint64(i)], not new[uint64(i * width + ALPHA)] <= net.living)


@compiled.kernel(nogil=True)
def advance(
    grid: np.ndarray, net: Packed, keys: np.ndarray, tags: np.ndarray, threshold: int, tape: Tape
) -> None:
    """Take one step for each key, in place. `grid` is `bordered`, `tags` likewise but flat."""
    rows, stride, width = grid.shape
    x, margin, size = grid.reshape(-1), margin_of(stride), rows * stride
    depth, by_cell = (3 + len(net.filters)) * width, 2**32 if net.by_channel else threshold
    sets = np.zeros((8, size // 64 + 1 + 2 * margin), np.uint64)
    inside, ripe, occupied, active, after, chosen, helped, wide = (
        sets[0], sets[1], sets[2], sets[3], sets[4], sets[5], sets[6], sets[7],
    )  # fmt: skip
    for row in range(1, rows - 1):
        for cell in range(row * stride + 1, (row + 1) * stride - 1):
            _assign(inside, margin, cell, True)
            _assign(occupied, margin, cell, True)
            _assign(ripe, margin, cell, not x[cell * width + ALPHA] <= net.living)
    cells, new = np.empty(size, np.int64), aligned(size * width)
    one_block, scratch = aligned(BLOCK * depth), aligned(BLOCK * (net.panels * PANEL + LANES))

    for t in range(len(keys)):
        # Ungated, a cell can gain alpha beside an occupied one, and so keep its own neighbours' updates.
        dilate(ripe if net.gated else inside if net.restless else occupied, stride, wide, active)
        if not net.gated:
            dilate(active, stride, wide, active)
        for i in range(len(active)):
            active[i] &= inside[i]
        count = _firing(active, margin, keys[t], tags, by_cell, cells)
        senses = tape.senses[tape.ends[t] * depth :] if len(tape.ends) else one_block
        _update(x, stride, width, net, (keys[t], tags, threshold), cells[:count], senses, scratch, new, ripe)
        dilate(ripe if net.after else inside, stride, wide, after)

        # A dead cell is erased whatever it computes, but its new alpha can save a neighbour from dying.
        dying = uint64(0)
        for i in range(len(active) if net.before else 0):
            chosen[i] = active[i] & ~after[i]
            dying |= chosen[i]
        if dying:
            dilate(chosen, stride, wide, chosen)
            for i in range(len(active)):
                chosen[i] &= inside[i] & ~active[i]
                helped[i] = ripe[i]
            dead = cells[count:]
            dead = dead[: _firing(chosen, margin, keys[t], tags, by_cell, dead)]
            _update(
                x,
                stride,
                width,
                net,
                (keys[t], tags, threshold),
                dead,
                one_block,
                scratch,
                new[count * width :],
                helped,
            )
            dilate(helped, stride, wide, after)

        for lane in range(0, width, LANES):
            for i in range(count):
                store(x, cells[i] * width + lane, load(new, i * width + lane))
        for i in range(len(active)):
            kept = (active[i] if net.before else inside[i]) & after[i]
            chosen[i], occupied[i] = (occupied[i] | active[i]) & ~kept, kept
        if len(tape.ends):
            tape.ends[t + 1] = tape.ends[t] + count
            for i in range(count):
                tape.cells[tape.ends[t] + i] = cells[i]
            for i in range(len(occupied)):
                tape.kept[t, i] = occupied[i]
        for i in range(members(chosen, margin, cells)):
            for lane in range(0, width, LANES):
                store(x, cells[i] * width + lane, splat(0))


def senses(w: Weights, state: np.ndarray) -> np.ndarray:
    """What each living cell perceives, row by row: (cells, senses). The tape of a step in which all fire."""
    grid, net = bordered(state), pack(w)._replace(gated=True, after=False)
    rows, columns, width = grid.shape
    tape = Tape.blank(rows - 2, columns - 2, steps=1, depth=len(w.blocks) * width)
    advance(grid, net, np.zeros(1, np.int64), np.zeros(rows * columns, np.int64), firing.threshold(1), tape)
    taped = tape.senses.reshape(-1, len(w.blocks), width)[: tape.ends[1], :, : w.channels]
    return taped.reshape(-1, len(w.w1)).copy()

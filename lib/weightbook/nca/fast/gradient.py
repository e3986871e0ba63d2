"""Backpropagation through `kernel.advance`, over the cells that fired. Autograd on the definition agrees."""

import math
from collections.abc import Mapping
from itertools import pairwise
from queue import SimpleQueue
from typing import Any

import numpy as np
from numba import get_num_threads, njit

from weightbook.common import compiled
from weightbook.common.simd import store
from weightbook.nca import firing
from weightbook.nca.fast import kernel
from weightbook.nca.fast.kernel import B1, BLOCK, Tape, dilate, first_layer, margin_of, members
from weightbook.nca.fast.vectors import aligned, load, product, splat
from weightbook.nca.growth import on_all_cores
from weightbook.nca.rule import SOBEL_CORNER, SOBEL_EDGE
from weightbook.nca.weights import CHANNELS, SENSES, UNITS, Weights

SPAN = 4 * BLOCK  # firings summed into the weights' gradients at a time
_to_units = product(SPAN, UNITS, (CHANNELS, 1), "mask")
_to_senses = product(SPAN, SENSES, (UNITS, 1), "plain")
_to_w1 = product(SENSES, UNITS, (1, SENSES), "add")
_to_w2 = product(CHANNELS, UNITS, (1, CHANNELS), "add")  # transposed


class Gradient:
    """`backprop.autograd` for Distill's network, on a CPU. It keeps its tapes between calls."""

    def __init__(self, shape: tuple[int, ...], max_steps: int) -> None:
        _, rows, columns, _ = shape
        self.tags, self.max_steps = np.pad(firing.cell_tags((rows, columns)), 1).ravel(), max_steps
        self.tapes: SimpleQueue[Tape] = SimpleQueue()
        for _ in range(min(get_num_threads(), shape[0])):
            self.tapes.put(Tape.blank(rows, columns, max_steps, SPAN))

    def __call__(
        self,
        weights: Weights,
        starts: np.ndarray,
        keys: np.ndarray,
        targets: np.ndarray,
        earlier: Mapping[int, np.ndarray] | None = None,
    ) -> tuple[float, np.ndarray, list[np.ndarray]]:
        if keys.shape[1] > self.max_steps:
            raise ValueError(f"The tapes hold {self.max_steps} steps.")
        packed, finals = kernel.pack(weights), np.empty_like(starts)
        transposed = np.concatenate([weights.w1.T.ravel(), weights.w2.T.ravel()], out=aligned(64 * UNITS))
        wanted, shape = {**(earlier or {}), keys.shape[1]: targets}, (*starts.shape[:3], 4)
        wanted = {step: np.broadcast_to(np.asarray(t, np.float32), shape) for step, t in wanted.items()}
        legs, count = list(pairwise([0, *sorted(wanted)])), len(wanted) * math.prod(shape)
        threshold = firing.threshold(weights.rule.fire_rate)

        def sample(i: int) -> tuple[np.ndarray, ...]:
            grid, tape, errors = kernel.bordered(starts[i]), self.tapes.get(), []
            parts = [tape._replace(ends=tape.ends[a : b + 1], kept=tape.kept[a:b]) for a, b in legs]
            for (begin, end), part in zip(legs, parts, strict=True):
                kernel.advance(grid, packed, keys[i, begin:end], self.tags, threshold, part)
                errors.append(_error(grid, wanted[end][i]))
            finals[i], grid[:] = grid[1:-1, 1:-1], 0
            gradients = [
                _backward(grid, error, 2 / count, packed.weights, transposed, part)
                for part, error in zip(parts[::-1], errors[::-1], strict=True)
            ]
            self.tapes.put(tape)
            with np.errstate(over="ignore", invalid="ignore"):  # the caller sees a blow-up in the loss
                totals: list[Any] = list(map(sum, zip(*gradients, strict=True)))
                return np.square(errors).sum() / count, *totals

        loss, w1, b1, w2, b2 = (
            np.sum(part, axis=0) for part in zip(*on_all_cores(sample, range(len(starts))), strict=True)
        )
        return float(loss), finals, [w1.reshape(SENSES, UNITS), b1, w2.reshape(CHANNELS, UNITS).T, b2]


@njit(inline="always")
def _add(array: np.ndarray, at: int, value: np.ndarray) -> None:
    store(array, at, load(array, at) + value)


@njit(inline="always")
def _spread(pull: np.ndarray, at: int, row: int, senses: np.ndarray, start: int) -> None:
    """The transpose of perception: hand the gradient of a cell's senses back to its 3×3."""
    dx, dy = load(senses, start + 16), load(senses, start + 32)
    for down in (-1, 0, 1):
        for across in (-1, 0, 1):
            tap = SOBEL_CORNER if down and across else SOBEL_EDGE
            share = dx * splat(across * tap) + dy * splat(down * tap)
            _add(pull, at + down * row + across * 16, share if down or across else load(senses, start))


@compiled.kernel(nogil=True)
def _error(grid: np.ndarray, target: np.ndarray) -> np.ndarray:
    error = np.empty(target.shape, np.float32)
    for row, column, channel in np.ndindex(target.shape):
        wanted = target[row, column, channel]
        error[row, column, channel] = 0 if np.isnan(wanted) else grid[row + 1, column + 1, channel] - wanted
    return error


@compiled.kernel(nogil=True)
def _backward(
    grid: np.ndarray, error: np.ndarray, scale: float, weights: np.ndarray, transposed: np.ndarray, tape: Tape
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Add the scaled error to the state's gradient, `grid`, and take that back through the tape's steps."""
    for row, column, channel in np.ndindex(error.shape):
        grid[row + 1, column + 1, channel] += error[row, column, channel] * np.float32(scale)
    rows, stride, _ = grid.shape
    pull, margin, size = grid.reshape(-1), margin_of(stride), rows * stride
    bias, w1_t, w2_t = weights[B1:], transposed, transposed[UNITS * SENSES :]
    w1, b1, w2, b2 = aligned(SENSES * UNITS), aligned(UNITS), aligned(CHANNELS * UNITS), aligned(CHANNELS)
    for total in (w1, b1, w2, b2):
        total[:] = 0
    units, d_units, d_senses = aligned(SPAN * UNITS), aligned(SPAN * UNITS), aligned(SPAN * SENSES)
    d_update, listed = aligned((size + SPAN) * 16), np.empty(size, np.int64)
    reached, wide = np.zeros(tape.kept.shape[1], np.uint64), np.zeros(tape.kept.shape[1], np.uint64)
    for cell in range(size):
        reached[margin + cell // 64] |= np.uint64(1) << np.uint64(cell % 64)

    for t in range(len(tape.kept) - 1, -1, -1):
        for i in range(len(reached)):  # a cell that the step erased passes nothing back
            reached[i] &= ~tape.kept[t, i]
        for i in range(members(reached, margin, listed)):
            store(pull, listed[i] * 16, splat(0))
        dilate(tape.kept[t], stride, wide, reached)

        cells = tape.cells[tape.ends[t] : tape.ends[t + 1]]
        for i in range(len(cells)):
            store(d_update, i * 16, load(pull, cells[i] * 16))
            _add(b2, 0, load(d_update, i * 16))
        for first in range(0, len(cells), SPAN):
            count, at = min(SPAN, len(cells) - first), (tape.ends[t] + first) * SENSES
            for block in range(0, count, BLOCK):  # cheaper to compute again than to keep
                first_layer(units, block * UNITS, tape.senses, at + block * SENSES, weights, SENSES, bias)
            _to_units(d_units, 0, d_update, first * 16, w2_t, CHANNELS, units)
            _to_senses(d_senses, 0, d_units, 0, w1_t, UNITS, units)
            _to_w1(w1, 0, tape.senses, at, d_units, count, units)
            _to_w2(w2, 0, d_update, first * 16, units, count, units)
            for i in range(count):
                for unit in range(0, UNITS, 16):
                    _add(b1, unit, load(d_units, i * UNITS + unit))
                _spread(pull, cells[first + i] * 16, stride * 16, d_senses, i * SENSES)
    return w1, b1, w2, b2

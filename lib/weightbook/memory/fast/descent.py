"""`fitting.epoch`, tuned."""

import numpy as np

from weightbook.common.compiled import kernel
from weightbook.memory.reader import UNSEEN


@kernel(inline="always")
def _step(weight: float, squares: float, ceiling: float, gradient: float, rate: float) -> tuple:
    squares += gradient * gradient
    return min(max(weight - rate * gradient / np.sqrt(squares), np.float32(0)), ceiling), squares


@kernel(fastmath=True, error_model="numpy")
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
    real, place = np.float32, np.uint64  # an unsigned index is not checked for wrapping round
    width = -(-labels // 32) * 32  # whole vectors: the extra places stand for some of the unseen labels
    odds, small, unseen = np.zeros(width, np.float32), real(negligible), real(UNSEEN - (width - labels))
    bits = odds.view(np.int32)  # positive floats are ordered as their bits, whose maximum vectorises
    # A common word is linked to most labels. Its weights are also kept as a dense row, to add in vectors.
    common = np.flatnonzero(start[1:] - start[:-1] > width // 8)
    row_of, dense = np.full(len(start), -1, np.int32), np.zeros((len(common), width), np.float32)
    link_of, active = np.full(dense.shape, -1, np.int32), np.zeros(width + 1, np.uint32)
    for row, cue in enumerate(common):
        row_of[cue] = row
        for at in range(start[cue], start[cue + 1]):
            dense[row, label[at]], link_of[row, label[at]] = weight[at], at

    for text in range(len(truths)):
        first, end, truth = place(bounds[text]), place(bounds[text + 1]), truths[text]
        for n in range(width):
            odds[n] = 0
        for nth in range(first, end):
            row = row_of[place(cues[nth])]
            if row >= 0:
                for n in range(width):
                    odds[n] += dense[place(row), n]
            else:
                for at in range(start[place(cues[nth])], start[place(cues[nth] + 1)]):
                    odds[label[at]] += weight[at]
        odds[truth] -= real(margin)
        top = np.int32(0)
        for n in range(width):
            top = np.int32(max(top, bits[n]))
        best = np.int32(top).view(np.float32)
        total = unseen * np.exp(-best)
        for n in range(width):
            x = max(odds[n] - best, real(-30)) * real(1 / 64)  # exp, as the 64th power of a short series
            x = real(1) + x * (real(1) + x * (real(1 / 2) + x * real(1 / 6)))
            for _ in range(6):
                x *= x
            odds[n] = x
            total += x
        if total - odds[truth] <= small * total:
            continue
        odds[truth] -= total
        share, least, rate, count = real(1) / total, small * total, rates[text], 0
        for n in range(labels):
            active[count] = n
            count += abs(odds[n]) > least
        for nth in range(first, end):
            row = row_of[place(cues[nth])]
            if row >= 0:
                for n in range(count):
                    if link_of[place(row), active[n]] >= 0:
                        to, gradient = place(link_of[place(row), active[n]]), odds[active[n]] * share
                        weight[to], squares[to] = _step(weight[to], squares[to], ceiling[to], gradient, rate)
                        dense[place(row), active[n]] = weight[to]
            else:
                for at in range(start[place(cues[nth])], start[place(cues[nth] + 1)]):
                    if abs(odds[label[at]]) > least:
                        gradient = odds[label[at]] * share
                        weight[at], squares[at] = _step(weight[at], squares[at], ceiling[at], gradient, rate)

"""The soft read and its gradient as CPU kernels that never store a (slots, rows) array.

Slots are taken a tile at a time, one to a vector lane. `scale` is 1/τ.
"""

from typing import Any

import numpy as np

from weightbook.common.simd import store
from weightbook.lineages.fast.loops import (
    LANES,
    LOG2_E,
    ONE,
    TINY,
    ZERO,
    aligned,
    exp2,
    inline,
    kernel,
    load,
    splat,
)

TILE = 128


@inline
def _four(array: np.ndarray, at: int, stride: int) -> Any:
    return (
        load(array, at),
        load(array, at + stride),
        load(array, at + 2 * stride),
        load(array, at + 3 * stride),
    )


@inline
def _row(rows: np.ndarray, k: int) -> Any:
    return splat(rows[k, 0]), splat(rows[k, 1]), splat(rows[k, 2]), splat(rows[k, 3])


@inline
def _dot(a: Any, b: Any) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3]


@inline
def _plus(total: Any, times: Any, a: Any) -> Any:
    return total[0] + times * a[0], total[1] + times * a[1], total[2] + times * a[2], total[3] + times * a[3]


@kernel
def _columns(x: np.ndarray, tile: np.ndarray) -> None:
    """Slots as unit columns, with their reciprocal lengths in row 4. Columns to spare are zero."""
    tile[:] = 0
    for i in range(len(x)):
        x0, x1, x2, x3 = x[i, 0], x[i, 1], x[i, 2], x[i, 3]
        r = ONE / np.sqrt(max(x0 * x0 + x1 * x1 + x2 * x2 + x3 * x3, TINY))
        tile[0, i], tile[1, i], tile[2, i], tile[3, i], tile[4, i] = x0 * r, x1 * r, x2 * r, x3 * r, r


@kernel
def forward(scale: np.float32, x: np.ndarray, rows: np.ndarray, m: np.ndarray, total: np.ndarray) -> None:
    t, sums, steep, zero = aligned(5, TILE), aligned(5, TILE), splat(LOG2_E * scale), splat(ZERO)
    for first in range(0, len(x), TILE):
        count = min(TILE, len(x) - first)
        _columns(x[first : first + count], t)
        for i in range(0, count, LANES):
            unit, s, z = _four(t, i, TILE), (zero, zero, zero, zero), zero
            for k in range(len(rows)):
                a = _row(rows, k)
                plus = exp2(steep * _dot(unit, a))
                minus = splat(ONE) / plus
                s, z = _plus(s, plus - minus, a), z + (plus + minus)
            for d in range(4):
                store(sums, d * TILE + i, s[d] / z)
            store(sums, 4 * TILE + i, z)
        for i in range(count):
            at = np.uint64(first + i)
            m[at, 0], m[at, 1], m[at, 2], m[at, 3] = sums[0, i], sums[1, i], sums[2, i], sums[3, i]
            total[at] = sums[4, i]


@kernel
def backward(
    scale: np.float32,
    x: np.ndarray,
    rows: np.ndarray,
    m: np.ndarray,
    total: np.ndarray,
    dm: np.ndarray,
    dx: np.ndarray,
) -> np.ndarray:
    """With g = dm/total: d cosₖ = (coshₖ·(g·aₖ) − sinhₖ·(g·m))/τ, and daₖ = Σ sinhₖ·g + d cosₖ·x̂."""
    t, pulls, steep, zero = aligned(5, TILE), aligned(5, TILE), splat(LOG2_E * scale), splat(ZERO)
    by_lane, d_rows = aligned(4 * len(rows), LANES), np.zeros(rows.shape, np.float32)
    by_lane[:] = 0
    for first in range(0, len(x), TILE):
        count = min(TILE, len(x) - first)
        _columns(x[first : first + count], t)
        pulls[:] = 0
        for i in range(count):
            at = np.uint64(first + i)
            for d in range(4):
                pulls[d, i] = dm[at, d] * (ONE / total[at])
                pulls[4, i] += pulls[d, i] * m[at, d]
        for i in range(0, count, LANES):
            unit, s = _four(t, i, TILE), (zero, zero, zero, zero)
            g, gm = _four(pulls, i, TILE), load(pulls, 4 * TILE + i)
            for k in range(len(rows)):
                a = _row(rows, k)
                plus = exp2(steep * _dot(unit, a))
                minus = splat(ONE) / plus
                d_cos = splat(scale) * ((plus + minus) * _dot(g, a) - (plus - minus) * gm)
                s = _plus(s, d_cos, a)
                b = _plus(_plus(_four(by_lane, 4 * k * LANES, LANES), plus - minus, g), d_cos, unit)
                for d in range(4):
                    store(by_lane, (4 * k + d) * LANES, b[d])
            s = _plus(s, zero - _dot(s, unit), unit)  # a slot's length changes nothing
            for d in range(4):
                store(t, d * TILE + i, s[d] * load(t, 4 * TILE + i))
        for i in range(count):
            at = np.uint64(first + i)
            dx[at, 0], dx[at, 1], dx[at, 2], dx[at, 3] = t[0, i], t[1, i], t[2, i], t[3, i]
    for n in range(len(by_lane)):
        for lane in range(LANES):
            d_rows[n // 4, n % 4] += by_lane[n, lane]
    return d_rows

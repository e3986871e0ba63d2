"""The soft read and its gradient as CPU kernels that never store a (slots, rows) array.

Slots are taken a tile at a time, one to a vector lane. Since |u| ≤ 1/τ = 10, no exponential can overflow.
"""

import numba
import numpy as np
import torch
from torch import Tensor

TILE = 128
SCALE = np.float32(10)  # 1/τ
ONE, TINY = np.float32(1), np.float32(1e-24)
SERIES = tuple(np.float32((10 / 16) ** n / np.prod(np.arange(1.0, n + 1))) for n in range(8, -1, -1))
kernel = numba.njit(cache=True, fastmath=True, error_model="numpy")


@numba.njit(inline="always", fastmath=True, error_model="numpy")
def _sinh_cosh(cos: np.float32) -> tuple[np.float32, np.float32]:
    """2·sinh and 2·cosh of 10·cos. A series for exp(u/16), squared four times, vectorises; exp does not."""
    s = SERIES
    e = (((s[0] * cos + s[1]) * cos + s[2]) * cos + s[3]) * cos + s[4]
    e = (((e * cos + s[5]) * cos + s[6]) * cos + s[7]) * cos + s[8]
    e *= e
    e *= e
    e *= e
    e *= e
    return e - ONE / e, e + ONE / e


@kernel
def _load(x: np.ndarray, first: int, count: int, tile: np.ndarray) -> None:
    """A tile of slots as unit columns, with their reciprocal lengths in row 4."""
    for i in range(count):
        x0, x1, x2, x3 = x[first + i, 0], x[first + i, 1], x[first + i, 2], x[first + i, 3]
        r = ONE / np.sqrt(max(x0 * x0 + x1 * x1 + x2 * x2 + x3 * x3, TINY))
        tile[0, i], tile[1, i], tile[2, i], tile[3, i], tile[4, i] = x0 * r, x1 * r, x2 * r, x3 * r, r


@kernel
def _forward(x: np.ndarray, rows: np.ndarray, m: np.ndarray, total: np.ndarray) -> None:
    t, sums = np.empty((5, TILE), np.float32), np.empty((5, TILE), np.float32)
    for first in range(0, len(x), TILE):
        count = min(TILE, len(x) - first)
        _load(x, first, count, t)
        sums[:] = 0
        for k in range(len(rows)):
            a0, a1, a2, a3 = rows[k, 0], rows[k, 1], rows[k, 2], rows[k, 3]
            for i in range(count):
                sinh, cosh = _sinh_cosh(t[0, i] * a0 + t[1, i] * a1 + t[2, i] * a2 + t[3, i] * a3)
                sums[0, i] += sinh * a0
                sums[1, i] += sinh * a1
                sums[2, i] += sinh * a2
                sums[3, i] += sinh * a3
                sums[4, i] += cosh
        for i in range(count):
            total[first + i] = sums[4, i]
            for d in range(4):
                m[first + i, d] = sums[d, i] / sums[4, i]


@kernel
def _backward(
    x: np.ndarray, rows: np.ndarray, m: np.ndarray, total: np.ndarray, dm: np.ndarray, dx: np.ndarray
) -> np.ndarray:
    """With g = dm/total: d cosₖ = (coshₖ·(g·aₖ) − sinhₖ·(g·m))/τ, and daₖ = Σ sinhₖ·g + d cosₖ·x̂."""
    t, g, s = (
        np.empty((5, TILE), np.float32),
        np.empty((5, TILE), np.float32),
        np.empty((4, TILE), np.float32),
    )
    d_rows = np.zeros(rows.shape, np.float32)
    for first in range(0, len(x), TILE):
        count = min(TILE, len(x) - first)
        _load(x, first, count, t)
        s[:], g[4] = 0, 0
        for i in range(count):
            for d in range(4):
                g[d, i] = dm[first + i, d] / total[first + i]
                g[4, i] += g[d, i] * m[first + i, d]
        for k in range(len(rows)):
            a0, a1, a2, a3 = rows[k, 0], rows[k, 1], rows[k, 2], rows[k, 3]
            b0 = b1 = b2 = b3 = np.float32(0)
            for i in range(count):
                sinh, cosh = _sinh_cosh(t[0, i] * a0 + t[1, i] * a1 + t[2, i] * a2 + t[3, i] * a3)
                along = g[0, i] * a0 + g[1, i] * a1 + g[2, i] * a2 + g[3, i] * a3
                d_cos = SCALE * (cosh * along - sinh * g[4, i])
                s[0, i] += d_cos * a0
                s[1, i] += d_cos * a1
                s[2, i] += d_cos * a2
                s[3, i] += d_cos * a3
                b0 += sinh * g[0, i] + d_cos * t[0, i]
                b1 += sinh * g[1, i] + d_cos * t[1, i]
                b2 += sinh * g[2, i] + d_cos * t[2, i]
                b3 += sinh * g[3, i] + d_cos * t[3, i]
            for d, part in enumerate((b0, b1, b2, b3)):
                d_rows[k, d] += part
        for i in range(count):
            radial = s[0, i] * t[0, i] + s[1, i] * t[1, i] + s[2, i] * t[2, i] + s[3, i] * t[3, i]
            for d in range(4):
                dx[first + i, d] = (s[d, i] - radial * t[d, i]) * t[4, i]
    return d_rows


def forward(x: Tensor, rows: Tensor, m: Tensor, total: Tensor) -> None:
    _forward(*(each.detach().numpy() for each in (x, rows, m, total)))


def backward(x: Tensor, rows: Tensor, m: Tensor, total: Tensor, dm: Tensor, dx: Tensor) -> Tensor:
    return torch.from_numpy(_backward(*(each.detach().numpy() for each in (x, rows, m, total, dm, dx))))

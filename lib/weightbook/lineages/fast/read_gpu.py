"""The soft read and its gradient as Triton kernels: the arithmetic of `read_cpu.py`, a tile to a program."""

# Triton compiles annotations too, so its functions carry only its own.
# mypy: allow-untyped-defs

import triton
import triton.language as tl
from torch import Tensor

TILE = 512


@triton.jit
def _columns(array, at, inside):
    """The four numbers of each slot in a tile, in float32."""
    tile = tl.load(array + 4 * at[:, None] + tl.arange(0, 4)[None, :], inside[:, None], 0.0).to(tl.float32)
    even, odd = tl.split(tl.reshape(tile, (at.shape[0], 2, 2)))
    c0, c2 = tl.split(even)
    c1, c3 = tl.split(odd)
    return c0, c1, c2, c3


@triton.jit
def _store(array, at, inside, c):
    tile = tl.reshape(tl.join(tl.join(c[0], c[2]), tl.join(c[1], c[3])), (at.shape[0], 4))
    tl.store(array + 4 * at[:, None] + tl.arange(0, 4)[None, :], tile, inside[:, None])


@triton.jit
def _unit(x, at, inside):
    x0, x1, x2, x3 = _columns(x, at, inside)
    r = tl.rsqrt(tl.maximum(x0 * x0 + x1 * x1 + x2 * x2 + x3 * x3, 1e-24))
    return x0 * r, x1 * r, x2 * r, x3 * r, r


@triton.jit
def _row(scale, rows, k, x0, x1, x2, x3):
    """Row k, and 2·sinh and 2·cosh of its score with each slot."""
    at = rows + 4 * k
    a0, a1, a2, a3 = tl.load(at), tl.load(at + 1), tl.load(at + 2), tl.load(at + 3)
    u = 1.4426950408889634 * scale * (x0 * a0 + x1 * a1 + x2 * a2 + x3 * a3)  # log₂e; `scale` is 1/τ
    plus, minus = tl.exp2(u), tl.exp2(-u)
    return a0, a1, a2, a3, plus - minus, plus + minus


@triton.jit
def _forward(scale, x, rows, m, total, count, K: tl.constexpr, TILE: tl.constexpr):
    at = tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE)
    inside = at < count
    x0, x1, x2, x3, _ = _unit(x, at, inside)
    zero = tl.zeros_like(x0)
    s0, s1, s2, s3, z = zero, zero, zero, zero, zero
    for k in range(K):
        a0, a1, a2, a3, sinh, cosh = _row(scale, rows, k, x0, x1, x2, x3)
        s0, s1, s2, s3, z = s0 + sinh * a0, s1 + sinh * a1, s2 + sinh * a2, s3 + sinh * a3, z + cosh
    _store(m, at, inside, (s0 / z, s1 / z, s2 / z, s3 / z))
    tl.store(total + at, z, inside)


@triton.jit
def _backward(scale, x, rows, m, total, dm, dx, d_rows, count, K: tl.constexpr, TILE: tl.constexpr):
    at = tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE)
    inside = at < count
    x0, x1, x2, x3, r = _unit(x, at, inside)
    z = tl.load(total + at, inside, 1.0)
    g0, g1, g2, g3 = _columns(dm, at, inside)
    g0, g1, g2, g3 = g0 / z, g1 / z, g2 / z, g3 / z
    m0, m1, m2, m3 = _columns(m, at, inside)
    gm = g0 * m0 + g1 * m1 + g2 * m2 + g3 * m3
    zero = tl.zeros_like(x0)
    s0, s1, s2, s3 = zero, zero, zero, zero
    for k in range(K):
        a0, a1, a2, a3, sinh, cosh = _row(scale, rows, k, x0, x1, x2, x3)
        d_cos = scale * (cosh * (g0 * a0 + g1 * a1 + g2 * a2 + g3 * a3) - sinh * gm)
        s0, s1, s2, s3 = s0 + d_cos * a0, s1 + d_cos * a1, s2 + d_cos * a2, s3 + d_cos * a3
        part = d_rows + 4 * (tl.program_id(0) * K + k)
        tl.store(part, tl.sum(sinh * g0 + d_cos * x0))
        tl.store(part + 1, tl.sum(sinh * g1 + d_cos * x1))
        tl.store(part + 2, tl.sum(sinh * g2 + d_cos * x2))
        tl.store(part + 3, tl.sum(sinh * g3 + d_cos * x3))
    out = s0 * x0 + s1 * x1 + s2 * x2 + s3 * x3
    _store(
        dx, at, inside, ((s0 - out * x0) * r, (s1 - out * x1) * r, (s2 - out * x2) * r, (s3 - out * x3) * r)
    )


def forward(scale: float, x: Tensor, rows: Tensor, m: Tensor, total: Tensor) -> None:
    _forward[(triton.cdiv(len(x), TILE),)](scale, x, rows, m, total, len(x), len(rows), TILE, num_warps=4)


def backward(
    scale: float, x: Tensor, rows: Tensor, m: Tensor, total: Tensor, dm: Tensor, dx: Tensor
) -> Tensor:
    tiles = triton.cdiv(len(x), TILE // 2)
    parts = rows.new_empty(tiles, *rows.shape)
    # One warp to a tile, so that the sums over slots need no barrier.
    _backward[(tiles,)](scale, x, rows, m, total, dm, dx, parts, len(x), len(rows), TILE // 2, num_warps=1)
    return parts.sum(0)

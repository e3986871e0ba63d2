"""The layers of `small.py`, on float32 arrays with a row a token.

Each returns its output, and a function from the output's gradient to those of its inputs.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from weightbook.lineages import model
from weightbook.lineages.fast import loops, read_cpu
from weightbook.lineages.fast.loops import product

Layer = tuple[Any, Callable[..., Any]]


def linear(x: np.ndarray, weight: np.ndarray) -> Layer:
    return product(x, weight.T), lambda dy: (product(dy, weight), product(dy.T, x))


def gelu(x: np.ndarray) -> Layer:
    """In place."""
    loops.gelu(x.ravel(), (slope := np.empty_like(x)).ravel())
    return x, lambda dy: np.multiply(dy, slope, out=dy)


def unit(columns: np.ndarray) -> Layer:
    """Each column at length one."""
    columns = np.ascontiguousarray(columns)
    scale = np.maximum((columns * columns).sum(0), loops.TINY) ** -0.5
    y = columns * scale
    return y, lambda dy: (dy - y * (dy * y).sum(0)) * scale


def norm(x: np.ndarray) -> Layer:
    y, scale = np.empty_like(x), np.empty(len(x), np.float32)
    loops.norm(x, np.float32(model.EPSILON), y, scale)

    def back(dy: np.ndarray) -> np.ndarray:
        loops.norm_back(y, scale, dy, dx := np.empty_like(y))
        return dx

    return y, back


def attention(qkv: np.ndarray, length: int) -> Layer:
    width = qkv.shape[1] // 3
    size = model.head_size(width)

    def heads(rows: np.ndarray) -> np.ndarray:
        """A view (parts, windows, heads, length, size) of rows that hold one or three parts."""
        return rows.reshape(len(rows) // length, length, -1, width // size, size).transpose(2, 0, 3, 1, 4)

    (q, k, v), out = heads(qkv), np.empty((len(qkv), width), np.float32)
    future = (np.arange(length) > np.arange(length)[:, None]) * np.float32(-1e30)
    shares = q @ np.multiply(k.mT, size**-0.5, order="C")
    loops.softmax(shares.reshape(-1, length), future)
    np.matmul(shares, v, out=heads(out)[0])

    def back(d_out: np.ndarray) -> np.ndarray:
        (dy,), (dq, dk, dv) = heads(d_out), heads(d_qkv := np.empty_like(qkv))
        d_scores = dy @ v.mT.copy()
        d_scores -= np.einsum("...k,...k", d_scores, shares)[..., None]
        d_scores *= shares * size**-0.5
        for a, b, result in ((d_scores, k, dq), (d_scores.mT, q, dk), (shares.mT, dy, dv)):
            np.matmul(a, b, out=result)
        return d_qkv

    return out, back


def block(length: int, h: np.ndarray, *weights: np.ndarray) -> Layer:
    qkv, mix, up, down = weights
    x, back_norm = norm(h)
    x, back_qkv = linear(x, qkv)
    x, back_attention = attention(x, length)
    middle, back_mix = linear(x, mix)
    middle += h
    x, back_middle = norm(middle)
    x, back_up = linear(x, up)
    x, back_gelu = gelu(x)
    out, back_down = linear(x, down)
    out += middle

    def back(d_out: np.ndarray) -> tuple[np.ndarray, ...]:
        dx, d_down = back_down(d_out)
        dx, d_up = back_up(back_gelu(dx))
        d_middle = back_middle(dx) + d_out
        dx, d_mix = back_mix(d_middle)
        dx, d_qkv = back_qkv(back_attention(dx))
        return back_norm(dx) + d_middle, d_qkv, d_mix, d_up, d_down

    return out, back


def embed(tokens: np.ndarray, table: np.ndarray, position: np.ndarray) -> Layer:
    windows, length = tokens.shape
    padded = np.concatenate([np.zeros((windows, model.LAGS - 1), np.int64), tokens], 1)
    lags = [padded[:, lag : lag + length].ravel() + model.BYTES * lag for lag in range(model.LAGS)]
    h = np.tile(position[:length], (windows, 1))
    for rows in lags:
        loops.gather(table, rows, h)

    def back(dh: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        d_table, d_position = np.zeros_like(table), np.zeros_like(position)
        for rows in lags:
            loops.scatter(d_table, rows, dh)
        d_position[:length] = dh.reshape(windows, length, -1).sum(0)
        return d_table, d_position

    return h, back


def read(x: np.ndarray, book: np.ndarray) -> Layer:
    columns, back_unit = unit(book.T)
    slots, m = x.reshape(-1, book.shape[1]), np.empty_like(x)
    known = (
        np.float32(1 / model.TAU),
        slots,
        columns.T.copy(),
        m.reshape(slots.shape),
        np.empty(len(slots), np.float32),
    )
    read_cpu.forward(*known)

    def back(dm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        d_rows = read_cpu.backward(*known, dm.reshape(slots.shape), dx := np.empty_like(slots))
        return dx.reshape(x.shape), back_unit(d_rows.T).T

    return m, back


def gate(x: np.ndarray, root: np.ndarray, tau: float) -> Layer:
    """A tree's weights (branches, tokens), from each token's slots for the root."""
    (slots, back_slots), (rows, back_rows) = unit(x.reshape(-1, root.shape[1]).T), unit(root.T)
    u, count = rows.T @ slots / tau, x.shape[1] // root.shape[1]
    cosh = np.cosh(u)
    shares = cosh / (total := cosh.sum(0))

    def back(d_gate: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        d_shares = np.repeat(d_gate / count, count, 1)
        du = (d_shares - (d_shares * shares).sum(0)) * np.sinh(u) / (total * tau)
        return back_slots(rows @ du).T.reshape(x.shape), back_rows(slots @ du.T).T

    return sum(shares[:, slot::count] for slot in range(count)) / count, back

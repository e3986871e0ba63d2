"""The report's six one-shot edits, and two more. Each takes weights and returns new ones, so they compose."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import cosdg, sindg

from weightbook.common.errors import WeightbookError
from weightbook.nca.weights import ALPHA, BLUE, CHANNELS, DX, DY, GREEN, RED, STATE, Weights

MIN_COLOUR_GAIN = 1 / 512  # half a level of an 8-bit picture


def change_basis(w: Weights, matrix: np.ndarray) -> Weights:
    """The same dynamics, for a state written as `x @ matrix`: undo it in each block of W1, redo it in W2."""
    w1 = np.linalg.inv(matrix) @ w.w1.reshape(3, CHANNELS, -1)
    return Weights(w1.reshape(w.w1.shape), w.b1, w.w2 @ matrix, w.b2 @ matrix)


def swap_channels(w: Weights, a: int, b: int) -> Weights:
    swap = np.eye(CHANNELS)
    swap[[a, b]] = swap[[b, a]]
    return change_basis(w, swap)


def _with_slopes(w: Weights, dx: np.ndarray, dy: np.ndarray) -> Weights:
    return Weights(np.concatenate([w.w1[STATE], dx, dy]), w.b1, w.w2, w.b2)


def blue(w: Weights) -> Weights:
    return swap_channels(w, GREEN, BLUE)


def swap_red_green(w: Weights) -> Weights:
    return swap_channels(w, RED, GREEN)


def mirror_horizontal(w: Weights) -> Weights:
    return _with_slopes(w, dx=-w.w1[DX], dy=w.w1[DY])


def rotate_90_clockwise(w: Weights) -> Weights:
    return _with_slopes(w, dx=-w.w1[DY], dy=w.w1[DX])


def rotate_180(w: Weights) -> Weights:
    return _with_slopes(w, dx=-w.w1[DX], dy=-w.w1[DY])


def rotate(w: Weights, degrees: float) -> Weights:
    """Turn clockwise by any angle. Only quarter turns map the grid to itself, so only they are exact."""
    if not np.isfinite(degrees):
        raise WeightbookError(f"The angle must be a finite number of degrees, not {degrees}.")
    cos, sin = cosdg(degrees % 360), sindg(degrees % 360)
    return _with_slopes(w, dx=cos * w.w1[DX] - sin * w.w1[DY], dy=sin * w.w1[DX] + cos * w.w1[DY])


def mix_colours(w: Weights, mix: ArrayLike) -> Weights:
    """Grow the colours `rgb @ mix`: the rows of the 3×3 `mix` are what red, green and blue each become.

    Cells read their colours back. So a mix that would lose one, as grey does, keeps a trace too faint to see.
    """
    mix = np.asarray(mix, float)
    if mix.shape != (3, 3) or not np.isfinite(mix).all():
        raise WeightbookError("A mix of colours is 3 rows of 3 finite numbers: for red, green and blue.")
    left, gains, right = np.linalg.svd(mix)
    basis = np.eye(CHANNELS)
    basis[:ALPHA, :ALPHA] = mix + left * (MIN_COLOUR_GAIN - gains).clip(0) @ right
    return change_basis(w, basis)


def grow_half_speed(w: Weights) -> Weights:
    return Weights(w.w1, w.b1, w.w2 / 2, w.b2 / 2)


ALL = (blue, swap_red_green, mirror_horizontal, rotate_90_clockwise, rotate_180, grow_half_speed)

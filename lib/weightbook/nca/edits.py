"""The six one-shot edits. Each takes weights and returns new ones, so they compose."""

import numpy as np

from weightbook.nca.weights import BLUE, CHANNELS, DX, DY, GREEN, RED, STATE, Weights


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


def grow_half_speed(w: Weights) -> Weights:
    return Weights(w.w1, w.b1, w.w2 / 2, w.b2 / 2)


ALL = (blue, swap_red_green, mirror_horizontal, rotate_90_clockwise, rotate_180, grow_half_speed)

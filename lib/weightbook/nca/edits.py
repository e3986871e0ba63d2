"""The report's six one-shot edits, and two more. Each takes weights and returns new ones, so they compose."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import cosdg, sindg

from weightbook.common.errors import WeightbookError
from weightbook.nca.weights import ALPHA, BLUE, GREEN, RED, Weights

MIN_COLOUR_GAIN = 1 / 512  # half a level of an 8-bit picture


def change_basis(w: Weights, matrix: np.ndarray) -> Weights:
    """The same dynamics, for a state written as `x @ matrix`: undo it in each block of W1, redo it in W2."""
    source = np.abs(matrix).argmax(axis=0)  # where each channel comes from
    mixed = (matrix != np.eye(w.channels)[:, source]).any(axis=0)
    involved = mixed | matrix[:, mixed].any(axis=1)
    clip = np.reshape(w.rule.clip or [(-np.inf, np.inf)] * w.channels, (-1, 2))
    if involved.any() and (not replace(w.rule, clip=()).additive or np.isfinite(clip[involved]).any()):
        raise WeightbookError(
            "Under this rule's clip, tanh or dropout, channels can be swapped but not mixed."
        )
    w1 = np.linalg.inv(matrix) @ w.blocks
    rule = replace(w.rule, first_cell=w.first_cell @ matrix, clip=clip[source].tolist())
    return Weights(w1.reshape(w.w1.shape), w.b1, w.w2 @ matrix, w.b2 @ matrix, rule)


def swap_channels(w: Weights, a: int, b: int) -> Weights:
    swap = np.eye(w.channels)
    swap[[a, b]] = swap[[b, a]]
    return change_basis(w, swap)


def _moved(w: Weights, slopes: ArrayLike, move: Callable[[np.ndarray], np.ndarray]) -> Weights:
    """Mix W1's two blocks of slopes by the 2×2 `slopes`, and `move` each further filter like the picture."""
    blocks = w.blocks.astype(float)
    blocks[1:3] = np.tensordot(np.array(slopes), blocks[1:3], 1)
    rule = replace(w.rule, filters=tuple(tuple(move(np.reshape(f, (3, 3))).flat) for f in w.rule.filters))
    return Weights(blocks.reshape(w.w1.shape), w.b1, w.w2, w.b2, rule)


def blue(w: Weights) -> Weights:
    return swap_channels(w, GREEN, BLUE)


def swap_red_green(w: Weights) -> Weights:
    return swap_channels(w, RED, GREEN)


def mirror_horizontal(w: Weights) -> Weights:
    return _moved(w, [[-1, 0], [0, 1]], np.fliplr)


def rotate_90_clockwise(w: Weights) -> Weights:
    return _moved(w, [[0, -1], [1, 0]], lambda f: np.rot90(f, -1))


def rotate_180(w: Weights) -> Weights:
    return _moved(w, [[-1, 0], [0, -1]], lambda f: np.rot90(f, 2))


def rotate(w: Weights, degrees: float) -> Weights:
    """Turn clockwise by any angle. Only quarter turns map the grid to itself, so only they are exact."""
    if not np.isfinite(degrees):
        raise WeightbookError(f"The angle must be a finite number of degrees, not {degrees}.")
    filters = np.reshape(w.rule.filters, (-1, 3, 3))
    if degrees % 90 and not np.allclose(filters, np.rot90(filters, axes=(1, 2)), atol=1e-6):
        raise WeightbookError("This rule has filters of its own, which can turn only by multiples of 90°.")
    cos, sin = cosdg(degrees % 360), sindg(degrees % 360)
    return _moved(w, [[cos, -sin], [sin, cos]], lambda f: np.rot90(f, -round(degrees % 360 / 90)))


def mix_colours(w: Weights, mix: ArrayLike) -> Weights:
    """Grow the colours `rgb @ mix`: the rows of the 3×3 `mix` are what red, green and blue each become.

    Cells read their colours back. So a mix that would lose one, as grey does, keeps a trace too faint to see.
    """
    mix = np.asarray(mix, float)
    if mix.shape != (3, 3) or not np.isfinite(mix).all():
        raise WeightbookError("A mix of colours is 3 rows of 3 finite numbers: for red, green and blue.")
    left, gains, right = np.linalg.svd(mix)
    basis = np.eye(w.channels)
    basis[:ALPHA, :ALPHA] = mix + left * (MIN_COLOUR_GAIN - gains).clip(0) @ right
    return change_basis(w, basis)


def grow_half_speed(w: Weights) -> Weights:
    return Weights(w.w1, w.b1, w.w2 / 2, w.b2 / 2, replace(w.rule, max_update=w.rule.max_update / 2))


ALL = (blue, swap_red_green, mirror_horizontal, rotate_90_clockwise, rotate_180, grow_half_speed)

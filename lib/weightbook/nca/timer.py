"""A timer inside the weights: each cell counts its own firings, and then switches its network off."""

from dataclasses import dataclass

import numpy as np

from weightbook.common.errors import WeightbookError
from weightbook.nca.weights import ALPHA, CHANNELS, Weights

REST = 0.01002  # how far below zero the report's timer settles


@dataclass(frozen=True)
class Coordinate:
    """q = x[channel] − Σ relation[j]·x[j]: how far one channel is from a linear guess at it."""

    channel: int
    relation: dict[int, float]
    channels: int = CHANNELS

    @property
    def vector(self) -> np.ndarray:
        vector = np.zeros(self.channels)
        vector[list(self.relation)] = [-factor for factor in self.relation.values()]
        vector[self.channel] = 1
        return vector

    def read(self, state: np.ndarray) -> np.ndarray:
        return state @ self.vector

    @property
    def projection(self) -> np.ndarray:
        """`x @ projection` is x with the channel replaced by the guess."""
        return np.eye(self.channels) - np.outer(self.vector, np.eye(self.channels)[self.channel])

    def __str__(self) -> str:
        names = [*"RGBA", *(f"x{k}" for k in range(4, self.channels))]
        terms = (f" {'−' if b > 0 else '+'} {abs(b):.3g}·{names[j]}" for j, b in self.relation.items())
        return f"q = {names[self.channel]}{''.join(terms)}"


def confine(w: Weights, projection: np.ndarray, dtype: str = "float32") -> list[np.ndarray]:
    """The arrays of a network that sees only `x @ projection`, and moves only within that subspace."""
    w1, b1, w2, b2 = w.arrays(dtype)
    p: np.ndarray = projection.astype(dtype)
    return [(p @ w1.reshape(w.blocks.shape)).reshape(w1.shape), b1, w2 @ p, b2 @ p]


def silence(w: Weights, units: list[int]) -> Weights:
    w1, b1, w2, b2 = w.arrays()
    w1[:, units], b1[units], w2[units] = 0, 0, 0
    return w.with_arrays(w1, b1, w2, b2)


def width_for(gain: float, threshold: float = 1e-5, rest: float = REST) -> float:
    """The distance between the hinges at which a timer of this gain settles at −rest."""
    return (rest - threshold) / (gain + 1)


@dataclass(frozen=True)
class Timer:
    """A recipe that frees the coordinate q of `base`, and spends three units on this rule for each firing:

        dq = −gain·relu(−q − threshold) + (gain + pull)·relu(−q − threshold − width) − drift

    Every other unit gains `gate·q` in its input, so they all fall silent once q has dropped.
    """

    base: Weights
    coordinate: Coordinate
    trigger_unit: int
    saturation_unit: int
    bias_unit: int  # takes over b2, which could not be gated
    drift: float
    threshold: float
    width: float
    gain: float
    gate: float
    pull: float = 1  # 1 lands q on its resting value in one firing; 0 lets it fall for ever
    bias_level: float = 0.1  # the bias unit's activation at alpha 0.8
    bias_per_alpha: float = 0
    relay_units: tuple[int, int] | None = None  # our addition: a cell also stops when a neighbour has
    ring_block: int | None = None  # a block of W1 that sums the neighbours: their q then gates the cell too
    dtype: str = "float32"  # of the algebra; the result is float32

    @property
    def donors(self) -> list[int]:
        return [self.trigger_unit, self.saturation_unit, self.bias_unit, *(self.relay_units or ())]

    def increment(self, q: np.ndarray) -> np.ndarray:
        past = -q - self.threshold
        return -self.gain * past.clip(0) + (self.gain + self.pull) * (past - self.width).clip(0) - self.drift

    @property
    def weights(self) -> Weights:
        if len(set(self.donors)) < len(self.donors):
            raise WeightbookError(f"A timer needs a different unit for each role, not {self.donors}.")
        w1, b1, w2, b2 = confine(self.base, self.coordinate.projection, self.dtype)
        q: np.ndarray = self.coordinate.vector.astype(self.dtype)
        tick = np.eye(len(q))[self.coordinate.channel]
        state, dx, dy = (w1[k * len(q) : (k + 1) * len(q)] for k in range(3))  # views
        w1[:, self.donors] = 0
        if self.ring_block is not None:
            gated = np.setdiff1d(np.arange(len(b1)), self.donors).tolist() + [self.bias_unit]
            w1.reshape(self.base.blocks.shape)[self.ring_block][:, gated] += self.gate / 2 * q[:, None]
        state += self.gate * q[:, None]

        hinges = [self.trigger_unit, self.saturation_unit]
        state[:, hinges] = -q[:, None]
        b1[hinges] = -self.threshold, -self.threshold - self.width
        w2[hinges] = -self.gain * tick, (self.gain + self.pull) * tick

        w1[ALPHA, self.bias_unit] += self.bias_per_alpha
        b1[self.bias_unit] = self.bias_level - 0.8 * self.bias_per_alpha
        w2[self.bias_unit] = b2 / self.bias_level

        # The pair reads |slope of q| along a slant that no pattern of equal neighbours cancels on.
        for unit, sign in zip(self.relay_units or (), (1, -1), strict=False):
            dx[:, unit], dy[:, unit] = sign * q, sign * 0.618 * q
            b1[unit], w2[unit] = -20 * self.threshold, -1.5 * tick
        return self.base.with_arrays(w1, b1, w2, -self.drift * tick)

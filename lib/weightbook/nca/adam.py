"""The optimiser of the Distill recipe: Adam, on gradients scaled to unit length array by array."""

from dataclasses import dataclass

import numpy as np

from weightbook.nca.weights import Weights


@dataclass(frozen=True)
class Adam:
    weights: Weights
    means: list[np.ndarray]
    squares: list[np.ndarray]
    count: int = 0

    @classmethod
    def start(cls, weights: Weights) -> "Adam":
        return cls(weights, [np.zeros_like(a) for a in weights], [np.zeros_like(a) for a in weights])

    def step(self, gradients: list[np.ndarray], rate: float) -> "Adam":
        count = self.count + 1
        units = [(g / (np.linalg.norm(g.astype(float)) + 1e-12)).astype(np.float32) for g in gradients]
        means = [0.9 * m + 0.1 * g for m, g in zip(self.means, units, strict=True)]
        squares = [0.999 * s + 0.001 * g * g for s, g in zip(self.squares, units, strict=True)]
        size = rate * (1 - 0.999**count) ** 0.5 / (1 - 0.9**count)
        moved = (
            w - size * m / (np.sqrt(s) + 1e-7) for w, m, s in zip(self.weights, means, squares, strict=True)
        )
        return Adam(self.weights.with_arrays(*moved), means, squares, count)


def taper(done: float) -> float:
    """The share of the full learning rate when this share of a run is done."""
    return float(np.interp(done, [0.3, 1], [1, 0.02]))

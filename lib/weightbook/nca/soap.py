"""SOAP (Vyas et al., 2024): Adam, turned in each layer to the axes along which its gradients vary.

A cell's senses are strongly correlated, and so are its hidden units. Adam scales each weight alone, and so
crawls along the narrow valleys that this makes. SOAP first turns a layer's gradient G to the eigenvectors of
the running means of GGᵀ and GᵀG, where scaling each entry alone is nearly right.
"""

from dataclasses import dataclass, replace

import numpy as np

from weightbook.nca.weights import Weights

MOMENTUM, MEMORY = 0.95, 0.95  # the share of the running mean, and of the running squares, that a step keeps
REFRESH = 4  # steps between eigendecompositions


@dataclass(frozen=True)
class Layer:
    """What is remembered of one layer's gradients (inputs + 1, outputs). The bias is the last row."""

    mean: np.ndarray
    ahead: np.ndarray  # the mean if the last gradient came again: Nesterov's momentum
    squares: np.ndarray  # in the turned basis
    left: np.ndarray  # the running GGᵀ
    right: np.ndarray  # the running GᵀG
    left_axes: np.ndarray  # their eigenvectors, as columns
    right_axes: np.ndarray

    @classmethod
    def blank(cls, rows: int, columns: int) -> "Layer":
        zeros, left, right = np.zeros((rows, columns)), np.eye(rows), np.eye(columns)
        return cls(zeros, zeros, zeros, 0 * left, 0 * right, left, right)

    def after(self, gradient: np.ndarray, refresh: bool) -> "Layer":
        g = gradient / (np.linalg.norm(gradient) + 1e-30)  # one wild rollout counts no more than another
        left, right = _blend(self.left, g @ g.T, MEMORY), _blend(self.right, g.T @ g, MEMORY)
        squares, u, v = self.squares, self.left_axes, self.right_axes
        if refresh:
            new_u, new_v = np.linalg.eigh(left)[1], np.linalg.eigh(right)[1]
            squares, u, v = np.square(new_u.T @ u) @ squares @ np.square(v.T @ new_v), new_u, new_v
        squares = _blend(squares, np.square(u.T @ g @ v), MEMORY)
        mean = _blend(self.mean, g, MOMENTUM)
        return Layer(mean, _blend(mean, g, MOMENTUM), squares, left, right, u, v)

    @property
    def direction(self) -> np.ndarray:
        u, v = self.left_axes, self.right_axes
        return u @ (u.T @ self.ahead @ v / (np.sqrt(self.squares) + 1e-8)) @ v.T


@dataclass(frozen=True)
class Soap:
    weights: Weights
    layers: list[Layer]
    count: int = 0

    @classmethod
    def start(cls, weights: Weights) -> "Soap":
        return cls(weights, [Layer.blank(len(w) + 1, w.shape[1]) for w in (weights.w1, weights.w2)])

    def step(self, gradients: list[np.ndarray], rate: float) -> "Soap":
        count, refresh = self.count + 1, self.count < 10 or self.count % REFRESH == 0
        joined = [np.vstack(pair, dtype=float) for pair in (gradients[:2], gradients[2:])]
        layers = [layer.after(g, refresh) for layer, g in zip(self.layers, joined, strict=True)]
        size = rate * (1 - MEMORY**count) ** 0.5 / (1 - MOMENTUM**count)
        first, second = (size * layer.direction for layer in layers)
        w = self.weights
        moved = replace(
            w, w1=w.w1 - first[:-1], b1=w.b1 - first[-1], w2=w.w2 - second[:-1], b2=w.b2 - second[-1]
        )
        return Soap(moved, layers, count)


def _blend(old: np.ndarray, new: np.ndarray, kept: float) -> np.ndarray:
    return kept * old + (1 - kept) * new

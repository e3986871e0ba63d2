"""The four arrays that are a growing cellular automaton."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from weightbook.common.errors import WeightbookError

CHANNELS, SENSES, UNITS = 16, 48, 128
RED, GREEN, BLUE, ALPHA = range(4)
STATE, DX, DY = slice(0, 16), slice(16, 32), slice(32, 48)  # the blocks of W1's rows
SHAPES = {"w1": (SENSES, UNITS), "b1": (UNITS,), "w2": (UNITS, CHANNELS), "b2": (CHANNELS,)}
LIVING = 0.1  # a cell is alive while some alpha in its 3×3 exceeds this


@dataclass(frozen=True, eq=False, repr=False)
class Weights:
    """A cell's update is `relu(p @ w1 + b1) @ w2 + b2`. The arrays are read-only float32 copies."""

    w1: np.ndarray
    b1: np.ndarray
    w2: np.ndarray
    b2: np.ndarray

    def __post_init__(self) -> None:
        for name, shape in SHAPES.items():
            with np.errstate(over="ignore"):
                array = np.array(getattr(self, name), dtype=np.float32, order="C")
            if array.shape != shape:
                raise WeightbookError(f"{name} has shape {array.shape}; a 48→128→16 network needs {shape}.")
            if bad := np.count_nonzero(~np.isfinite(array)):
                raise WeightbookError(f"{name} is NaN or infinite in {bad} of its {array.size} entries.")
            array.flags.writeable = False
            object.__setattr__(self, name, array)

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter((self.w1, self.b1, self.w2, self.b2))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Weights) and all(map(np.array_equal, self, other))

    def __repr__(self) -> str:
        return "Weights(48→128→16)"

    @property
    def digest(self) -> str:
        return hashlib.sha256(b"".join(array.tobytes() for array in self)).hexdigest()

    def arrays(self, dtype: str = "float32") -> list[np.ndarray]:
        """Writable copies of w1, b1, w2 and b2, to edit."""
        return [array.astype(dtype) for array in self]


def seed_state(size: int | tuple[int, int] = 72) -> np.ndarray:
    """An empty grid (rows, columns, 16) but for one central cell, whose alpha and hidden channels are 1."""
    rows, columns = np.broadcast_to(size, 2)
    state = np.zeros((rows, columns, CHANNELS), np.float32)
    state[rows // 2, columns // 2, ALPHA:] = 1
    return state

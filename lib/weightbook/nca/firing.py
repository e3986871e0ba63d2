"""Which cells fire: a hash of (seed, step, cell), so that every back end sees the same masks."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def mix(x: Any) -> Any:
    """Scramble 32 bits held in an int64. The same lines serve NumPy, torch and numba."""
    x = ((x ^ (x >> 16)) * 0x21F0AAAD) & 0xFFFFFFFF
    x = ((x ^ (x >> 15)) * 0x735A2D97) & 0xFFFFFFFF
    return x ^ (x >> 15)


def step_keys(seeds: Sequence[int], begin: int, end: int) -> np.ndarray:
    """One key (seed, step) for each step from `begin` up to `end`."""
    return mix(mix(np.array(seeds, np.int64) ^ 0x9E3779B9)[:, None] ^ mix(np.arange(begin, end) + 1))


def cell_tags(size: int | tuple[int, int] = 72) -> np.ndarray:
    """One tag (rows, columns) for each cell. Mirror or rotate the tags, and the masks follow.

    Tags count from the centre, so a seed grows the same organism on any grid that has room for it.
    """
    rows, columns = (np.arange(n, dtype=np.int64) - n // 2 + 0x8000 for n in np.broadcast_to(size, 2))
    return mix(rows[:, None] << 16 | columns)


def threshold(fire_rate: float) -> int:
    """A cell fires when `mix(key ^ tag)` is below this."""
    return round(fire_rate * 2**32)

"""The land: layers of a torus, made from a seed."""

import numpy as np
from scipy.ndimage import gaussian_filter

from weightbook.plasticity.config import Config

# A cell bears one fruit of its KIND (0 or 1), which can be seen and eaten once RIPENESS reaches 1.
RIPENESS, KIND, FERTILITY, WATER, CLIMATE, CROWD, SCENT = range(7)


def _patches(side: int, width: float, rng: np.random.Generator) -> np.ndarray:
    """A smooth field, ranked to be uniform on [0, 1], so that every seed has the same share of everything."""
    field = gaussian_filter(rng.standard_normal((side, side)), width, mode="wrap")
    return (field.argsort(axis=None).argsort().reshape(side, side) + 0.5) / side**2


def make_land(config: Config, rng: np.random.Generator) -> np.ndarray:
    """(7, side, side), indexed [layer, y, x]."""
    side = config.side
    land = np.zeros((7, side, side), np.float32)
    land[RIPENESS] = np.minimum(rng.uniform(0, 2, (side, side)), 1)
    land[KIND] = rng.integers(2, size=(side, side))
    land[FERTILITY] = 2 * _patches(side, 3, rng)
    land[WATER] = _patches(side, 1, rng) < config.wet_share
    land[CLIMATE] = config.climate * (2 * _patches(side, 5, rng) - 1)
    return land


def count_crowd(land: np.ndarray, organisms: np.ndarray) -> None:
    land[CROWD] = 0
    np.add.at(land[CROWD], (organisms["y"], organisms["x"]), 1)

"""Weights and states for the NCA tests."""

import numpy as np
import pytest
import torch

from weightbook import nca
from weightbook.nca import definition, firing
from weightbook.nca.fast import dense
from weightbook.nca.weights import SHAPES

needs_published = pytest.mark.skipif(
    "lizard-growing" not in nca.available(), reason="needs the published models: weightbook fetch nca"
)
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def random_weights(seed, scale=0.1):
    rng = np.random.default_rng(seed)
    return nca.Weights(*(rng.normal(0, scale, shape) for shape in SHAPES.values()))


def random_automaton(seed, channels=16, units=128, filters=0, **rule):
    """Any shape and any rule, with random further filters and a random first cell."""
    rng = np.random.default_rng(seed)
    shapes = [((3 + filters) * channels, units), units, (units, channels), channels]
    rule = {"filters": rng.normal(0, 0.2, (filters, 9)), "first_cell": rng.uniform(0.5, 1, channels)} | rule
    return nca.Weights(*(rng.normal(0, 0.1, shape) for shape in shapes), nca.Rule(**rule))


def constant_update(**channels):
    """A network whose every update is the same: `constant_update(c3=0.2)` adds 0.2 to alpha."""
    w1, b1, w2, b2 = (np.zeros(shape) for shape in SHAPES.values())
    for name, value in channels.items():
        b2[int(name[1:])] = value
    return nca.Weights(w1, b1, w2, b2)


def scattered(seed, rows, columns, density=0.15, channels=16):
    """Cells all over the grid and its border, with alphas on both sides of the threshold."""
    rng = np.random.default_rng(seed)
    state = rng.normal(0, 0.5, (rows, columns, channels))
    state[..., 3] = rng.uniform(0, 0.3, (rows, columns))
    return (state * (rng.random((rows, columns, 1)) < density)).astype(np.float32)


def defined_step(w, state, seed, step, fire_rate=0.5, device="cpu"):
    keys, tags = firing.step_keys([seed], step, step + 1)[:, 0], nca.cell_tags(state.shape[:2])
    x, keys, tags = (torch.tensor(a, device=device) for a in (state[None], keys, tags))
    return (
        definition.step(x, dense.stack([w], device), keys, tags, firing.threshold(fire_rate), w.rule)[0]
        .cpu()
        .numpy()
    )

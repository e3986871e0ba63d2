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


def constant_update(**channels):
    """A network whose every update is the same: `constant_update(c3=0.2)` adds 0.2 to alpha."""
    w1, b1, w2, b2 = (np.zeros(shape) for shape in SHAPES.values())
    for name, value in channels.items():
        b2[int(name[1:])] = value
    return nca.Weights(w1, b1, w2, b2)


def scattered(seed, rows, columns, density=0.15):
    """Cells all over the grid and its border, with alphas on both sides of the threshold."""
    rng = np.random.default_rng(seed)
    state = rng.normal(0, 0.5, (rows, columns, 16))
    state[..., 3] = rng.uniform(0, 0.3, (rows, columns))
    return (state * (rng.random((rows, columns, 1)) < density)).astype(np.float32)


def defined_step(w, state, seed, step, fire_rate=0.5, device="cpu"):
    keys, tags = firing.step_keys([seed], step, step + 1)[:, 0], nca.cell_tags(state.shape[:2])
    x, keys, tags = (torch.tensor(a, device=device) for a in (state[None], keys, tags))
    return (
        definition.step(x, dense.stack([w], device), keys, tags, firing.threshold(fire_rate))[0].cpu().numpy()
    )

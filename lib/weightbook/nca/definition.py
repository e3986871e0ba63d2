"""The automaton in plain torch: the definition that the CPU kernel is held to, and what a GPU runs."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from weightbook.nca.firing import mix
from weightbook.nca.weights import ALPHA, LIVING


def perceive(x: Tensor) -> Tensor:
    """(batch, rows, columns, 16) → (…, 48): each channel, and its Sobel slopes along columns and rows."""
    p = pad(x, (0, 0, 1, 1, 1, 1))
    across, down = p[:, :, 2:] - p[:, :, :-2], p[:, 2:] - p[:, :-2]
    dx = across[:, :-2] + across[:, 2:] + 2 * across[:, 1:-1]
    dy = down[:, :, :-2] + down[:, :, 2:] + 2 * down[:, :, 1:-1]
    return torch.cat([x, dx / 8, dy / 8], dim=-1)


def alive(x: Tensor) -> Tensor:
    """(batch, rows, columns): whether some alpha in the 3×3 exceeds 0.1. NaN counts, so a blow-up shows."""
    ripe = pad(~(x[..., ALPHA] <= LIVING), (1, 1, 1, 1))
    near = ripe[:, :-2] | ripe[:, 1:-1] | ripe[:, 2:]
    return near[:, :, :-2] | near[:, :, 1:-1] | near[:, :, 2:]


def step(x: Tensor, weights: Sequence[Tensor], keys: Tensor, tags: Tensor, threshold: int) -> Tensor:
    """One step of a batch, with a key for each grid.

    `weights` is w1, b1, w2, b2 stacked over models; the batch is split evenly among them, in order.
    """
    w1, b1, w2, b2 = weights
    senses = perceive(x).reshape(len(w1), -1, w1.shape[1])
    update = torch.relu(senses @ w1 + b1[:, None]) @ w2 + b2[:, None]
    fires = mix(keys[:, None, None] ^ tags) < threshold
    new = torch.where(fires[..., None], x + update.reshape(x.shape), x)
    return torch.where((alive(x) & alive(new))[..., None], new, 0)

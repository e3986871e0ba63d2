"""The automaton in plain torch: the definition that the CPU kernel is held to, and what a GPU runs."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from weightbook.nca.firing import mix
from weightbook.nca.rule import SOBEL_CORNER, SOBEL_EDGE, Rule
from weightbook.nca.weights import ALPHA

DISTILL = Rule()


def perceive(x: Tensor, rule: Rule = DISTILL) -> Tensor:
    """(batch, rows, columns, channels) → (…, senses).

    Each channel, its Sobel slopes along columns and along rows, and what any further filters make of it.
    """
    p = pad(x, (0, 0, 1, 1, 1, 1))
    across, down = p[:, :, 2:] - p[:, :, :-2], p[:, 2:] - p[:, :-2]
    dx = SOBEL_CORNER * (across[:, :-2] + across[:, 2:]) + SOBEL_EDGE * across[:, 1:-1]
    dy = SOBEL_CORNER * (down[:, :, :-2] + down[:, :, 2:]) + SOBEL_EDGE * down[:, :, 1:-1]
    further = [(p.unfold(1, 3, 1).unfold(2, 3, 1).flatten(-2) @ x.new_tensor(f)) for f in rule.filters]
    return torch.cat([x, dx, dy, *further], dim=-1)


def alive(x: Tensor, rule: Rule = DISTILL) -> Tensor:
    """(batch, rows, columns): whether some alpha in the 3×3 is high enough. NaN is, so a blow-up shows."""
    ripe = pad(~(x[..., ALPHA] <= rule.living), (1, 1, 1, 1))
    near = ripe[:, :-2] | ripe[:, 1:-1] | ripe[:, 2:]
    return near[:, :, :-2] | near[:, :, 1:-1] | near[:, :, 2:]


def step(
    x: Tensor, weights: Sequence[Tensor], keys: Tensor, tags: Tensor, threshold: int, rule: Rule = DISTILL
) -> Tensor:
    """One step of a batch, with a key for each grid. `threshold` is `firing.threshold` of the fire rate.

    `weights` is w1, b1, w2, b2 stacked over models; the batch is split evenly among them, in order.
    """
    w1, b1, w2, b2 = weights
    senses = perceive(x, rule).reshape(len(w1), -1, w1.shape[1])
    update = torch.relu(senses @ w1 + b1[:, None]) @ w2 + b2[:, None]
    if rule.max_update < torch.inf:
        update = rule.max_update * torch.tanh(update / rule.max_update)
    new = x + update.reshape(x.shape)
    if rule.clip:
        new = new.clamp(*x.new_tensor(rule.clip).T)

    draws = mix(keys[:, None, None] ^ tags)[..., None]
    if rule.by_channel:
        draws = mix(draws ^ torch.arange(x.shape[-1], device=x.device))
    fires = draws < threshold
    if rule.mask == "update":
        fires = fires & alive(x, rule)[..., None]
    new = torch.where(fires, new, x)
    if rule.mask in ("both", "after"):
        new = torch.where(alive(new, rule)[..., None], new, 0)
    if rule.mask in ("both", "before"):
        new = torch.where(alive(x, rule)[..., None], new, 0)
    return new

"""The gradient of a rollout's error: its plain definition, and the choice of what computes it."""

from collections.abc import Callable, Mapping

import numpy as np

from weightbook.common import devices
from weightbook.nca import firing
from weightbook.nca.fast import gradient
from weightbook.nca.weights import Weights

Differentiator = Callable[..., tuple[float, np.ndarray, list[np.ndarray]]]


def autograd(
    weights: Weights,
    starts: np.ndarray,
    keys: np.ndarray,
    targets: np.ndarray,
    earlier: Mapping[int, np.ndarray] | None = None,
) -> tuple[float, np.ndarray, list[np.ndarray]]:
    """Run `starts` for `keys` (batch, step), and compare RGBA with `targets` at the end.

    `earlier` holds further targets, by the step after which each applies. Returns the mean squared error over
    all of them, the final states, and the error's gradient for w1, b1, w2 and b2. A NaN in a target asks for
    nothing.
    """
    import torch

    from weightbook.nca import definition

    wanted, rule = {**(earlier or {}), keys.shape[1]: targets}, weights.rule
    arrays = [torch.tensor(array[None], requires_grad=True) for array in weights]
    x, tags, errors = torch.tensor(starts), torch.tensor(firing.cell_tags(starts.shape[1:3])), []
    for step, key in enumerate(torch.tensor(keys.T), start=1):
        x = definition.step(x, arrays, key, tags, firing.threshold(rule.fire_rate), rule)
        if step in wanted:
            target = torch.tensor(wanted[step])
            errors.append(torch.where(target.isnan(), 0, x[..., :4] - target).square().mean())
    loss = torch.stack(errors).mean()
    return loss.item(), x.detach().numpy(), [g[0].numpy() for g in torch.autograd.grad(loss, arrays)]


def differentiator(
    like: Weights, shape: tuple[int, ...], max_steps: int, device: str = "cpu", calls: int = 1
) -> Differentiator:
    """`autograd`, or the fastest thing that equals it, for weights like these and starts of this shape.

    `device="cuda"` takes only Distill's rule, and no earlier targets.
    """
    if devices.plain() or not like.has_distill_network:
        return autograd
    if device == "cpu":
        return gradient.Gradient(shape, max_steps)
    from weightbook.nca.fast import dense

    return dense.Gradient(shape, max_steps, device, calls)

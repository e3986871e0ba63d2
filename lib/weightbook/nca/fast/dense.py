"""Run the definition on a torch device. On CUDA its steps are replayed from a graph, in strict float32."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache

import numpy as np
import torch
from torch import Tensor

from weightbook.common import devices
from weightbook.nca import definition, firing
from weightbook.nca.rule import Rule
from weightbook.nca.weights import SHAPES, Weights

CELLS_AT_ONCE = 2**21  # their hidden units take 1 GiB
COMPILE_FROM = 2 * 10**9  # cell steps: less work than this is done before the compiler would be


@contextmanager
def strict_float32() -> Iterator[None]:
    """TF32 keeps 10 bits, and a timer that moves by 1e-7 needs all 24."""
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("highest")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "TensorFloat32")  # the compiler's advice to turn it on
            yield
    finally:
        torch.set_float32_matmul_precision(before)


@cache
def _compiled() -> Callable[..., Tensor]:
    return torch.compile(definition.step)


def _step(device: str, cell_steps: int) -> Callable[..., Tensor]:
    return _compiled() if device == "cuda" and cell_steps >= COMPILE_FROM else definition.step


def _replayable(work: Callable[[], None], device: str) -> Callable[[], None]:
    """`work`, whose inputs and outputs are fixed tensors, as one launch. It may be run to warm up."""
    if device != "cuda":
        return work
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        work()
        torch.cuda.empty_cache()  # a graph has memory of its own
        replay = devices.record(work)
    torch.cuda.current_stream().wait_stream(stream)
    return replay


def stack(models: Sequence[Weights], device: str) -> list[Tensor]:
    return [torch.tensor(np.stack(arrays), device=device) for arrays in zip(*models, strict=True)]


def rollouts(
    models: list[Weights],
    starts: np.ndarray,
    seeds: list[int],
    tags: np.ndarray,
    threshold: int,
    legs: list[tuple[int, int, int | None]],
    out: np.ndarray,
    device: str,
) -> None:
    """Fill `out` as `growth.grow` describes, stepping as many models and seeds together as fit.

    The models have one shape and one rule.
    """
    grids = max(1, CELLS_AT_ONCE // tags.size)
    step = _step(device, len(models) * len(seeds) * tags.size * (legs[-1][1] - legs[0][0]))

    def batch(models: list[Weights], starts: np.ndarray, seeds: list[int], out: np.ndarray) -> None:
        weights, on_device = stack(models, device), torch.tensor(tags, device=device)
        first = torch.tensor(starts, device=device).repeat(len(models), 1, 1, 1)
        x, now = first.clone(), torch.zeros(1, dtype=torch.int64, device=device)
        keys = now.new_zeros(1 + max(end - begin for begin, end, _ in legs), len(x))

        def one_step() -> None:
            x.copy_(step(x, weights, keys.index_select(0, now)[0], on_device, threshold, models[0].rule))
            now.add_(1)

        advance = _replayable(one_step, device)
        x.copy_(first)
        for begin, end, time in legs:
            keys[: end - begin] = torch.from_numpy(firing.step_keys(seeds * len(models), begin, end).T)
            now.zero_()
            for _ in range(end - begin):
                advance()
            if time is not None:
                out[:, :, time] = x[..., : out.shape[-1]].unflatten(0, out.shape[:2]).cpu().numpy()

    with strict_float32(), torch.no_grad():
        for s in range(0, len(seeds), grids):
            some = slice(s, s + grids)
            for m in range(0, len(models), group := grids // len(seeds[some])):
                batch(models[m : m + group], starts[some], seeds[some], out[m : m + group, some])


def senses(w: Weights, state: np.ndarray) -> np.ndarray:
    """What each living cell perceives, row by row: (cells, senses)."""
    x = torch.tensor(state[None])
    return definition.perceive(x, w.rule)[definition.alive(x, w.rule)].numpy()


class Gradient:
    """`backprop.autograd` for Distill's rule, from a CUDA graph. `calls` says how often it will be used."""

    def __init__(self, shape: tuple[int, ...], max_steps: int, device: str, calls: int = 1) -> None:
        batch, rows, columns, _ = shape
        step = _step(device, 3 * calls * max_steps * batch * rows * columns)
        tags = torch.tensor(firing.cell_tags((rows, columns)), device=device)
        self.weights = [torch.zeros(1, *s, device=device, requires_grad=True) for s in SHAPES.values()]
        # With a gradient, like the later steps, so that one compilation serves all.
        self.starts = torch.zeros(shape, device=device, requires_grad=True)
        self.targets = torch.zeros(batch, rows, columns, 4, device=device)
        self.keys, self.steps = tags.new_zeros(max_steps, batch), tags.new_ones(1)

        def work() -> None:  # a graph has one length: run every step, and pick the state that is wanted
            states = [self.starts]
            for keys in self.keys:
                states.append(
                    step(states[-1], self.weights, keys.clone(), tags, firing.threshold(Rule.fire_rate))
                )
            final = torch.stack(states).index_select(0, self.steps)[0]
            loss = (final[..., :4] - self.targets).square().mean()
            self.results = [loss.detach(), final.detach(), *torch.autograd.grad(loss, self.weights)]

        with strict_float32():
            self.work = _replayable(work, device)

    def __call__(
        self, weights: Weights, starts: np.ndarray, keys: np.ndarray, targets: np.ndarray
    ) -> tuple[float, np.ndarray, list[np.ndarray]]:
        places = [*self.weights, self.starts, self.targets, self.keys[: keys.shape[1]], self.steps]
        for place, value in zip(places, [*weights, starts, targets, keys.T, keys.shape[1]], strict=True):
            place.detach().copy_(torch.tensor(value))
        with strict_float32():
            self.work()
        loss, finals, *gradients = (result.cpu().numpy() for result in self.results)
        return float(loss), finals, [gradient[0] for gradient in gradients]

"""Grow organisms, on whichever back end suits the work."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from operator import length_hint
from typing import Any, cast

import numpy as np
from numba import get_num_threads

from weightbook.common import devices
from weightbook.common.errors import WeightbookError, whole_number
from weightbook.nca import firing
from weightbook.nca.fast import kernel
from weightbook.nca.weights import ALPHA, LIVING, Weights, seed_state

MAX_SIDE, MAX_STEPS, MAX_LISTED, MAX_BYTES = 1024, 10_000_000, 1_000_000, 4 * 2**30
GPU_GAINS_FROM = 1_000_000  # grid steps: two cores finish fewer before a GPU has compiled and caught up
MULTIPROCESSORS_A_CORE = 33  # a GPU computes every cell and the kernel a tenth: an H100 beats 4 cores
EXPLODED = 100  # colour and alpha belong between 0 and 1


def on_all_cores[T](function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    """`map`, in threads: the kernels release the interpreter's lock. NUMBA_NUM_THREADS sets how many."""
    if len(items := list(items)) == 1:
        return [function(items[0])]
    with ThreadPoolExecutor(get_num_threads()) as pool:
        return list(pool.map(function, items))


def grow(
    weights: Weights | Sequence[Weights],
    at: int | Iterable[int] = (96,),
    seeds: int | Iterable[int] = (0,),
    size: int | tuple[int, int] = 72,
    fire_rate: float | None = None,
    *,
    start: np.ndarray | None = None,
    start_step: int = 0,
    tags: np.ndarray | None = None,
    channels: int | None = None,
    device: str = "auto",
) -> np.ndarray:
    """The states (seed, time, row, column, channel) at the steps `at`; for a list of models, one for each.

    Each model grows under its own rule; `fire_rate` replaces the rule's.
    `start`, one state or one for each seed, replaces the seed cell and `size`; it is taken to be the state
    at `start_step`. `tags` replaces `cell_tags(size)`. `channels=4` keeps only RGBA.
    """
    models = models_of(weights)
    start_step = whole_number("start_step", start_step, 0, MAX_STEPS)
    steps = numbers("step", at, start_step, MAX_STEPS)
    seeds = numbers("seed", seeds, 0, 2**32 - 1)
    widths = {model.channels for model in models}
    if len(widths) > 1 and (channels is None or start is not None):
        raise WeightbookError("These models differ in their channels: ask for channels=4, and give no start.")
    channels = whole_number("channels", min(widths) if channels is None else channels, 1, min(widths))
    if fire_rate is not None and not 0 <= fire_rate <= 1:
        raise WeightbookError(f"fire_rate must be from 0 to 1, not {fire_rate}.")
    sides = numbers("side of the grid", size if start is None else np.shape(start)[-3:-1], 1, MAX_SIDE)
    if len(sides) > 2:
        raise WeightbookError(f"size must be one side, or (rows, columns), not {size}.")
    grid = (sides[0], sides[-1])
    state = (*grid, min(widths))
    if start is not None and np.shape(start) not in (state, (len(seeds), *state)):
        raise WeightbookError(
            f"start must be (rows, columns, {state[-1]}), or that for each seed, not {np.shape(start)}."
        )
    tags = firing.cell_tags(grid) if tags is None else np.ascontiguousarray(tags, np.int64)
    if tags.shape != grid:
        raise WeightbookError(f"tags has shape {tags.shape}, and the grid {grid}.")
    shape = (len(models), len(seeds), len(steps), *grid, channels)
    if (needed := 4 * np.prod(shape, dtype=float)) > MAX_BYTES:
        raise WeightbookError(
            f"These states would take {needed / 2**30:.1f} GiB, and the limit is {MAX_BYTES >> 30}. "
            "Ask for fewer seeds or times at once, or for channels=4."
        )

    def beginning(model: Weights) -> tuple[np.ndarray, int]:
        first = seed_state(grid, model) if start is None else np.asarray(start, np.float32)
        rate = model.rule.fire_rate if fire_rate is None else fire_rate
        return np.broadcast_to(first, (len(seeds), *grid, model.channels)), firing.threshold(rate)

    out, legs = np.empty(shape, np.float32), _legs(start_step, steps)
    device = back_end(device, len(models) * len(seeds) * (max(steps) - start_step))
    if device == "cuda" and all(model.is_distill for model in models):  # any other rule runs on the CPU
        from weightbook.nca.fast import dense

        starts, threshold = beginning(models[0])
        dense.rollouts(models, starts, seeds, tags, threshold, legs, out, "cuda")
    elif devices.plain():
        from weightbook.nca.fast import dense

        for m, model in enumerate(models):
            starts, threshold = beginning(model)
            dense.rollouts([model], starts, seeds, tags, threshold, legs, out[m : m + 1], "cpu")
    else:
        _rollouts(models, beginning, seeds, tags, legs, out)
    return out[0] if isinstance(weights, Weights) else out


def back_end(device: str, grid_steps: int) -> str:
    """`auto` takes a GPU for a large job, if it is large enough itself to beat the cores at hand."""
    large = device == "auto" and grid_steps >= GPU_GAINS_FROM
    faster = large and devices.multiprocessors() >= MULTIPROCESSORS_A_CORE * get_num_threads()
    return devices.choose(device, gains=faster)


def models_of(weights: Weights | Sequence[Weights]) -> list[Weights]:
    models = list(weights) if isinstance(weights, list | tuple) else [weights]
    if not models or not all(isinstance(model, Weights) for model in models):
        raise WeightbookError("Expected Weights, or a list of them. `nca.load` reads a name or a file.")
    return cast(list[Weights], models)


def numbers(name: str, values: Any, least: int, most: int) -> list[int]:
    """One whole number or several, as a list."""
    if np.iterable(values) and length_hint(values) > MAX_LISTED:
        raise WeightbookError(f"Ask for at most {MAX_LISTED:,} {name}s at once.")
    listed = [
        whole_number(f"A {name}", v, least, most) for v in (values if np.iterable(values) else [values])
    ]
    if not listed:
        raise WeightbookError(f"At least one {name} is needed.")
    return listed


def _legs(now: int, steps: list[int]) -> list[tuple[int, int, int | None]]:
    """(begin, end, the time to record, if any), in order and short enough to keep their keys small."""
    legs: list[tuple[int, int, int | None]] = []
    for time in np.argsort(steps).tolist():
        while steps[time] - now > 4096:
            legs.append((now, now := now + 4096, None))
        legs.append((now, now := steps[time], time))
    return legs


def _rollouts(
    models: list[Weights],
    beginning: Callable[[Weights], tuple[np.ndarray, int]],
    seeds: list[int],
    tags: np.ndarray,
    legs: list[tuple[int, int, int | None]],
    out: np.ndarray,
) -> None:
    flat_tags = np.pad(tags, 1).ravel()

    def rollout(place: tuple[int, int]) -> None:
        model, seed = place
        starts, threshold = beginning(models[model])
        grid, packed = kernel.bordered(starts[seed]), kernel.pack(models[model])
        for begin, end, time in legs:
            keys = firing.step_keys([seeds[seed]], begin, end)[0]
            kernel.advance(grid, packed, keys, flat_tags, threshold, kernel.NO_TAPE)
            if time is not None:
                out[model, seed, time] = grid[1:-1, 1:-1, : out.shape[-1]]

    on_all_cores(rollout, product(range(len(models)), range(len(seeds))))


def picture(state: np.ndarray) -> np.ndarray:
    """(…, rows, columns, 3): a state's premultiplied colour over white."""
    rgba = np.nan_to_num(state[..., :4])
    return np.clip(1 - np.clip(rgba[..., ALPHA:], 0, 1) + rgba[..., :ALPHA], 0, 1)


def fate(state: np.ndarray) -> np.ndarray:
    """For each grid: 'alive', 'extinct', 'exploded' (a colour or alpha far out of range) or 'non-finite'."""
    living = np.where((state[..., ALPHA] > LIVING).any(axis=(-2, -1)), "alive", "extinct")
    bounded = np.where((np.abs(state[..., :4]) > EXPLODED).any(axis=(-3, -2, -1)), "exploded", living)
    return np.where(np.isfinite(state).all(axis=(-3, -2, -1)), bounded, "non-finite")

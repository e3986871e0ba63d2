"""Train an automaton to grow a picture, in the three regimes of Mordvintsev et al. (2020)."""

import hashlib
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from weightbook.common import store
from weightbook.common.errors import WeightbookError, whole_number
from weightbook.common.progress import progress
from weightbook.nca import firing
from weightbook.nca.adam import Adam, taper
from weightbook.nca.fast import gradient
from weightbook.nca.growth import back_end, fate, grow, models_of
from weightbook.nca.measures import ADULT, compare
from weightbook.nca.soap import Soap
from weightbook.nca.targets import on_grid
from weightbook.nca.weights import ALPHA, CHANNELS, SENSES, UNITS, Weights, seed_state

REGIMES = ("growing", "persistent", "regenerating")
MIN_STEPS, MAX_STEPS = 64, 96
CHECKPOINT_SECONDS = 60


@dataclass(frozen=True)
class Method:
    optimiser: type[Adam] | type[Soap]
    rate: float
    warm_up: int  # iterations
    iterations: int
    batch: int
    pool_batch: int  # the batch of the regimes that have a pool
    pool: int
    damaged: int  # of a batch, when regenerating


METHODS = {
    "soap": Method(Soap, rate=4e-3, warm_up=30, iterations=3000, batch=2, pool_batch=4, pool=64, damaged=2),
    "distill": Method(
        Adam, rate=2e-3, warm_up=1, iterations=4000, batch=8, pool_batch=8, pool=256, damaged=3
    ),
}


class TrainingFailed(WeightbookError):
    """The organism died out or blew up. `losses` holds the run up to then."""

    def __init__(self, what: str = "", losses: Any = ()) -> None:
        super().__init__(what)
        self.losses = np.array(losses)


@dataclass(frozen=True, repr=False)
class Trained:
    weights: Weights
    losses: np.ndarray  # the mean squared error of each iteration
    iou: float  # against the target at step 96: medians of 8 seeds
    rmse: float
    seconds: float

    def __repr__(self) -> str:
        effort = f"{len(self.losses):,} iterations in {self.seconds:.0f} s"
        return f"{effort}: IoU {self.iou:.3f} and RMSE {self.rmse:.3f} against the target"


def train(
    target: np.ndarray,
    iterations: int | None = None,
    regime: str = "growing",
    seed: int = 0,
    *,
    start: Weights | None = None,
    method: str | None = None,
    checkpoint: str | Path | None = None,
    device: str = "auto",
) -> Trained:
    """Learn to grow `target` (rows, columns, 4) from one cell.

    "growing" always starts from that cell; "persistent" also continues earlier results, kept in a pool;
    "regenerating" cuts holes in some of those. The same call with the same `checkpoint` file resumes exactly.
    """
    goal = on_grid(target)
    saved = _load(checkpoint) if checkpoint and Path(checkpoint).expanduser().exists() else None
    method = method or (saved["recipe"]["method"] if saved else "soap")
    for name, value, choices in ("regime", regime, REGIMES), ("method", method, METHODS):
        if value not in choices:
            raise WeightbookError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")
    how = METHODS[method]
    iterations = whole_number("iterations", how.iterations if iterations is None else iterations, 1, 10**6)
    seed, batch = (
        whole_number("seed", seed, 0, 2**32 - 1),
        how.batch if regime == "growing" else how.pool_batch,
    )
    weights = _untrained(np.random.default_rng([seed, 0])) if start is None else models_of([start])[0]
    device = back_end(device, 3 * iterations * batch * MAX_STEPS)  # backwards costs twice forwards
    first = seed_state(goal.shape[:2])
    pool = np.repeat(first[None], batch if regime == "growing" else how.pool, axis=0)
    recipe = {
        "target": hashlib.sha256(goal.tobytes()).hexdigest(),
        "iterations": iterations,
        "regime": regime,
        "seed": seed,
        "method": method,
        "start": start and start.digest,
    }
    optimiser, seconds = how.optimiser.start(weights), 0.0
    losses: list[float] = []
    if checkpoint and saved:
        optimiser, losses, seconds = _resume(checkpoint, saved, recipe, pool)

    differentiate = _differentiator((batch, *first.shape), device, iterations - len(losses))
    began, last_save = time.monotonic() - seconds, time.monotonic()
    with progress("training", iterations, len(losses)) as bar, threadpool_limits(1, "blas"):
        for iteration in range(len(losses), iterations):
            rng = np.random.default_rng([seed, 1, iteration])  # so a resume has no random state to restore
            chosen, starts = _draw(pool, first, goal, regime, how, rng)
            keys = firing.step_keys(
                rng.integers(2**32, size=batch).tolist(), 0, int(rng.integers(MIN_STEPS, MAX_STEPS + 1))
            )
            loss, finals, gradients = differentiate(
                optimiser.weights, starts, keys, goal if start else _scaffolded(goal, iteration / iterations)
            )
            losses.append(loss)
            if not (np.isfinite(loss) and all(np.isfinite(g).all() for g in gradients)):
                raise _failure("The loss stopped being finite", losses)
            if not finals.any():
                raise _failure("Every organism of the batch died out", losses)
            optimiser = optimiser.step(
                gradients,
                how.rate
                * (0.25 if start else 1)
                * min((iteration + 1) / how.warm_up, taper(iteration / iterations)),
            )
            if regime != "growing":
                pool[chosen] = finals
            bar.set_postfix_str(f"loss {loss:.2e}", refresh=False)
            bar.update()
            if checkpoint and (
                time.monotonic() - last_save >= CHECKPOINT_SECONDS or len(losses) == iterations
            ):
                _save(checkpoint, recipe, pool, optimiser, losses, (last_save := time.monotonic()) - began)

    adults = grow(optimiser.weights, ADULT, range(8), goal.shape[:2], device="cpu")[:, 0]
    if (fate(adults) == "alive").mean() <= 0.5:
        raise _failure(f"The trained organism does not live to step {ADULT}", losses)
    iou, rmse, _ = (float(np.median(values)) for values in compare(adults, goal))
    return Trained(optimiser.weights, np.array(losses), iou, rmse, time.monotonic() - began)


def _untrained(rng: np.random.Generator) -> Weights:
    """The last layer is zero, so that training starts from a cell that does nothing."""
    w1 = rng.uniform(-1, 1, (SENSES, UNITS)) * np.sqrt(6 / (SENSES + UNITS))
    return Weights(w1, np.zeros(UNITS), np.zeros((UNITS, CHANNELS)), np.zeros(CHANNELS))


def _scaffolded(goal: np.ndarray, done: float) -> np.ndarray:
    """The goal for now. If its middle is empty, the quickest way to a lower loss is for the first cell to
    die; so early in the run a faint disc joins that cell to the picture, and then it fades."""
    offsets = np.indices(goal.shape[:2]) - len(goal) // 2
    distance, alpha = np.hypot(*offsets), goal[..., ALPHA]
    gap = distance[alpha >= alpha.max() / 2].min()
    disc = (distance <= gap + 2) * (gap > 0) * np.interp(done, [0.1, 0.3], [0.5, 0])
    return np.dstack([goal[..., :ALPHA], np.maximum(alpha, disc)]).astype(np.float32)


def _differentiator(shape: tuple[int, ...], device: str, calls: int) -> Any:
    if device == "cpu":
        return gradient.Gradient(shape, MAX_STEPS)
    from weightbook.nca.fast import dense

    return dense.Gradient(shape, MAX_STEPS, device, calls)


def _draw(
    pool: np.ndarray, first: np.ndarray, goal: np.ndarray, regime: str, how: Method, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A batch's places in the pool, and its states: the worst starts again, and the best may be damaged."""
    if regime == "growing":
        return np.arange(len(pool)), pool
    chosen = rng.choice(len(pool), how.pool_batch, replace=False)
    chosen = chosen[np.argsort(-np.square(pool[chosen, ..., :4] - goal).sum(axis=(1, 2, 3)), kind="stable")]
    starts = pool[chosen]
    starts[0] = first
    if regime == "regenerating":
        y, x = np.meshgrid(*(np.linspace(-1, 1, n) for n in first.shape[:2]), indexing="ij")
        for state in starts[-how.damaged :]:
            (cy, cx), radius = rng.uniform(-0.5, 0.5, 2), rng.uniform(0.1, 0.4)
            state[np.hypot(y - cy, x - cx) < radius] = 0
    return chosen, starts


def _failure(what: str, losses: list[float]) -> TrainingFailed:
    advice = "Try another seed, more iterations, or a picture that is solid near its centre."
    return TrainingFailed(f"{what} at iteration {len(losses):,}, so there is no model. {advice}", losses)


def _save(
    path: str | Path,
    recipe: dict,
    pool: np.ndarray,
    optimiser: Adam | Soap,
    losses: list[float],
    seconds: float,
) -> None:
    occupied = pool.any(axis=-1)
    state = {
        "optimiser": optimiser,
        "losses": np.array(losses),
        "occupied": occupied,
        "cells": pool[occupied],
    }
    store.save(path, {"format": 2, "recipe": recipe, "seconds": seconds, **state})


def _load(path: str | Path) -> dict:
    saved = store.load(path)
    if not isinstance(saved, dict) or saved.get("format") not in (1, 2) or "recipe" not in saved:
        raise WeightbookError(f"{path} is not a training checkpoint that this version reads.")
    if saved["format"] == 1:
        arrays, means, squares = saved["optimiser"]
        saved["optimiser"] = Adam(Weights(*arrays), means, squares, len(saved["losses"]))
        saved["recipe"] |= {"method": "distill", "start": None}
    return saved


def _resume(
    path: str | Path, saved: dict, recipe: dict, pool: np.ndarray
) -> tuple[Adam | Soap, list[float], float]:
    """Fill `pool` from a checkpoint, and return the rest of it."""
    if other := [name for name in recipe if saved["recipe"][name] != recipe[name]]:
        raise WeightbookError(
            f"{path} is of a run that differs in {' and '.join(other)}. Name another checkpoint."
        )
    pool[:] = 0
    pool[saved["occupied"]] = saved["cells"]
    return saved["optimiser"], saved["losses"].tolist(), saved["seconds"]

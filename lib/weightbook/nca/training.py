"""Train an automaton to grow a picture, in the three regimes of Mordvintsev et al. (2020)."""

import hashlib
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from weightbook.common import devices, store
from weightbook.common.errors import WeightbookError, whole_number
from weightbook.common.progress import progress
from weightbook.nca import firing
from weightbook.nca.adam import Adam
from weightbook.nca.backprop import differentiator
from weightbook.nca.growth import back_end, fate, grow, models_of
from weightbook.nca.measures import ADULT, compare, resembles
from weightbook.nca.methods import METHODS, Distill
from weightbook.nca.soap import Soap
from weightbook.nca.targets import on_grid
from weightbook.nca.weights import Weights, seed_state

REGIMES = ("growing", "persistent", "regenerating")
CHECKPOINT_SECONDS = 60
FALLBACK_EVERY, SETBACK_RATE = 50, 0.7  # iterations; the share of the learning rate that a setback leaves


class TrainingFailed(WeightbookError):
    """The organism died out or blew up. `losses` holds the run up to then."""

    def __init__(self, what: str = "", losses: Any = ()) -> None:
        super().__init__(what)
        self.losses = np.array(losses)


@dataclass(frozen=True, repr=False)
class Trained:
    weights: Weights
    losses: np.ndarray  # the mean squared error of each iteration's final RGBA, with negative values as 0
    iou: float  # against the target at step 96: medians of 8 seeds
    rmse: float
    seconds: float

    def __repr__(self) -> str:
        effort = f"{len(self.losses):,} iterations in {self.seconds:.0f} s"
        return f"{effort}: IoU {self.iou:.3f} and RMSE {self.rmse:.3f} against the target"


@dataclass(frozen=True)
class _Run:
    """All that changes as training goes on, and so all that a checkpoint holds."""

    optimiser: Adam | Soap
    fallback: Adam | Soap  # where to go back to if a whole batch dies or blows up
    pool: list[np.ndarray]
    losses: np.ndarray
    setbacks: int = 0
    seconds: float = 0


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
    """Learn to grow `target` (rows, columns, 4) from one cell, beginning from the weights `start` if given.

    "growing" always starts from that cell; "persistent" also continues earlier results, kept in a pool;
    "regenerating" cuts holes in some of those. `method` is "soap", or "distill" for the original recipe.
    The same call with the same `checkpoint` file resumes exactly, by the method that the file was begun with.
    """
    goal = on_grid(target)
    saved = _load(checkpoint) if checkpoint and Path(checkpoint).expanduser().exists() else None
    method = method or (saved["recipe"]["method"] if saved else "soap")
    for name, value, choices in ("regime", regime, REGIMES), ("method", method, tuple(METHODS)):
        if value not in choices:
            raise WeightbookError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")
    how = METHODS[method]
    iterations = whole_number("iterations", how.iterations if iterations is None else iterations, 1, 10**6)
    seed = whole_number("seed", seed, 0, 2**32 - 1)
    weights = how.untrained(np.random.default_rng([seed, 0])) if start is None else models_of([start])[0]
    weights = weights.with_rule(adult=ADULT)
    recipe = {
        "target": hashlib.sha256(goal.tobytes()).hexdigest(),
        "iterations": iterations,
        "regime": regime,
        "seed": seed,
        "method": method,
        "start": start and start.digest,
    }
    first, optimiser = seed_state(goal.shape[:2], weights), how.optimiser.start(weights)
    run = _Run(optimiser, optimiser, [first] * (0 if regime == "growing" else how.pool), np.empty(0))
    if saved:
        if other := " and ".join(name for name in recipe if saved["recipe"][name] != recipe[name]):
            raise WeightbookError(
                f"{checkpoint} is of a run that differs in {other}. Name another checkpoint."
            )
        run = _resume(saved)

    if method == "distill" and weights.is_distill:
        device = back_end(
            device, 3 * iterations * how.batch * how.max_steps
        )  # backwards costs twice forwards
    else:  # a batch of two is too little work for a GPU
        devices.choose(device, gains=False)
        device = "cpu"
    left = iterations - len(run.losses)
    differentiate = differentiator(weights, (how.batch, *first.shape), how.max_steps, device, left)
    tuning = start is not None and resembles(*_likeness(weights, goal)[1:])
    skipped, rate = (how.tuning_from, how.tuning_rate) if tuning else (0, 1)
    lesson, firsts = how.lessons(goal), np.repeat(first[None], how.batch, axis=0)

    def iterate(run: _Run) -> _Run:
        iteration = len(run.losses)
        rng = np.random.default_rng([seed, 1, iteration])  # so that a resume has no random state to restore
        done = skipped + (1 - skipped) * iteration / iterations
        pooled = regime != "growing" and done >= how.pool_from
        chosen, starts = _draw(run.pool, first, goal, regime, how, rng) if pooled else ([], firsts)
        seeds, targets = rng.integers(2**32, size=how.batch).tolist(), lesson(done, rng)
        keys, last = firing.step_keys(seeds, 0, max(targets)), targets.pop(max(targets))
        earlier = [targets] if targets else []  # the GPU's gradient has no such argument
        loss, finals, gradients = differentiate(run.optimiser.weights, starts, keys, last, *earlier)
        with np.errstate(over="ignore", invalid="ignore"):
            losses = np.append(run.losses, np.square(finals[..., :4].clip(0) - goal).mean())

        finite = np.isfinite(loss) and all(np.isfinite(g).all() for g in gradients)
        if finite and any(g.any() for g in gradients):
            step_size = rate * SETBACK_RATE**run.setbacks * how.rate_at(iteration, done)
            fallback = run.fallback if iteration % FALLBACK_EVERY else run.optimiser
            run = replace(run, optimiser=run.optimiser.step(gradients, step_size), fallback=fallback)
        elif iteration and run.setbacks < how.max_setbacks:
            run, finals[:] = replace(run, optimiser=run.fallback, setbacks=run.setbacks + 1), first
        else:
            raise _failure(
                "Every organism of the batch died out" if finite else "The loss stopped being finite", losses
            )
        fresh = {place: state.copy() for place, state in zip(chosen, finals, strict=False)}
        pool = [fresh.get(place, state) for place, state in enumerate(run.pool)]
        return replace(run, pool=pool, losses=losses, seconds=time.monotonic() - began)

    began, last_save = time.monotonic() - run.seconds, time.monotonic()
    # The optimiser's products are small. Threads for them would only take cores from the rollouts.
    with progress("training", iterations, len(run.losses)) as bar, threadpool_limits(1, "blas"):
        try:
            while len(run.losses) < iterations:
                run = iterate(run)
                bar.set_postfix_str(f"loss {run.losses[-1]:.2e}", refresh=False)
                bar.update()
                if checkpoint and time.monotonic() - last_save >= CHECKPOINT_SECONDS:
                    _save(checkpoint, recipe, run)
                    last_save = time.monotonic()
        finally:  # at the end, and at an interrupt
            if checkpoint and left:
                _save(checkpoint, recipe, run)

    lives, iou, rmse, _ = _likeness(run.optimiser.weights, goal)
    if not lives:
        raise _failure(f"The trained organism does not live to step {ADULT}", run.losses)
    return Trained(run.optimiser.weights, run.losses, float(iou), float(rmse), run.seconds)


def _likeness(w: Weights, goal: np.ndarray) -> tuple[bool, np.ndarray, np.ndarray, np.ndarray]:
    """Whether most of 8 adults are alive, and their median IoU, RMSE and mass against the goal."""
    adults = grow(w, ADULT, range(8), goal.shape[:2], channels=4, device="cpu")[:, 0]
    iou, rmse, mass = np.median(compare(adults, goal), axis=1)
    return (fate(adults) == "alive").mean() > 0.5, iou, rmse, mass


def _draw(
    pool: list[np.ndarray],
    first: np.ndarray,
    goal: np.ndarray,
    regime: str,
    how: Distill,
    rng: np.random.Generator,
) -> tuple[list[int], np.ndarray]:
    """A batch's places in the pool, and its states: the worst may start again, and the best be damaged."""

    def about(mean: float) -> int:
        return int(mean) if mean == int(mean) else int(mean + rng.random())

    drawn = rng.choice(len(pool), how.batch, replace=False).tolist()
    chosen = sorted(drawn, key=lambda place: -np.square(pool[place][..., :4] - goal).sum())
    starts = np.array([pool[place] for place in chosen])
    starts[: about(how.reseeded)] = first
    if regime == "regenerating":
        y, x = np.meshgrid(*(np.linspace(-1, 1, n) for n in first.shape[:2]), indexing="ij")
        for state in starts[how.batch - about(how.damaged) :]:
            (cy, cx), radius = rng.uniform(-0.5, 0.5, 2), rng.uniform(0.1, 0.4)
            state[np.hypot(y - cy, x - cx) < radius] = 0
    return chosen, starts


def _failure(what: str, losses: np.ndarray) -> TrainingFailed:
    advice = "Try another seed, or more iterations."
    return TrainingFailed(f"{what} at iteration {len(losses):,}, so there is no model. {advice}", losses)


def _save(path: str | Path, recipe: dict, run: _Run) -> None:
    pool = np.array(run.pool or np.empty((0, 0, 0, 0)), np.float32)
    occupied = pool.any(axis=-1)
    state = {name: getattr(run, name) for name in ("optimiser", "fallback", "setbacks", "seconds")}
    arrays = {"losses": run.losses, "occupied": occupied, "cells": pool[occupied]}
    store.save(path, {"format": 2, "recipe": recipe, **state, **arrays})


def _load(path: str | Path) -> dict:
    saved = store.load(path)
    if not isinstance(saved, dict) or saved.get("format") not in (1, 2) or "recipe" not in saved:
        raise WeightbookError(f"{path} is not a training checkpoint that this version reads.")
    if saved["format"] == 1:
        arrays, means, squares = saved["optimiser"]
        adam = Adam(Weights(*arrays), means, squares, len(saved["losses"]))
        recipe = saved["recipe"] | {"method": "distill", "start": None}
        saved |= {"recipe": recipe, "optimiser": adam, "fallback": adam, "setbacks": 0}
    return saved


def _resume(saved: dict) -> _Run:
    pool = np.zeros((*saved["occupied"].shape, saved["cells"].shape[-1]), np.float32)
    pool[saved["occupied"]] = saved["cells"]
    return _Run(
        saved["optimiser"],
        saved["fallback"],
        list(pool),
        saved["losses"],
        saved["setbacks"],
        saved["seconds"],
    )

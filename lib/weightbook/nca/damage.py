"""Damage to an organism's body and to its weights, and how much of a wound it repairs."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from weightbook.common.errors import WeightbookError, whole_number
from weightbook.nca.growth import grow, numbers
from weightbook.nca.measures import compare
from weightbook.nca.timer import Timer, confine, silence
from weightbook.nca.weights import ALPHA, LIVING, Weights


@dataclass(frozen=True)
class Wound:
    """Removes `share` of the body: a straight "cut" from any side, or a round "hole" about any cell."""

    shape: str = "cut"
    share: float = 0.25

    def __post_init__(self) -> None:
        if self.shape not in ("cut", "hole") or not 0 < self.share < 1:
            raise WeightbookError(f'A wound is a "cut" or a "hole", of a share between 0 and 1, not {self}.')

    def __call__(self, state: np.ndarray, seed: int, number: int = 0) -> np.ndarray:
        """The wounded state. The seed and the wound's number choose its place, alike in every organism."""
        body = np.argwhere(state[..., ALPHA] > LIVING)
        if not len(body):
            return state
        place, (y, x) = np.random.default_rng([seed, number]).random(), np.indices(state.shape[:2])
        if self.shape == "cut":
            depth = x * np.cos(2 * np.pi * place) + y * np.sin(2 * np.pi * place)
        else:
            row, column = body[int(place * len(body))]
            depth = np.hypot(y - row, x - column)
        removed = depth <= np.quantile(depth[tuple(body.T)], self.share)
        return np.where(removed[..., None], np.float32(0), state)


@dataclass(frozen=True)
class Recovery:
    """Organisms some time after each wound, against twins of the same seeds that were never wounded."""

    repair: np.ndarray  # (seed, wound): 1 is the twin's form, 0 is as far from it as a fresh wound
    iou: np.ndarray
    rmse: np.ndarray
    example: np.ndarray  # (wound, 3, rows, columns, 4): the first seed's twin, fresh wound and outcome


def recover(
    w: Weights,
    wound: Callable[[np.ndarray, int, int], np.ndarray],
    seeds: Iterable[int] = range(8),
    at: int = 512,
    wait: int = 384,
    times: int = 1,
    afterwards: Weights | None = None,
    size: int = 72,
) -> Recovery:
    """Wound at step `at` and measure `wait` steps later, `times` over. From the first wound on, the wounded
    organisms run on the weights `afterwards`, if given."""
    seeds, at = numbers("seed", seeds, 0, 2**32 - 1), whole_number("at", at, 0, 10**6)
    wait, times = whole_number("wait", wait, 1, 10**6), whole_number("times", times, 1, 1000)
    states = twins = grow(w, at, seeds, size, device="cpu")[:, 0]

    def hurt(states: np.ndarray, number: int) -> np.ndarray:
        return np.array([wound(state, seed, number) for state, seed in zip(states, seeds, strict=True)])

    def later(weights: Weights, states: np.ndarray, now: int) -> np.ndarray:
        return grow(weights, now + wait, seeds, start=states, start_step=now, device="cpu")[:, 0]

    measures, example = [], []
    for number, now in enumerate(range(at, at + times * wait, wait)):
        wounded = hurt(states, number)
        states, twins = later(afterwards or w, wounded, now), later(w, twins, now)
        fresh = distance(hurt(twins, number), twins)
        left = distance(states, twins) / np.where(fresh > 0, fresh, np.nan)  # a dead twin has nothing to lose
        measures.append((1 - left, *compare(states, twins)[:2]))
        example.append([grids[0, ..., :4] for grids in (twins, wounded, states)])
    repair, iou, rmse = np.moveaxis(np.array(measures), 0, -1)
    return Recovery(repair, iou, rmse, np.array(example))


def distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """For each grid, the Euclidean distance between what shows: RGBA, clipped to 0–1."""
    a, b = (np.nan_to_num(state[..., :4]).clip(0, 1) for state in (a, b))
    return np.sqrt(np.square(a - b).sum(axis=(-3, -2, -1)))


def head_start(timer: Timer, depth: float) -> Weights:
    """The timer's weights, with every unit reading q as `depth` lower: a newborn's clock starts there."""
    w = timer.weights
    return replace(w, b1=w.b1 - depth * w.w1[timer.coordinate.channel])


def silence_channel(w: Weights, channel: int) -> Weights:
    """No unit reads the channel, and none changes it."""
    kept = np.eye(w.channels)
    kept[whole_number("channel", channel, 0, w.channels - 1)] = 0
    return w.with_arrays(*confine(w, kept))


def silencings(w: Weights) -> dict[str, Weights]:
    """The network without each one of its parts: "channel 0" onwards, then "unit 0" onwards."""
    channels = {f"channel {k}": silence_channel(w, k) for k in range(w.channels)}
    return channels | {f"unit {k}": silence(w, [k]) for k in range(w.units)}


def jitter(w: Weights, scale: float, seed: int, relative: bool = False) -> Weights:
    """Add normal noise of standard deviation `scale` to every weight, or of `scale` times that weight."""
    rng = np.random.default_rng(seed)
    return w.with_arrays(*(a + scale * rng.standard_normal(a.shape) * (a if relative else 1) for a in w))


def quantise(w: Weights, bits: int = 8, per_unit: bool = False) -> Weights:
    """Round to signed integers of `bits`, with one scale for each array, or for each unit's weights in it."""
    levels = 2 ** (whole_number("bits", bits, 2, 32) - 1) - 1

    def rounded(array: np.ndarray, unit_axis: int | None = None) -> np.ndarray:
        step = np.abs(array).max(axis=unit_axis if per_unit else None, keepdims=True).astype(float) / levels
        return np.round(array / np.where(step > 0, step, 1)) * step

    return w.with_arrays(rounded(w.w1, 0), rounded(w.b1), rounded(w.w2, 1), rounded(w.b2))

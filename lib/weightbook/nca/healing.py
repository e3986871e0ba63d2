"""A timer that lets wounds heal: the stop travels as a pulse, and leaves cells that stop nobody.

In `make_persistent`'s timer a stopped cell stops its neighbours for ever, those born at a wound too.
"""

import time
import warnings
from dataclasses import dataclass, replace

import numpy as np

from weightbook.common.errors import whole_number
from weightbook.nca.anatomy import observe
from weightbook.nca.growth import grow
from weightbook.nca.measures import compare, evaluate
from weightbook.nca.persistence import SETTLED, Persistent
from weightbook.nca.room import Room, recorded_units
from weightbook.nca.timer import Timer
from weightbook.nca.weights import Weights

PEAK, REST = 1e6, 1500  # depths of q, in thresholds
CHOICES, DEVELOPMENT_SEEDS = 12, 6  # for the one more unit that a pulse needs


@dataclass(frozen=True, kw_only=True)
class PulseTimer(Timer):
    """A timer with a third hinge: q overshoots, and returns to −rest by `pull` of the way at each firing.

    The relay ignores slopes below `rest`, which are all that resting cells can cause.
    """

    return_unit: int
    rest: float

    @property
    def donors(self) -> list[int]:
        return [*super().donors, self.return_unit]

    @property
    def hinges(self) -> tuple[np.ndarray, np.ndarray]:
        """The depths of q at which the three hinges open, and what each adds to the slope of dq."""
        depths = np.array([self.threshold, self.threshold + self.width, self.rest])
        fall = self.gain * self.width / (depths[2] - depths[1])
        return depths, np.diff([0, -self.gain, fall, self.pull])

    def increment(self, q: np.ndarray) -> np.ndarray:
        depths, slopes = self.hinges
        return (-q[..., None] - depths).clip(0) @ slopes - self.drift

    @property
    def weights(self) -> Weights:
        w = super().weights
        w1, b1, w2, b2 = w.arrays(self.dtype)
        q, (depths, slopes) = self.coordinate.vector[:, None], self.hinges
        units, relay = (
            [self.trigger_unit, self.saturation_unit, self.return_unit],
            list(self.relay_units or ()),
        )
        w1[: len(q), units], b1[units], w2[units] = -q, -depths, 0
        w2[units, self.coordinate.channel] = slopes
        w1[: len(q), relay], b1[relay] = 5 * self.gate * q, -self.rest  # a stopped cell ignores a pulse
        return w.with_arrays(w1, b1, w2, b2)


def pulse(timer: Timer, room: Room) -> PulseTimer:
    """`timer` as a pulse. `room` is its network with one more donor."""
    return PulseTimer(
        **vars(replace(timer, base=room.weights, gain=1e4, width=PEAK * timer.threshold / 1e4)),
        return_unit=room.donors[-1],
        rest=REST * timer.threshold,
    )


def make_healing(lasting: Persistent, original: Weights, seed: int = 0, size: int = 72) -> Persistent:
    """Turn the result of `make_persistent(original)` into an edit whose wounds can regrow, by algebra.

    It is tested for lasting as that result was, and warns likewise. `damage.recover` measures its healing.
    """
    began, timer = time.monotonic(), lasting.timer
    rng = np.random.default_rng([whole_number("seed", seed, 0, 2**32 - 1), 1])
    seeds = rng.choice(2**32, DEVELOPMENT_SEEDS + len(lasting.unseen.passed), replace=False).tolist()
    development, unseen = seeds[:DEVELOPMENT_SEEDS], seeds[DEVELOPMENT_SEEDS:]
    adults = grow(original, original.rule.adult, development, size, channels=4, device="cpu")[:, 0]

    def fault(candidate: Timer) -> float:
        settled = grow(candidate.weights, SETTLED, development, size, channels=4, device="cpu")[:, 0]
        iou, rmse, _ = compare(settled, adults)
        return float(np.nan_to_num(rmse + 1 - iou, nan=2).mean())

    senses = observe(timer.base, range(0, original.rule.adult + 1, 4), development[:2], size)
    _, inverse = recorded_units(timer.base, senses[::3])
    room = Room(timer.base, timer.coordinate, tuple(timer.donors), inverse)
    best = min((pulse(timer, room.without(unit)) for unit in room.cheapest(CHOICES)), key=fault)
    result = replace(
        lasting,
        weights=best.weights,
        timer=best,
        recipe=lasting.recipe | {"donor units": best.donors},
        unseen=evaluate(best.weights, original, unseen, int(lasting.unseen.steps[-1]), size, device="cpu"),
        rollouts=lasting.rollouts + (CHOICES + 1) * DEVELOPMENT_SEEDS,
        seconds=lasting.seconds + time.monotonic() - began,
    )
    if not result.success:
        warnings.warn(str(result), stacklevel=2)
    return result

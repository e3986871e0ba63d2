"""Make any growing automaton keep its adult form, by putting a timer in its weights.

This is the report's edit 32 with its choices made by search, and one addition: two relay units pass the
stop from cell to cell. Without them the young rim outlives the frozen middle, and in many organisms it then
grows without end.
"""

import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from weightbook.common.errors import WeightbookError, whole_number
from weightbook.common.progress import progress
from weightbook.nca.anatomy import observe, require_adults
from weightbook.nca.growth import MAX_SIDE, grow, models_of
from weightbook.nca.measures import ADULT, Evaluation, compare, evaluate, resembles
from weightbook.nca.room import FIRST_HIDDEN, Room, added, free_channel, keeps_relations, refit
from weightbook.nca.rule import Rule
from weightbook.nca.timer import Timer
from weightbook.nca.weights import ALPHA, Weights

DONORS = 5
MAX_CELLS = 60_000  # in a regression
AGES = (64, 72, 80, 88, 96, 108)  # clocks to try: the mean age at which a cell stops, for an adult at 96
LATE_AGES = (128, 160)  # also tried if cells fire seldom, when the first clock runs out well before the mean
SETTLED = 256  # by this step every clock has run out
GOAL_IOU, GOAL_RMSE = 0.96, 0.07  # when algebra reaches these on the development seeds, there is no refit
PASS_RATE = 15 / 16


@dataclass(frozen=True)
class Budget:
    """All that the search may do. It counts work, not time, so a slower machine gets the same result."""

    development_seeds: int = 8
    channels: int = 2  # of those tried, how many go on to the choice of donors and clock
    choices: int = 8  # units tried for each donor
    refit_iterations: int = 400  # 0 forbids gradients
    unseen_seeds: int = 16
    until: int = 8192
    may_enlarge: bool = True  # as a last resort, and never for Distill's architecture

    def __post_init__(self) -> None:
        limits = [(1, 256), (1, 15), (1, 100), (0, 100_000), (1, 4096), (SETTLED, 10**6)]
        for field, (least, most) in zip(fields(self), limits, strict=False):
            whole_number(field.name, getattr(self, field.name), least, most)


@dataclass(frozen=True, repr=False)
class Persistent:
    weights: Weights
    method: str  # "algebra", "gradient refit" or "a larger network"
    recipe: dict[str, object]  # the choices that were made
    timer: Timer  # the same, as the algebra that builds `weights`
    unseen: Evaluation  # on seeds that took no part in any choice
    rollouts: int  # spent on the search
    seconds: float

    @property
    def pass_rate(self) -> float:
        return float(self.unseen.passed.mean())

    @property
    def success(self) -> bool:
        return self.pass_rate >= PASS_RATE

    def __repr__(self) -> str:
        outcome = "Persistent" if self.success else "NOT persistent"
        return f"{outcome}, by {self.method}, in {self.seconds:.0f} s. Unseen: {self.unseen}"


class _Judge:
    """Scores candidates on the development seeds, and counts what that costs."""

    def __init__(self, original: Weights, seeds: list[int], size: int) -> None:
        self.seeds, self.size, self.rollouts = seeds, size, 0
        self.adults = require_adults(self._grow(original, original.rule.adult))

    def _grow(self, w: Weights, step: int) -> np.ndarray:
        self.rollouts += len(self.seeds)
        return grow(w, step, self.seeds, self.size, channels=4, device="cpu")[:, 0]

    def measure(self, w: Weights, step: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return compare(self._grow(w, step), self.adults)

    def fault(self, w: Weights, step: int | None = None) -> float:
        """Lower is better: a failed seed outweighs any difference in looks."""
        iou, rmse, mass = self.measure(w, step or w.rule.adult)
        return float(np.nan_to_num(~resembles(iou, rmse, mass) + rmse + (1 - iou), nan=3).mean())

    def best_timer(self, timers: Sequence[Timer]) -> Timer:
        return min(timers, key=lambda timer: self.fault(timer.weights, SETTLED))

    def passes(self, timer: Timer) -> bool:
        return bool(resembles(*self.measure(timer.weights, 4 * SETTLED)).all())

    def reaches_goal(self, timer: Timer) -> bool:
        iou, rmse, mass = self.measure(timer.weights, 2 * SETTLED)
        return bool(resembles(iou, rmse, mass).all() and iou.mean() >= GOAL_IOU and rmse.mean() <= GOAL_RMSE)


def _timers(
    room: Room, typical: np.ndarray, ages: Sequence[int], ring_block: int | None = None
) -> list[Timer]:
    """A timer for each age. `typical` is each channel's root mean square."""
    coordinate, (trigger, saturation, bias, relay, counter_relay) = room.hidden_coordinate, room.donors
    # The terms of q round at 1e-7 of this scale, and the clock must tick well above that.
    scale = max(1.0, float(np.linalg.norm(coordinate.vector * typical)))
    base = room.weights
    if base.rule.clip:  # the timer's channel needs room to fall
        clip = np.array(base.rule.clip)
        clip[coordinate.channel] = -np.inf, np.inf
        base = base.with_rule(clip=clip)
    return [
        Timer(
            base,
            coordinate,
            trigger,
            saturation,
            bias,
            relay_units=(relay, counter_relay),
            threshold=1e-4 * scale,
            drift=1e-4 * scale / (age * base.rule.adult / ADULT * base.rule.fire_rate),
            width=1e-3 * scale,
            gain=1000,
            gate=40 / scale,
            pull=0.1,  # slow, so that stopped cells differ and one that they surround still sees a slope
            ring_block=ring_block,
            dtype="float64",
        )
        for age in ages
    ]


def make_persistent(w: Weights, budget: Budget | None = None, seed: int = 0, size: int = 72) -> Persistent:
    """Edit `w` so that it grows as before and then stops, in the same architecture and simulator.

    Under another rule than Distill's, the timer's channel may lose its clip and start at 0. If the network
    has no room to spare, it then gains a channel, five units and a filter, and `method` says so.
    If under 15 in 16 unseen seeds pass, this warns, and the result's `success` is False.
    """
    began, budget, [w] = time.monotonic(), budget or Budget(), models_of([w])
    size = whole_number("size", size, 3, MAX_SIDE)
    if w.channels == FIRST_HIDDEN or w.units <= DONORS:
        raise WeightbookError(
            f"{w} has no room for a timer, which takes a hidden channel and {DONORS} units."
        )
    rng = np.random.default_rng(whole_number("seed", seed, 0, 2**32 - 1))
    seeds = rng.choice(2**32, budget.development_seeds + budget.unseen_seeds, replace=False).tolist()
    development, unseen = seeds[: budget.development_seeds], seeds[budget.development_seeds :]
    judge = _Judge(w, development, size)
    senses = observe(w, range(0, w.rule.adult + 1, 4), development[:3], size)
    senses = senses[:: len(senses) // MAX_CELLS + 1]
    typical = np.sqrt(np.square(senses[:, : w.channels]).mean(axis=0))
    first = 0 if keeps_relations(w, senses[:, : w.channels]) else FIRST_HIDDEN

    ages = (*AGES, *LATE_AGES) if w.rule.fire_rate < Rule.fire_rate else AGES

    with progress("making persistent", 4) as bar:
        rooms = map(free_channel(w, senses), (c for c in range(first, w.channels) if c != ALPHA))
        shortlist = sorted(rooms, key=lambda room: judge.fault(room.weights))[: budget.channels]
        bar.update()
        for _ in range(DONORS):
            options = (map(room.without, room.cheapest(budget.choices)) for room in shortlist)
            shortlist = [min(rooms, key=lambda room: judge.fault(room.weights)) for rooms in options]
        timer = judge.best_timer([timer for room in shortlist for timer in _timers(room, typical, ages)])
        room, method = (
            next(room for room in shortlist if np.array_equal(room.weights.w2, timer.base.w2)),
            "algebra",
        )
        bar.update()
        if budget.refit_iterations and w.has_distill_network and not judge.reaches_goal(timer):
            refitted = refit(room, w, budget.refit_iterations, size, rng)
            timer = judge.best_timer([timer, *_timers(refitted, typical, ages)])
            method = "gradient refit" if timer.base is refitted.weights else method
        if budget.may_enlarge and not w.is_distill and not judge.passes(timer):
            larger = added(w, DONORS)
            timer = judge.best_timer([timer, *_timers(larger, np.append(typical, 0), ages, len(w.blocks))])
            room, method = (larger, "a larger network") if timer.ring_block else (room, method)
        bar.update()
        test = evaluate(timer.weights, w, unseen, budget.until, size, device="cpu")
        bar.update()

    recipe = {
        "freed channel": room.coordinate.channel,
        "timer's channel": timer.coordinate.channel,
        "donor units": timer.donors,
        "clock (steps)": round(timer.threshold / timer.drift / w.rule.fire_rate),
    }
    result = Persistent(timer.weights, method, recipe, timer, test, judge.rollouts, time.monotonic() - began)
    if not result.success:
        warnings.warn(f"{result}. A larger Budget may help.", stacklevel=2)
    return result

"""Find the reading of a checkpoint that grows an organism.

Training leaves marks that a wrong reading loses: colour stays between 0 and 1, alpha is near 0 or 1, and the
adult is the same from seed to seed and from step to step. `flaw` adds up how far a reading is from that.
"""

import heapq
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, pairwise

import numpy as np

from weightbook.nca.conventions import Readings
from weightbook.nca.growth import grow, on_all_cores
from weightbook.nca.perception import Reading
from weightbook.nca.weights import ALPHA, CHANNELS, SENSES, UNITS, Weights, seed_state

MAX_FLAW = 0.7  # of an organism
MAX_RARE_FLAW, RARE = 0.55, 4  # if the filters are a guess and the reading costs this much
MAX_FILLING_FLAW = 0.2  # if it fills its grid, and so has no outline to judge
CLEAR_FLAW, CLEAR_RANK = 0.35, 0.7  # these end the broad search
MIN_MASS = 30  # cells
MAX_WORK = 4e7  # firings of Distill's network. Work is counted, not time, so any machine takes one reading
OVERHEAD = 7000  # of a call to `grow`, in the same unit
BATCH = 16
FULL_MASS = 1300  # cells. Too weak a filter shrinks an organism and steadies it, so a smaller one ranks lower
# How much a unit of cost counts against a reading. Most for the conventions that can flatter a wrong one.
DOUBT = dict.fromkeys(["fire_rate", "gain", "clip", "tanh", "dropout", "adult"], 0.25) | {"slopes": 0.12}
USUAL_DOUBT = 0.07
# These seldom decide whether anything grows, so they are tried only around the best reading.
FINE = {
    "mask": ("after", "before"),
    "living": (0.05, 0.01),
    "leak": (0.01,),
    "first_cell": ("RGBA",),
    "fire_rate": (0.75,),
}


@dataclass(frozen=True)
class Trial:
    reading: Reading
    flaw: float  # infinite if it died, blew up, or overran the grid
    handicap: float  # for rare conventions, and for a small size
    fills: bool  # whether it fills its grid
    limit: float  # the most flaw that this reading may have
    work: float

    @property
    def rank(self) -> float:
        return self.flaw * self.handicap

    @property
    def grows(self) -> bool:
        return self.flaw <= self.limit

    @property
    def clear(self) -> bool:
        return self.flaw <= CLEAR_FLAW and self.rank <= CLEAR_RANK and not self.fills


def grid_size(w: Weights) -> int:
    return 72 if w.rule.adult <= 96 else 128


def flaw(earlier: np.ndarray, adults: np.ndarray, guessed_limits: bool = False) -> float:
    """0 for a perfect organism. Both are (seed, row, column, RGBA), and each term is per unit of alpha."""
    alpha, rgb = adults[..., ALPHA:].clip(0, 1), adults[..., :ALPHA].clip(0, 1)
    mass = alpha.sum() / len(adults)
    if not mass >= MIN_MASS:
        return np.inf
    drift = np.abs(adults - earlier).sum() / 2
    terms = [
        np.abs(adults - adults.clip(0, 1)).sum(),
        0.2 * (rgb - alpha).clip(0).sum(),  # little, as many train on colour that is not premultiplied
        0.5 * np.minimum(alpha, 1 - alpha).sum(),
        drift,
        np.abs(adults - np.roll(adults, 1, axis=0)).sum() / 2 if len(adults) > 1 else drift,
    ]
    if guessed_limits:  # clipping puts garbage in range, but leaves it at the corners of the colour cube
        terms.append(0.5 * alpha[((rgb == 0) | (rgb == 1)).all(axis=-1)].sum())
    return float(sum(terms) / alpha.sum())


@np.errstate(all="ignore")
def _trial(readings: Readings, reading: Reading) -> Trial:
    """Grow one seed by stages, so that garbage costs little; and a second if the first does well."""
    w, costs = readings.weights(reading), readings.costs(reading)
    handicap = float(np.exp(sum(cost * DOUBT.get(name, USUAL_DOUBT) for name, cost in costs.items())))
    guessed = bool(costs["clip"] and w.rule.clip)
    may_fill = not any(costs.get(name) for name in ("clip", "tanh", "mask", "living", "adult", "gain"))
    size, adult = grid_size(w), w.rule.adult
    effort = (1 if w.rule.by_channel else w.rule.fire_rate) * w.w1.size / (SENSES * UNITS)  # of a cell's step
    effort *= 1 if w.rule.max_update == np.inf else 3
    states, work = [seed_state(size, w)], 0.0
    for now, step in pairwise([0, adult // 6, adult // 3, adult // 2, 3 * adult // 4, adult]):
        x = grow(w, step, 0, start=states[-1], start_step=now, device="cpu")[0, 0]
        states.append(x)
        work += OVERHEAD * w.channels / CHANNELS + effort * (step - now) * int(
            np.count_nonzero(x[..., ALPHA])
        )
        living = x[..., ALPHA] > w.rule.living
        spill = np.concatenate([living[0], living[-1], living[:, 0], living[:, -1]]).mean()  # of the edge
        bounded = np.abs(x[..., :4]).sum() <= (12 if step < adult // 2 else 6) * living.sum()
        if not (living.any() and bounded) or (spill > 0.3 and not may_fill):
            return Trial(reading, np.inf, handicap, False, 0, work)
    fills = bool(spill > 0.9)
    earlier, adults = (x[None, ..., :4] for x in states[-2:])
    if w.rule.fire_rate < 1 and flaw(earlier, adults) < 2 * MAX_FLAW:
        second = grow(w, [3 * adult // 4, adult], 1, size, channels=4, device="cpu")
        earlier, adults = np.vstack([earlier, second[:, 0]]), np.vstack([adults, second[:, 1]])
        work *= 2
    total = flaw(earlier, adults, guessed) + 2 * spill * (not fills)
    handicap *= np.clip(adults[0, ..., ALPHA].clip(0, 1).sum() / FULL_MASS, 0.01, 1) ** -0.5
    rare = "F" not in reading["sequence"] and sum(costs.values()) >= RARE
    limit = MAX_FILLING_FLAW if fills else MAX_RARE_FLAW if rare else MAX_FLAW
    return Trial(reading, total if total < np.inf else np.inf, handicap, fills, limit, work)


def _by_cost(readings: Readings) -> Iterator[Reading]:
    """Every combination of options, the most usual first."""
    menus = {
        name: sorted(
            ((cost, v) for v, cost in options.items() if not cost or v not in FINE.get(name, ())),
            key=lambda o: o[0],
        )
        for name, options in readings.options.items()
    }
    names = list(menus)
    queue = [(0.0, (0,) * len(names), 0)]
    while queue:
        cost, places, last = heapq.heappop(queue)
        reading = {name: menus[name][at][1] for name, at in zip(names, places, strict=True)}
        yield reading
        for k in range(last, len(names)):
            menu, at = menus[names[k]], places[k]
            if at + 1 < len(menu) and names[k] in readings.tidy(reading):
                moved = (*places[:k], at + 1, *places[k + 1 :])
                heapq.heappush(queue, (cost + menu[at + 1][0] - menu[at][0], moved, k))


def _neighbours(readings: Readings, reading: Reading) -> Iterator[Reading]:
    """One convention changed; or the sequence, with each Laplacian that the new one could use."""
    for name, options in readings.options.items():
        yield from (reading | {name: option} for option in options)
    for sequence in readings.options["sequence"]:
        yield from (
            reading | {"sequence": sequence, "laplacian": name} for name in readings.options["laplacian"]
        )


def search(readings: Readings, max_work: float = MAX_WORK) -> list[Trial]:
    """All the trials made, the best first: the usual readings in turn, and then changes to the best."""
    trials: dict[tuple, Trial] = {}

    def key(reading: Reading) -> tuple:
        return tuple(readings.tidy(reading).items())

    def run(candidates: Iterable[Reading], share: float, until_clear: bool = False) -> None:
        new = (reading for reading in candidates if key(reading) not in trials)
        while sum(trial.work for trial in trials.values()) < share * max_work:
            if not (batch := {key(reading): reading for reading in islice(new, BATCH)}):
                return
            made = on_all_cores(lambda reading: _trial(readings, reading), batch.values())
            trials.update(zip(batch, made, strict=True))
            if until_clear and ranked()[0].clear:
                return

    def ranked() -> list[Trial]:
        """A rare reading that is not good enough to take still stands in the way of a worse one."""
        return sorted(trials.values(), key=lambda t: (t.flaw > (t.limit if t.fills else MAX_FLAW), t.rank))

    run(_by_cost(readings), 0.6, until_clear=True)
    explored: list[Trial] = []
    while (best := ranked()[0]).flaw < np.inf and best not in explored:
        explored.append(best)
        run(sorted(_neighbours(readings, best.reading), key=lambda r: sum(readings.costs(r).values())), 1)
    return ranked()

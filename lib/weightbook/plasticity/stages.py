"""The tick as named stages in plain NumPy. This is the definition; `kernel` is its tuned form.

`o` is the array of living organisms. Every stage before `settle` reads the land as it stood when the
tick began, so the order of the organisms does not matter. Births, every few ticks, are in `world`.
"""

from typing import NamedTuple

import numpy as np

from weightbook.common.errors import WeightbookError
from weightbook.plasticity.config import Config
from weightbook.plasticity.land import CLIMATE, CROWD, FERTILITY, KIND, RIPENESS, SCENT, WATER, count_crowd
from weightbook.plasticity.organism import BARE, GOOD, HIDDEN, OUTPUTS, POISON, WEIGHTS, layers
from weightbook.plasticity.rules import CLIPS, LEARNING_GENES
from weightbook.plasticity.tracing import evaluate

MOVE_X, MOVE_Y, INGEST, DRINK, REST, REGULATE, MARK, COURT = range(OUTPUTS)
# Here, the four neighbours, and the same four directions at the distance of the `reach` gene.
LOOK_X, LOOK_Y = np.array([0, 1, -1, 0, 0, 1, -1, 0, 0]), np.array([0, 0, 0, 1, -1, 0, 0, 1, -1])
NEAR = 5  # the first of those places, which are all that crowd and scent are sensed at
MAX_CROWD = 2.0  # more neighbours on a cell than this look like this many
MIN_SCENT = 1e-6  # keeps out slow denormals
RESTORED = 0.5  # in an assay, what a reserve that has run out is set to
DRAWS, ID_SHIFT = HIDDEN + OUTPUTS, 37  # random numbers a tick; bits of the counter below the organism's id
GOLDEN, MIXERS = 0x9E3779B97F4A7C15, np.array([[30, 0xBF58476D1CE4E5B9], [27, 0x94D049BB133111EB]], np.uint64)


class Thought(NamedTuple):
    pre: np.ndarray  # (n, 78 + 25): what each layer was given, biases included
    hidden: np.ndarray  # (n, 24)
    output: np.ndarray  # (n, 8), between -1 and 1
    noise: np.ndarray  # (n, 24): what was injected into the hidden units
    action: np.ndarray  # (n, 8): -1, 0 or 1 for a movement, -1 or 1 for the rest


def draws(key: np.uint64, ids: np.ndarray, tick: int) -> np.ndarray:
    """(n, 32) uniform numbers that depend only on world, organism and tick: SplitMix64 of a counter."""
    counter = (ids[:, None] << ID_SHIFT) + np.uint64(tick * DRAWS) + np.arange(DRAWS, dtype=np.uint64)
    z = key + counter * GOLDEN
    for shift, factor in MIXERS:
        z = (z ^ (z >> shift)) * factor
    return (z >> 40).astype(np.float32) / 2**24


def weather(config: Config, tick: int) -> tuple[float, float]:
    angle = 2 * np.pi * tick / config.year
    return float(np.sin(angle)), float(np.cos(angle))


def sense(o: np.ndarray, land: np.ndarray, config: Config, tick: int) -> np.ndarray:
    """(n, 53): two fruits, water and air at 9 points; crowd and scent at 5; 5 inner states; the season."""
    distance = np.where(np.arange(9) < NEAR, 1, o["reach"].astype(int)[:, None])
    y, x = o["y"][:, None] + distance * LOOK_Y, o["x"][:, None] + distance * LOOK_X
    seen = land[:, y % config.side, x % config.side]
    ripe = (seen[RIPENESS] >= 1) * np.where(np.arange(9) == 0, config.taste, 1)
    kind = seen[KIND] if config.cues else np.float32(0.5)
    sine, cosine = weather(config, tick)
    air = seen[CLIMATE] + config.season * sine
    others = np.minimum(seen[CROWD, :, :NEAR] - (np.arange(NEAR) == 0), MAX_CROWD) / MAX_CROWD
    outer = np.hstack([ripe * (1 - kind), ripe * kind, seen[WATER], air, others, seen[SCENT, :, :NEAR]])
    inner = [o["energy"] / o["store"], o["hydration"], o["health"], o["heat"] - o["warmth"]]
    clocks = [o["age"] / o["lifespan"], np.full(len(o), sine), np.full(len(o), cosine)]
    return np.column_stack([o["acuity"][:, None] * outer, *inner, *clocks]).astype(np.float32)


def think(
    o: np.ndarray, senses: np.ndarray, chance: np.ndarray, scale: np.ndarray, config: Config
) -> Thought:
    """Run the network on inherited + scale × acquired, and draw actions whose means are its outputs."""
    first, second = layers(o["genome"][:, :WEIGHTS] + scale[:, None] * o["acquired"])
    bias = np.ones((len(o), 1), np.float32)
    noise = (2 * chance[:, :HIDDEN] - 1) * (config.jitter if config.learning_rule.centred else 0)
    below = np.hstack([senses, o["hidden"], bias])
    hidden = np.tanh((below[:, None] @ first)[:, 0] + noise)
    above = np.hstack([hidden, bias])
    output = np.tanh((above[:, None] @ second)[:, 0])
    luck = chance[:, HIDDEN:]
    action = np.where(2 * luck - 1 < output, 1, -1).astype(np.float32)
    stride = output[:, :2] * o["speed"][:, None]
    action[:, :2] = np.sign(stride) * (luck[:, :2] < np.abs(stride))
    return Thought(np.hstack([below, above]), hidden, output, noise, action)


def act(
    o: np.ndarray, land: np.ndarray, config: Config, tick: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Ingest, drink, then move. Returns the energy, water and poison taken in."""
    here, does = land[:, o["y"], o["x"]], o["action"] > 0
    toxic = (here[KIND] == o["toxic_kind"]) & (config.toxin > 0)
    underfoot = np.where(here[RIPENESS] >= 1, np.where(toxic, POISON, GOOD), BARE)
    eats = does[:, INGEST] & (underfoot != BARE)
    portion = eats * o["bite"] / here[CROWD]  # those who stand on a cell have equal claims on its fruit
    meal = portion * ~toxic
    o["eaten"] += meal
    o["bitten"] = np.where(eats, o["y"] * config.side + o["x"], -1)
    for period, start in enumerate([0, config.late]):
        who = np.flatnonzero((o["age"] >= start) & (o["age"] < start + config.window))
        o["tally"][who, period, underfoot[who], does[who, INGEST].astype(int)] += 1
        o["meals"][who, period] += meal[who]
    o["x"] = (o["x"] + o["action"][:, MOVE_X].astype(int)) % config.side
    o["y"] = (o["y"] + o["action"][:, MOVE_Y].astype(int)) % config.side
    food = meal * config.fruit_energy * np.where(here[KIND] == 0, o["digest_a"], o["digest_b"])
    dose = portion * toxic * min((tick + 1) / (config.onset + 1), 1)
    food, poison = food - dose * config.sickness, dose * config.toxin
    if config.delay:
        slot = np.arange(len(o)), o["age"] % config.delay
        (food, poison), o["gut"][slot] = o["gut"][slot].T, np.column_stack([food, poison])
    return food, does[:, DRINK] * here[WATER] * o["gulp"], poison


def metabolise(
    o: np.ndarray, land: np.ndarray, intake: tuple[np.ndarray, ...], config: Config, tick: int
) -> None:
    """Pay for the tick, and for the last tick's weight change. Records the four physiological changes."""
    food, water, poison = intake
    does = o["action"] > 0
    acts = np.abs(o["action"][:, :2]).sum(axis=1) + does[:, 2:].sum(axis=1, dtype=np.float32)
    cost = o["upkeep"] * (1 + (o["age"] / o["lifespan"]) ** 2) + config.effort * acts
    cost += config.plastic * config.flat_cost + o["bill"]
    gain = np.minimum(food, o["store"] - o["energy"])
    hydration = np.minimum(o["hydration"] + water, 1) - config.thirst * o["sweat"]
    air = land[CLIMATE, o["y"], o["x"]] + config.season * weather(config, tick)[0]
    heat = o["heat"] + o["conductance"] * (air - o["heat"])
    heat += does[:, REGULATE] * o["regulation"] * (o["warmth"] - heat)
    strain = np.abs(heat - o["warmth"])
    damage = o["frailty"] * (poison + config.burn * np.maximum(strain - o["tolerance"], 0))
    comfort = np.abs(o["heat"] - o["warmth"]) - strain
    o["changes"] = np.column_stack([gain - cost, hydration - o["hydration"], damage, comfort])
    o["energy"] += gain - cost
    o["gained"] += gain
    o["spent"] += cost
    o["health"] = np.minimum(o["health"] + does[:, REST] * o["healing"], 1) - damage
    o["hydration"], o["heat"] = hydration, heat
    o["age"] += 1


def learn(o: np.ndarray, thought: Thought, config: Config) -> None:
    """Apply the rule to every synapse. The change is billed next tick."""
    rule = config.learning_rule
    o["modulator"] = config.salience * (o["reinforcement"] * o["changes"]).sum(axis=1)
    pre, posts = thought.pre, (thought.hidden, thought.output)
    if rule.centred:
        pre = pre - o["mean"]
        o["mean"] += config.centring * pre
        expected = thought.output.copy()
        expected[:, :2] *= o["speed"][:, None]
        posts = (2 * thought.noise, thought.action - expected)
    given = {name: o[name][:, None, None] for name in (*LEARNING_GENES, *rule.genes)}
    given |= {name: getattr(config, name) for name in CLIPS}
    given["modulator"] = o["heard" if config.shuffled else "modulator"][:, None, None]
    program, moved = rule.program(), np.zeros(len(o), np.float32)
    synapses = zip(
        np.hsplit(pre, [-HIDDEN - 1]), posts, layers(o["trace"]), layers(o["acquired"]), strict=True
    )
    for before, after, trace, weight in synapses:
        signals = {"pre": before[:, :, None], "post": after[:, None, :], "trace": trace, "weight": weight}
        trace[:], changed = evaluate(program, given | signals)
        moved += np.abs(changed - weight).sum(axis=(1, 2))
        weight[:] = changed
    if np.isnan(moved).any():
        raise not_a_number(config)
    o["bill"] = config.change_cost * moved


def not_a_number(config: Config) -> WeightbookError:
    return WeightbookError(
        f"The rule {config.rule} gave a change that is not a number, such as 0 / 0 or the root of −1. "
        "Traces and weights start at exactly 0, and many senses are 0."
    )


def settle(o: np.ndarray, land: np.ndarray, config: Config) -> None:
    """Bitten fruit is gone, the rest ripens, and scent is laid and fades."""
    land[RIPENESS].flat[o["bitten"][o["bitten"] >= 0]] = 0
    np.add.at(land[SCENT], (o["y"], o["x"]), (o["action"][:, MARK] > 0) * o["musk"])
    land[RIPENESS] = np.minimum(land[RIPENESS] + config.regrowth * land[FERTILITY], 1)
    land[SCENT] = np.clip(land[SCENT] * config.scent_decay, MIN_SCENT, 1)
    o["heard"] = np.roll(o["modulator"], 1)


def die(o: np.ndarray, config: Config) -> int:
    """Remove the starved, parched, injured and old, filling gaps from the end. Returns how many live."""
    failing = (o["energy"] <= 0) | (o["hydration"] <= 0) | (o["health"] <= 0)
    if config.assay:
        o["rescues"] += failing
        for reserve in ("energy", "hydration", "health"):
            o[reserve][o[reserve] <= 0] = RESTORED
        return len(o)
    dead = failing | (o["age"] >= o["lifespan"])
    count = int((~dead).sum())
    o[np.flatnonzero(dead[:count])] = o[count + np.flatnonzero(~dead[count:])]
    return count


def advance(
    o: np.ndarray, land: np.ndarray, config: Config, key: np.uint64, start: int, stop: int
) -> tuple[int, int]:
    """Run ticks [start, stop) in place. Returns the number alive and the organism-ticks simulated."""
    work = 0
    for tick in range(start, stop):
        work += len(o)
        senses = sense(o, land, config, tick)
        thought = think(o, senses, draws(key, o["id"], tick), o["plasticity_scale"], config)
        o["hidden"], o["action"] = thought.hidden, thought.action
        intake = act(o, land, config, tick)
        metabolise(o, land, intake, config, tick)
        if config.plastic:
            learn(o, thought, config)
        settle(o, land, config)
        o = o[: die(o, config)]
        count_crowd(land, o)
    return len(o), work

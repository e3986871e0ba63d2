"""The tick of `stages`, fused: one pass takes an organism from sensing to learning while its 25 kB of
weights sit in the nearest cache. Threads share out organisms, which write only to their own records.

Here `o` is one organism, `config` the world's constants and `w` one thread's working memory.
"""

from functools import cache, lru_cache
from typing import Any

import numba
import numpy as np
from numpy import float32 as f32
from numpy import uint64 as u64

from weightbook.common import compiled
from weightbook.common.simd import clip, flush_denormals, prefetch, sources, store
from weightbook.plasticity.config import Config
from weightbook.plasticity.fast import synapses
from weightbook.plasticity.fast.synapses import (
    ABOVE,
    BELOW,
    LINE,
    TANH_BOTTOM,
    TANH_LIMIT,
    TANH_TOP,
    WIDTH,
    update,
)
from weightbook.plasticity.land import CLIMATE, CROWD, FERTILITY, KIND, RIPENESS, SCENT, WATER
from weightbook.plasticity.organism import BARE, FIRST, GOOD, HIDDEN, INPUTS, ORGANISM, OUTPUTS, POISON
from weightbook.plasticity.rules import Rule
from weightbook.plasticity.stages import (
    DRAWS,
    DRINK,
    GOLDEN,
    ID_SHIFT,
    INGEST,
    LOOK_X,
    LOOK_Y,
    MARK,
    MAX_CROWD,
    MIN_SCENT,
    MIXERS,
    MOVE_X,
    MOVE_Y,
    NEAR,
    REGULATE,
    REST,
    RESTORED,
    not_a_number,
)

load, splat = sources(synapses.VECTOR)
ZERO, HALF, ONE, TWO = f32(0), f32(0.5), f32(1), f32(2)
PER_THREAD = 100  # with fewer organisms than this each, waking threads costs more than it saves
# Indexed by unit: the hidden ones, then the outputs.
SCRATCH = np.dtype([("pre", "f4", 128), ("chance", "f4", 32), ("post", "f4", 32), ("failed", "i4", 64)])

OPTIONS: dict[str, Any] = {"fastmath": True, "error_model": "numpy", "no_cfunc_wrapper": True}
# Helpers are inlined, are never called from Python, and count no references.
INLINED: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True, "_nrt": False}
helper: Any = numba.njit(**OPTIONS, **INLINED)


@helper
def tanh(x: Any) -> Any:
    x = clip(x, splat(f32(TANH_LIMIT)))
    square, top, bottom = x * x, splat(ZERO), splat(ZERO)
    for i in range(len(TANH_TOP)):
        top = top * square + splat(f32(TANH_TOP[i]))
    for i in range(len(TANH_BOTTOM)):
        bottom = bottom * square + splat(f32(TANH_BOTTOM[i]))
    return x * top / bottom


@helper
def wrap(x: Any, side: Any) -> Any:
    return u64(x + side * ((x < 0) - (x >= side)))


@helper
def sense(o: Any, land: Any, config: Any, w: Any, sine: Any, cosine: Any) -> None:
    gain = o.acuity
    for k in range(9):
        distance = 1 if k < NEAR else int(o.reach)
        x, y = wrap(o.x + distance * LOOK_X[k], config.side), wrap(o.y + distance * LOOK_Y[k], config.side)
        fruit = gain * np.floor(land[RIPENESS, y, x]) * (config.taste if k == 0 else ONE)
        kind = land[KIND, y, x] if config.cues else HALF
        w.pre[k], w.pre[9 + k] = fruit * (ONE - kind), fruit * kind
        w.pre[18 + k] = gain * land[WATER, y, x]
        w.pre[27 + k] = gain * (land[CLIMATE, y, x] + config.season * sine)
        if k < NEAR:
            w.pre[36 + k] = gain * min(land[CROWD, y, x] - f32(k == 0), f32(MAX_CROWD)) / f32(MAX_CROWD)
            w.pre[41 + k] = gain * land[SCENT, y, x]
    w.pre[46], w.pre[47], w.pre[48] = o.energy / o.store, o.hydration, o.health
    w.pre[49], w.pre[50], w.pre[51], w.pre[52] = o.heat - o.warmth, f32(o.age) / o.lifespan, sine, cosine


@helper
def weights(o: Any, config: Any, k: Any) -> Any:
    inherited = load(o.genome, k)
    return inherited + splat(o.plasticity_scale) * load(o.acquired, k) if config.plastic else inherited


@helper
def think(o: Any, config: Any, w: Any, tick: Any) -> None:
    """Leaves each layer's presynaptic activity in `w.pre` and its postsynaptic factor in `w.post`."""
    counter = (o.id << u64(ID_SHIFT)) + u64(tick * DRAWS)
    for j in range(DRAWS):
        z = config.key + (counter + u64(j)) * u64(GOLDEN)
        z = (z ^ (z >> MIXERS[0, 0])) * MIXERS[0, 1]
        z = (z ^ (z >> MIXERS[1, 0])) * MIXERS[1, 1]
        w.chance[j] = f32(np.int32(z >> u64(40))) * f32(2.0**-24)
    for j in range(HIDDEN):
        w.pre[INPUTS + j] = o.hidden[j]
    w.pre[BELOW - 1] = w.pre[BELOW + HIDDEN] = ONE
    a = b = c = out = splat(ZERO)
    for i in range(BELOW):
        pre, k = splat(w.pre[i]), i * HIDDEN
        a = a + pre * weights(o, config, k)
        b = b + pre * weights(o, config, k + WIDTH)
        c = c + pre * weights(o, config, k + 2 * WIDTH)
    jitter = splat(config.jitter if config.centred else ZERO)
    for j, total in ((0, a), (WIDTH, b), (2 * WIDTH, c)):
        noise = (splat(TWO) * load(w.chance, j) - splat(ONE)) * jitter
        hidden = tanh(total + noise)
        store(o.hidden, j, hidden)
        store(w.pre, BELOW + j, hidden)
        store(w.post, j, noise + noise if config.centred else hidden)
    for i in range(ABOVE):
        out = out + splat(w.pre[BELOW + i]) * weights(o, config, FIRST + i * OUTPUTS)
    store(w.post, HIDDEN, tanh(out))
    for j in range(OUTPUTS):
        output, luck = w.post[HIDDEN + j], w.chance[HIDDEN + j]
        if j < 2:
            expected = output * o.speed
            o.action[j] = f32(luck < expected) - f32(luck < -expected)
        else:
            expected = output
            o.action[j] = ONE if TWO * luck - ONE < output else -ONE
        w.post[HIDDEN + j] = o.action[j] - expected if config.centred else output


@helper
def act_and_metabolise(o: Any, land: Any, config: Any, sine: Any, strength: Any) -> None:
    x, y = u64(o.x), u64(o.y)
    toxic = config.toxin > ZERO and land[KIND, y, x] == o.toxic_kind
    underfoot = (POISON if toxic else GOOD) if land[RIPENESS, y, x] >= ONE else BARE
    eats = o.action[INGEST] > ZERO and underfoot != BARE
    portion = o.bite / land[CROWD, y, x] if eats else ZERO
    meal, dose = (ZERO, portion * strength) if toxic else (portion, ZERO)
    o.eaten += meal
    o.bitten = o.y * config.side + o.x if eats else -1
    if o.age < config.window or config.late <= o.age < config.late + config.window:
        period = int(o.age >= config.late)
        o.tally[period, underfoot, int(o.action[INGEST] > ZERO)] += 1
        o.meals[period] += meal
    food = meal * config.fruit_energy * (o.digest_a if land[KIND, y, x] == ZERO else o.digest_b)
    food, poison = food - dose * config.sickness, dose * config.toxin
    if config.delay:
        slot = o.age % config.delay
        food, poison, o.gut[slot, 0], o.gut[slot, 1] = o.gut[slot, 0], o.gut[slot, 1], food, poison
    water = land[WATER, y, x] * o.gulp if o.action[DRINK] > ZERO else ZERO
    o.x, o.y = wrap(o.x + int(o.action[MOVE_X]), config.side), wrap(o.y + int(o.action[MOVE_Y]), config.side)

    acts = abs(o.action[MOVE_X]) + abs(o.action[MOVE_Y])
    for j in range(2, OUTPUTS):
        acts += max(o.action[j], ZERO)
    wear = f32(o.age) / o.lifespan
    cost = o.upkeep * (ONE + wear * wear) + config.effort * acts
    cost += (config.flat_cost if config.plastic else ZERO) + o.bill
    gain = min(food, o.store - o.energy)
    hydration = min(o.hydration + water, ONE) - config.thirst * o.sweat
    heat = o.heat + o.conductance * (land[CLIMATE, o.y, o.x] + config.season * sine - o.heat)
    heat += max(o.action[REGULATE], ZERO) * o.regulation * (o.warmth - heat)
    strain = abs(heat - o.warmth)
    damage = o.frailty * (poison + config.burn * max(strain - o.tolerance, ZERO))
    o.changes[0], o.changes[1] = gain - cost, hydration - o.hydration
    o.changes[2], o.changes[3] = damage, abs(o.heat - o.warmth) - strain
    o.energy += gain - cost
    o.gained += gain
    o.spent += cost
    o.health = min(o.health + max(o.action[REST], ZERO) * o.healing, ONE) - damage
    o.hydration, o.heat = hydration, heat
    o.age += 1


@helper
def learn(o: Any, following: Any, config: Any, w: Any) -> None:
    modulator = ZERO
    for j in range(4):
        modulator += o.reinforcement[j] * o.changes[j]
    o.modulator = config.salience * modulator
    if config.centred:
        for i in range(BELOW + ABOVE):
            w.pre[i] -= o.mean[i]
            o.mean[i] += config.centring * w.pre[i]
    numbers = o.heard if config.shuffled else o.modulator, config.trace_clip, config.weight_clip
    moved = update(config.synapses, o, following, w.pre, w.post, numbers)
    w.failed[0] |= moved < ZERO
    o.bill = config.change_cost * moved


@helper
def live(organisms: Any, start: Any, stop: Any, land: Any, config: Any, w: Any, tick: Any) -> None:
    angle = 2 * np.pi * tick / config.year
    sine, cosine = f32(np.sin(angle)), f32(np.cos(angle))
    strength = f32(min((tick + 1) / (config.onset + 1), 1))
    flushed = flush_denormals(True)  # idle traces decay into them
    onward = 1 - 2 * (tick % 2)  # sweep to and fro, so as to begin with whoever is still in the cache
    for n in range(stop - start):
        i = start + n if onward > 0 else stop - 1 - n
        o = organisms[i]
        sense(o, land, config, w, sine, cosine)
        think(o, config, w, tick)
        act_and_metabolise(o, land, config, sine, strength)
        if config.plastic:
            learn(o, organisms[min(max(i + onward, start), stop - 1)], config, w)
    flush_denormals(flushed)


@helper
def doomed(o: Any, config: Any) -> bool:
    return not config.assay and (min(o.energy, o.hydration, o.health) <= ZERO or o.age >= o.lifespan)


@helper
def settle_and_die(organisms: Any, count: Any, land: Any, config: Any) -> Any:
    alive = 0
    for i in range(count):
        o = organisms[i]
        for line in range(4):  # records lie too far apart for the processor to see the next one coming
            prefetch(organisms[min(i + 8, count - 1)].action, LINE * line)
        if o.bitten >= 0:
            land[RIPENESS, o.bitten // config.side, o.bitten % config.side] = ZERO
        land[SCENT, o.y, o.x] += max(o.action[MARK], ZERO) * o.musk
        o.heard = organisms[(i if i else count) - 1].modulator
        if config.assay and min(o.energy, o.hydration, o.health) <= ZERO:
            o.rescues += 1
            o.energy = o.energy if o.energy > ZERO else RESTORED
            o.hydration = o.hydration if o.hydration > ZERO else RESTORED
            o.health = o.health if o.health > ZERO else RESTORED
        alive += not doomed(o, config)
    regrowth, fade = config.regrowth, config.scent_decay
    for y in range(config.side):
        for x in range(config.side):
            land[RIPENESS, y, x] = min(land[RIPENESS, y, x] + regrowth * land[FERTILITY, y, x], ONE)
            land[SCENT, y, x] = min(max(land[SCENT, y, x] * fade, f32(MIN_SCENT)), ONE)
            land[CROWD, y, x] = ZERO
    mover = alive
    for i in range(alive):
        if doomed(organisms[i], config):
            while doomed(organisms[mover], config):
                mover += 1
            organisms[i] = organisms[mover]
            mover += 1
        land[CROWD, organisms[i].y, organisms[i].x] += ONE
    return alive


@compiled.kernel(**OPTIONS, parallel=True)
def ticks(organisms: Any, land: Any, constants: Any, scratch: Any, start: int, stop: int) -> tuple[int, int]:
    count, work, threads = len(organisms), 0, len(scratch)
    for tick in range(start, stop):
        work += count
        for t in numba.prange(threads):
            live(
                organisms,
                count * t // threads,
                count * (t + 1) // threads,
                land,
                constants[0],
                scratch[t],
                tick,
            )
        count = settle_and_die(organisms, count, land, constants[0])
    return count, work


def _address(rule: Rule) -> int:
    return synapses.compiled(rule.program(), tuple(rule.genes)).address


_built_in_address = cache(_address)  # a reader's rule is read anew each time, since it may use a variable


@lru_cache(maxsize=16)
def _constants(config: Config, key: np.uint64, address: int) -> np.ndarray:
    values = vars(config) | {"centred": config.learning_rule.centred, "key": key, "synapses": address}
    del values["switch"]  # a number or a word, and none of the kernel's business
    types = {float: "f4", int: "i8", bool: "?", np.uint64: "u8"}
    fields = [(name, types[type(value)]) for name, value in values.items() if type(value) in types]
    return np.array([tuple(values[name] for name, _ in fields)], np.dtype(fields, align=True))


def advance(
    o: np.ndarray, land: np.ndarray, config: Config, key: np.uint64, start: int, stop: int
) -> tuple[int, int]:
    """As `stages.advance`, on up to `numba.get_num_threads()` threads."""
    address = (_built_in_address if isinstance(config.rule, str) else _address)(config.learning_rule)
    constants, allowed = _constants(config, key, address), numba.get_num_threads()
    scratch = np.zeros(max(1, min(allowed, len(o) // PER_THREAD)), SCRATCH)
    numba.set_num_threads(len(scratch))
    try:
        result = ticks(o.view(ORGANISM), land, constants, scratch, start, stop)
    finally:
        numba.set_num_threads(allowed)
    if scratch["failed"].any():
        raise not_a_number(config)
    return result

"""The tick of `stages`, fused: one pass takes an organism from sensing to learning while its 25 kB of
weights sit in the nearest cache. Threads share out organisms, which write only to their own records.

Here `o` is one organism, `law` the world's constants and `w` one thread's working memory.
"""

from functools import lru_cache
from typing import Any

import numba
import numpy as np
from numpy import float32 as f32
from numpy import uint64 as u64

from weightbook.common.simd import Vector, clip, magnitude, prefetch, sources, store
from weightbook.plasticity.config import Config
from weightbook.plasticity.land import CLIMATE, CROWD, FERTILITY, KIND, RIPENESS, SCENT, WATER
from weightbook.plasticity.organism import BARE, FIRST, GOOD, HIDDEN, INPUTS, OUTPUTS, POISON
from weightbook.plasticity.stages import DRINK, INGEST, LOOK_X, LOOK_Y, MARK, MOVE_X, MOVE_Y, REGULATE, REST

WIDTH = 8  # floats in a vector: a row of the output layer, and a third of one of the hidden layer
load, splat = sources(Vector(WIDTH, fused=True))
BELOW, ABOVE = INPUTS + HIDDEN + 1, HIDDEN + 1
ZERO, HALF, ONE, TWO = f32(0), f32(0.5), f32(1), f32(2)
TINY = f32(1e-15)  # added to presynaptic activity, so that an idle trace never decays into slow denormals
LINE = 16  # float32 numbers in a cache line
PER_THREAD = 100  # with fewer organisms than this each, waking threads costs more than it saves
# A rational fit of tanh that is good to float32, highest power first. The coefficients are Eigen's.
TANH_TOP = np.array(
    [
        -2.76076848e-16,
        2.00018790e-13,
        -8.60467152e-11,
        5.12229709e-8,
        1.48572236e-5,
        6.37261929e-4,
        4.89352456e-3,
    ],
    f32,
)
TANH_BOTTOM = np.array([1.19825839e-6, 1.18534706e-4, 2.26843463e-3, 4.89352519e-3], f32)
# Indexed by unit: the hidden ones, then the outputs.
SCRATCH = np.dtype([("pre", "f4", 128), ("chance", "f4", 32), ("post", "f4", 32), ("sums", "f4", 64)])

OPTIONS: dict[str, Any] = {"fastmath": True, "error_model": "numpy", "no_cfunc_wrapper": True}
# Helpers are inlined, are never called from Python, and count no references.
INLINED: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True, "_nrt": False}
helper: Any = numba.njit(**OPTIONS, **INLINED)


@helper
def tanh(x: Any) -> Any:
    x = clip(x, splat(f32(7.9)))
    square, top, bottom = x * x, splat(ZERO), splat(ZERO)
    for i in range(len(TANH_TOP)):
        top = top * square + splat(TANH_TOP[i])
    for i in range(len(TANH_BOTTOM)):
        bottom = bottom * square + splat(TANH_BOTTOM[i])
    return x * top / bottom


@helper
def wrap(x: Any, side: Any) -> Any:
    return u64(x + side * ((x < 0) - (x >= side)))


@helper
def sense(o: Any, land: Any, law: Any, w: Any, sine: Any, cosine: Any) -> None:
    gain = o.acuity
    for k in range(9):
        distance = 1 if k < 5 else int(o.reach)
        x, y = wrap(o.x + distance * LOOK_X[k], law.side), wrap(o.y + distance * LOOK_Y[k], law.side)
        fruit = gain * np.floor(land[RIPENESS, y, x]) * (law.taste if k == 0 else ONE)
        kind = land[KIND, y, x] if law.cues else HALF
        w.pre[k], w.pre[9 + k] = fruit * (ONE - kind), fruit * kind
        w.pre[18 + k] = gain * land[WATER, y, x]
        w.pre[27 + k] = gain * (land[CLIMATE, y, x] + law.season * sine)
        if k < 5:
            w.pre[36 + k] = gain * HALF * min(land[CROWD, y, x] - (ONE if k == 0 else ZERO), TWO)
            w.pre[41 + k] = gain * land[SCENT, y, x]
    w.pre[46], w.pre[47], w.pre[48] = o.energy / o.store, o.hydration, o.health
    w.pre[49], w.pre[50], w.pre[51], w.pre[52] = o.heat - o.warmth, f32(o.age) / o.lifespan, sine, cosine


@helper
def weights(o: Any, law: Any, k: Any) -> Any:
    inherited = load(o.genome, k)
    return inherited + splat(o.plasticity_scale) * load(o.acquired, k) if law.plastic else inherited


@helper
def think(o: Any, law: Any, w: Any, tick: Any) -> None:
    """Leaves each layer's presynaptic activity in `w.pre` and its postsynaptic factor in `w.post`."""
    counter = (o.id << u64(37)) + u64(tick * 32)
    for j in range(32):
        z = law.key + (counter + u64(j)) * u64(0x9E3779B97F4A7C15)
        z = (z ^ (z >> u64(30))) * u64(0xBF58476D1CE4E5B9)
        z = (z ^ (z >> u64(27))) * u64(0x94D049BB133111EB)
        w.chance[j] = f32(np.int32(z >> u64(40))) * f32(2.0**-24)
    for j in range(HIDDEN):
        w.pre[INPUTS + j] = o.hidden[j]
    w.pre[BELOW - 1] = w.pre[BELOW + HIDDEN] = ONE
    a = b = c = out = splat(ZERO)
    for i in range(BELOW):
        pre, k = splat(w.pre[i]), i * HIDDEN
        a = a + pre * weights(o, law, k)
        b = b + pre * weights(o, law, k + WIDTH)
        c = c + pre * weights(o, law, k + 2 * WIDTH)
    jitter = splat(law.jitter if law.centred else ZERO)
    for j, total in ((0, a), (WIDTH, b), (2 * WIDTH, c)):
        noise = (splat(TWO) * load(w.chance, j) - splat(ONE)) * jitter
        hidden = tanh(total + noise)
        store(o.hidden, j, hidden)
        store(w.pre, BELOW + j, hidden)
        store(w.post, j, noise + noise if law.centred else hidden)
    for i in range(ABOVE):
        out = out + splat(w.pre[BELOW + i]) * weights(o, law, FIRST + i * OUTPUTS)
    store(w.post, HIDDEN, tanh(out))
    for j in range(OUTPUTS):
        output, luck = w.post[HIDDEN + j], w.chance[HIDDEN + j]
        if j < 2:
            expected = output * o.speed
            o.action[j] = f32(luck < expected) - f32(luck < -expected)
        else:
            expected = output
            o.action[j] = ONE if TWO * luck - ONE < output else -ONE
        w.post[HIDDEN + j] = o.action[j] - expected if law.centred else output


@helper
def reinforce(o: Any, law: Any, k: Any, coincidence: Any, step: Any) -> Any:
    """The rule on eight weights. Returns how far each moved."""
    trace = clip(splat(o.trace_decay) * load(o.trace, k) + coincidence, splat(law.trace_clip))
    old = load(o.acquired, k)
    new = clip(old + step * trace, splat(law.weight_clip))
    store(o.trace, k, trace)
    store(o.acquired, k, new)
    return magnitude(new - old)


@helper
def act_and_metabolise(o: Any, land: Any, law: Any, sine: Any) -> None:
    x, y = u64(o.x), u64(o.y)
    toxic = law.toxin > ZERO and land[KIND, y, x] == o.toxic_kind
    underfoot = (POISON if toxic else GOOD) if land[RIPENESS, y, x] >= ONE else BARE
    eats = o.action[INGEST] > ZERO and underfoot != BARE
    portion = o.bite / land[CROWD, y, x] if eats else ZERO
    meal, poison = (ZERO, portion * law.toxin) if toxic else (portion, ZERO)
    o.eaten += meal
    o.bitten = o.y * law.side + o.x if eats else -1
    if o.age < law.window or law.late <= o.age < law.late + law.window:
        period = int(o.age >= law.late)
        o.tally[period, underfoot, int(o.action[INGEST] > ZERO)] += 1
        o.meals[period] += meal
    food = meal * law.fruit_energy * (o.digest_a if land[KIND, y, x] == ZERO else o.digest_b)
    water = land[WATER, y, x] * o.gulp if o.action[DRINK] > ZERO else ZERO
    o.x, o.y = wrap(o.x + int(o.action[MOVE_X]), law.side), wrap(o.y + int(o.action[MOVE_Y]), law.side)

    acts = abs(o.action[MOVE_X]) + abs(o.action[MOVE_Y])
    for j in range(2, OUTPUTS):
        acts += max(o.action[j], ZERO)
    wear = f32(o.age) / o.lifespan
    cost = o.upkeep * (ONE + wear * wear) + law.effort * acts
    cost += (law.flat_cost if law.plastic else ZERO) + o.bill
    gain = min(food, o.store - o.energy)
    hydration = min(o.hydration + water, ONE) - law.thirst * o.sweat
    heat = o.heat + o.conductance * (land[CLIMATE, o.y, o.x] + law.season * sine - o.heat)
    heat += max(o.action[REGULATE], ZERO) * o.regulation * (o.warmth - heat)
    strain = abs(heat - o.warmth)
    damage = o.frailty * (poison + law.burn * max(strain - o.tolerance, ZERO))
    o.changes[0], o.changes[1] = gain - cost, hydration - o.hydration
    o.changes[2], o.changes[3] = damage, abs(o.heat - o.warmth) - strain
    o.energy += gain - cost
    o.gained += gain
    o.spent += cost
    o.health = min(o.health + max(o.action[REST], ZERO) * o.healing, ONE) - damage
    o.hydration, o.heat = hydration, heat
    o.age += 1


@helper
def learn(o: Any, following: Any, law: Any, w: Any) -> None:
    modulator = ZERO
    for j in range(4):
        modulator += o.reinforcement[j] * o.changes[j]
    o.modulator = law.salience * modulator
    centring = law.centring if law.centred else ZERO
    for i in range(BELOW + ABOVE):
        w.pre[i] = w.pre[i] - o.mean[i] if abs(w.pre[i] - o.mean[i]) > TINY else TINY
        o.mean[i] += centring * w.pre[i]
    step = splat(o.learning_rate * (o.heard if law.shuffled else o.modulator))
    moved = splat(ZERO)
    for i in range(BELOW):
        pre, row = splat(w.pre[i]), splat(ZERO)
        for j in range(0, HIDDEN, WIDTH):
            row = row + reinforce(o, law, i * HIDDEN + j, pre * load(w.post, j), step)
        moved = moved + row
        for line in range(5):  # the memory bus would idle here: fetch the whole of the next record
            prefetch(following.acquired, LINE * (5 * i + line))
    for i in range(ABOVE):
        coincidence = splat(w.pre[BELOW + i]) * load(w.post, HIDDEN)
        moved = moved + reinforce(o, law, FIRST + i * OUTPUTS, coincidence, step)
        prefetch(following.acquired, LINE * (5 * BELOW + i))
    store(w.sums, 0, moved)
    moved_in_all = ZERO
    for j in range(WIDTH):
        moved_in_all += w.sums[j]
    o.bill = law.change_cost * moved_in_all


@helper
def live(organisms: Any, start: Any, stop: Any, land: Any, law: Any, w: Any, tick: Any) -> None:
    angle = 2 * np.pi * tick / law.year
    sine, cosine = f32(np.sin(angle)), f32(np.cos(angle))
    onward = 1 - 2 * (tick % 2)  # sweep to and fro, so as to begin with whoever is still in the cache
    for n in range(stop - start):
        i = start + n if onward > 0 else stop - 1 - n
        o = organisms[i]
        sense(o, land, law, w, sine, cosine)
        think(o, law, w, tick)
        act_and_metabolise(o, land, law, sine)
        if law.plastic:
            learn(o, organisms[min(max(i + onward, start), stop - 1)], law, w)


@helper
def doomed(o: Any, law: Any) -> bool:
    return not law.assay and (min(o.energy, o.hydration, o.health) <= ZERO or o.age >= o.lifespan)


@helper
def settle_and_die(organisms: Any, count: Any, land: Any, law: Any) -> Any:
    alive = 0
    for i in range(count):
        o = organisms[i]
        for line in range(4):  # records lie too far apart for the processor to see the next one coming
            prefetch(organisms[min(i + 8, count - 1)].action, LINE * line)
        if o.bitten >= 0:
            land[RIPENESS, o.bitten // law.side, o.bitten % law.side] = ZERO
        land[SCENT, o.y, o.x] += max(o.action[MARK], ZERO) * o.musk
        o.heard = organisms[(i if i else count) - 1].modulator
        if law.assay and min(o.energy, o.hydration, o.health) <= ZERO:
            o.rescues += 1
            o.energy = o.energy if o.energy > ZERO else HALF
            o.hydration = o.hydration if o.hydration > ZERO else HALF
            o.health = o.health if o.health > ZERO else HALF
        alive += not doomed(o, law)
    regrowth, fade = law.regrowth, law.scent_decay
    for y in range(law.side):
        for x in range(law.side):
            land[RIPENESS, y, x] = min(land[RIPENESS, y, x] + regrowth * land[FERTILITY, y, x], ONE)
            land[SCENT, y, x] = min(max(land[SCENT, y, x] * fade, f32(1e-6)), ONE)
            land[CROWD, y, x] = ZERO
    mover = alive
    for i in range(alive):
        if doomed(organisms[i], law):
            while doomed(organisms[mover], law):
                mover += 1
            organisms[i] = organisms[mover]
            mover += 1
        land[CROWD, organisms[i].y, organisms[i].x] += ONE
    return alive


@numba.njit(**OPTIONS, cache=True, parallel=True)
def ticks(organisms: Any, land: Any, laws: Any, scratch: Any, start: int, stop: int) -> tuple[int, int]:
    count, work, threads = len(organisms), 0, len(scratch)
    for tick in range(start, stop):
        work += count
        for t in numba.prange(threads):
            live(organisms, count * t // threads, count * (t + 1) // threads, land, laws[0], scratch[t], tick)
        count = settle_and_die(organisms, count, land, laws[0])
    return count, work


@lru_cache(maxsize=16)
def _law(config: Config, key: np.uint64) -> np.ndarray:
    values = vars(config) | {"centred": config.rule == "centred", "key": key}
    types = {float: "f4", int: "i8", bool: "?", np.uint64: "u8"}
    fields = [(name, types[type(value)]) for name, value in values.items() if type(value) in types]
    return np.array([tuple(values[name] for name, _ in fields)], np.dtype(fields, align=True))


def advance(
    o: np.ndarray, land: np.ndarray, config: Config, key: np.uint64, start: int, stop: int
) -> tuple[int, int]:
    """As `stages.advance`, on up to `numba.get_num_threads()` threads."""
    allowed = numba.get_num_threads()
    threads = max(1, min(allowed, len(o) // PER_THREAD))
    numba.set_num_threads(threads)
    try:
        return ticks(o, land, _law(config, key), np.zeros(threads, SCRATCH), start, stop)
    finally:
        numba.set_num_threads(allowed)

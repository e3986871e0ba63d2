"""What is measured in a world: behaviour early and late in life, and the effect of acquired weights."""

from dataclasses import replace

import numpy as np

from weightbook.common.errors import WeightbookError, whole_number
from weightbook.plasticity import stages
from weightbook.plasticity.config import Config
from weightbook.plasticity.land import count_crowd
from weightbook.plasticity.organism import BARE, CHANGES, GOOD, NEURAL, POISON
from weightbook.plasticity.world import World

MAX_TICKS, MAX_STATES = 10**8, 10**5
TRACKED = ("generation", *NEURAL)


def _ingest_rate(tally: np.ndarray) -> np.ndarray:
    """The share of ticks with a try at ingesting, from counts (..., 2); NaN where there were none."""
    ticks = tally.sum(axis=-1)
    return tally[..., 1] / np.where(ticks > 0, ticks, np.nan)


def behaviour(o: np.ndarray | dict[str, np.ndarray], config: Config) -> dict[str, np.ndarray]:
    """Per organism that has lived through both windows.

    choice: P(ingest | nourishing fruit underfoot) − P(ingest | none), late minus early.
    intake: nourishing fruit eaten a tick, late minus early.
    D: P(ingest | nourishing fruit) − P(ingest | toxic fruit), late.
    """
    tally = o["tally"]
    good = _ingest_rate(tally[:, :, GOOD])
    choice = good - _ingest_rate(tally[:, :, BARE] + tally[:, :, POISON])
    return {
        "choice": choice[:, 1] - choice[:, 0],
        "intake": (o["meals"][:, 1] - o["meals"][:, 0]) / config.window,
        "D": good[:, 1] - _ingest_rate(tally[:, 1, POISON]),
    }


def probe(world: World, who: np.ndarray) -> dict[str, np.ndarray]:
    """The coming tick for the organisms at indices `who`, with and without their acquired weights.

    Senses, hidden state and random draws are the same both times, and the world is left as it was.
    """
    o = world.organisms[who]
    senses = stages.sense(o, world.land, world.config, world.tick)
    chance = stages.draws(world.key, o["id"], world.tick)
    full, bare = (stages.think(o, senses, chance, s * o["plasticity_scale"], world.config) for s in (1, 0))
    return {
        "with": full.output,
        "without": bare.output,
        "flipped": full.action != bare.action,
        "magnitude": np.linalg.norm(o["acquired"], axis=1),
    }


def census(world: World) -> dict[str, float]:
    """The tick, the population, and its mean generation and learning genes (NaN once extinct)."""
    o = world.organisms
    columns = {name: o[name] for name in (*TRACKED, *world.config.learning_rule.genes)}
    columns |= dict(zip(CHANGES, o["reinforcement"].T, strict=True))
    means = {name: float(values.mean()) if len(o) else np.nan for name, values in columns.items()}
    return {"tick": world.tick, "population": world.population, **means}


def observe(world: World, ticks: int, burn_in: int = 0, states: int = 0) -> dict[str, np.ndarray]:
    """Run a world for `ticks`, scoring each organism that completes its late window after `burn_in`.

    Returns each measure of `behaviour` as its mean, NAME_sd and NAME_n; history_NAME, about 100 censuses;
    and probe_NAME for `states` organisms drawn at random moments after `burn_in`. Memory does not grow.
    """
    config, every = world.config, world.config.breed_every
    if not 0 <= burn_in < ticks or ticks % every:
        raise WeightbookError(f"ticks={ticks} must be a multiple of {every}, and above burn_in={burn_in}")
    whole_number("ticks", ticks, 1, MAX_TICKS)
    whole_number("states", states, 0, MAX_STATES)
    world.run(-world.tick % every)
    rng = np.random.default_rng([world.seed, 3, world.stream])
    steps, skipped = ticks // every, burn_in // every
    samples = np.bincount(rng.integers(skipped, steps, states), minlength=steps)
    sums = {name: np.zeros(3) for name in behaviour(world.organisms[:0], config)}
    history, probes = [census(world)], [probe(world, np.zeros(0, int))]
    for step in range(steps):
        o = world.run(every).organisms
        if (step + 1) % max(1, steps // 100) == 0:
            history.append(census(world))
        if step < skipped or not len(o):
            continue
        # Births fall on multiples of `every`, so each organism is at exactly this age once.
        done = o["age"] == config.late + config.window
        scores = behaviour({name: o[name][done] for name in ("tally", "meals")}, config)
        for name, values in scores.items():
            values = values[np.isfinite(values)]
            sums[name] += len(values), values.sum(), values @ values
        if samples[step]:
            probes.append(probe(world, rng.choice(len(o), samples[step], replace=samples[step] > len(o))))
    result = census(world) | {"refused_births": world.refused_births}
    for name, (n, total, squares) in sums.items():
        mean = total / n if n else np.nan
        sd = np.sqrt(max(squares - n * mean**2, 0) / (n - 1)) if n > 1 else np.nan
        result |= {name: mean, f"{name}_sd": sd, f"{name}_n": n}
    return {
        **{name: np.asarray(value) for name, value in result.items()},
        **{f"history_{name}": np.array([row[name] for row in history]) for name in history[0]},
        **{f"probe_{name}": np.concatenate([part[name] for part in probes]) for name in probes[0]},
    }


def trial(
    config: Config, seed: int, ticks: int, burn_in: int = 0, states: int = 0, stream: int = 0
) -> dict[str, np.ndarray]:
    """`observe` a world from its founding."""
    return observe(World(config, seed, stream), ticks, burn_in, states)


def assay(
    config: Config, seed: int, genes: np.ndarray | None = None, ticks: int = 600, start: int = 0
) -> dict[str, float]:
    """Newborn clones of `genes` (or random founders) on the land of `seed`, for a fixed life.

    Nobody breeds and whoever would die is restored, so the means carry no survivor bias. D is that of
    the last third of the life; `encounters` counts that third's ticks on a ripe fruit. The poison is at
    full strength, and `start` is the tick of birth, which sets the season and where the poison's swaps fall.
    """
    third = whole_number("ticks", ticks, 3, 1_000_000) // 3
    config = replace(config, assay=True, onset=0, window=third, late=ticks - third, breed_every=ticks)
    o = World(config, seed, genes=genes, tick=start).run(ticks).organisms
    scores = behaviour(o, config)["D"]
    return {
        "D": float(np.nanmean(scores)) if np.isfinite(scores).any() else np.nan,
        "fruit": float(o["eaten"].mean() / ticks),
        "encounters": float(o["tally"][:, 1, GOOD:].sum() / len(o)),
        "rescues": float(o["rescues"].mean()),
    }


def offspring(config: Config, seed: int, genes: np.ndarray | None = None, start: int = 0) -> float:
    """Mean children in a lifetime, of clones that are born as in `assay` but can breed and die.

    Each child is counted and taken away, so the parents never compete with their young.
    """
    world = World(replace(config, assay=False, onset=0), seed, genes=genes, tick=start)
    while world.population:
        born = world.births
        world.run(config.breed_every - world.tick % config.breed_every)
        world.population -= world.births - born  # the newborn are the last records
        count_crowd(world.land, world.organisms)
    return world.births / config.founders - 1

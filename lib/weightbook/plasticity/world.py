"""A world: land, organisms and a clock."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from weightbook.common import store
from weightbook.common.errors import WeightbookError, whole_number
from weightbook.plasticity.config import Config
from weightbook.plasticity.fast import kernel
from weightbook.plasticity.land import count_crowd, make_land
from weightbook.plasticity.organism import (
    BODY,
    GENOME,
    ORGANISM,
    allocate,
    genes_of,
    mutate,
    newborn,
    random_genes,
)
from weightbook.plasticity.stages import COURT

Advance = Callable[[np.ndarray, np.ndarray, Config, np.uint64, int, int], tuple[int, int]]
FORMAT = "weightbook world 1"
COUNTERS = ("tick", "organism_ticks", "births", "refused_births")


class World:
    """`seed` fixes the land and the founders. `stream` picks one of many independent futures for them.

    `genes` (n, 2100) replaces the random founders; they are used in turn until there are `config.founders`.
    """

    def __init__(self, config: Config, seed: int = 0, stream: int = 0, genes: np.ndarray | None = None):
        self.config = config
        self.seed = whole_number("seed", seed, 0, 2**63)
        self.stream = whole_number("stream", stream, 0, 2**32 - 1)
        self.tick = self.population = self.organism_ticks = self.births = self.refused_births = 0
        self.key = np.random.SeedSequence([seed, 1, stream]).generate_state(1, np.uint64)[0]
        self._slots = allocate(config.capacity)
        rng = np.random.default_rng([seed, 0])
        self.land = make_land(config, rng)
        places = rng.integers(config.side, size=(2, config.founders))
        if genes is None:
            genes = random_genes(config.founders, rng)
        genes = np.asarray(genes, np.float32)
        if genes.shape[1:] != (GENOME + len(BODY),) or not len(genes) or not (np.abs(genes) < 1e6).all():
            raise WeightbookError(f"genes must be rows of {GENOME + len(BODY)} numbers, each within ±1e6.")
        founders = newborn(genes[np.arange(config.founders) % len(genes)], config, rng)
        founders["x"], founders["y"] = places
        founders["energy"] = founders["store"] / 2
        self._add(founders)

    @property
    def organisms(self) -> np.ndarray:
        """The living, as a view of records. Their order changes as others die; `id` does not."""
        return self._slots[: self.population]

    def run(self, ticks: int, advance: Advance = kernel.advance) -> "World":
        """Move on by `ticks`. Pass `stages.advance` to use the plain definition in place of the kernel."""
        end, every = self.tick + whole_number("ticks", ticks, 0, 10**9), self.config.breed_every
        while self.tick < end:
            stop = min(end, (self.tick // every + 1) * every)
            self.population, work = advance(self.organisms, self.land, self.config, self.key, self.tick, stop)
            self.tick = stop
            self.organism_ticks += work
            if stop % every == 0 and not self.config.assay:
                self._breed()
        return self

    def save(self, path: str | Path) -> None:
        """Write all that `load` needs to go on exactly as this world would."""
        state = {
            name: getattr(self, name) for name in ("config", "seed", "stream", "land", "organisms", *COUNTERS)
        }
        store.save(path, {"format": FORMAT, **state})

    @classmethod
    def load(cls, path: str | Path) -> "World":
        state = store.load(path)
        if not isinstance(state, dict) or state.get("format") != FORMAT:
            raise WeightbookError(f"{path} is not a saved world of the format {FORMAT!r}.")
        world, o = cls(state["config"], state["seed"], state["stream"]), state["organisms"]
        fits = (
            o.dtype == ORGANISM
            and len(o) <= world.config.capacity
            and state["land"].shape == world.land.shape
        )
        # The kernel indexes the land by these three without checking.
        if not (fits and all(((o[n] >= 0) & (o[n] < world.config.side)).all() for n in ("x", "y", "reach"))):
            raise WeightbookError(f"{path} is damaged: its organisms do not fit its world.")
        world.population, world.land[:], world._slots[: len(o)] = len(o), state["land"], o
        vars(world).update({name: state[name] for name in COUNTERS})
        return world

    def _breed(self) -> None:
        o = self.organisms
        able = (o["age"] >= o["maturity"]) & (o["energy"] >= 2 * o["endowment"])
        willing = np.flatnonzero(able & (o["action"][:, COURT] > 0))
        if not len(willing):
            return
        rng = np.random.default_rng([self.seed, 2, self.stream, self.tick])
        chosen = rng.permutation(willing)[: self.config.capacity - self.population]
        self.refused_births += len(willing) - len(chosen)
        parents = o[chosen]
        genes = mutate(genes_of(parents), parents["mutation_rate"], parents["mutation_size"], rng)
        children = newborn(genes, self.config, rng)
        children["x"], children["y"], children["energy"] = parents["x"], parents["y"], parents["endowment"]
        children["generation"] = parents["generation"] + 1
        o["energy"][chosen] -= parents["endowment"]
        self._add(children)

    def _add(self, born: np.ndarray) -> None:
        born["id"] = self.births + np.arange(len(born))
        self._slots[self.population :][: len(born)] = born
        self.population += len(born)
        self.births += len(born)
        count_crowd(self.land, self.organisms)

"""A world: land, organisms and a clock."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from weightbook.common import devices, store
from weightbook.common.errors import WeightbookError, whole_number
from weightbook.plasticity import stages
from weightbook.plasticity.config import Config
from weightbook.plasticity.fast import kernel
from weightbook.plasticity.land import count_crowd, make_land
from weightbook.plasticity.organism import (
    FOUNDER_SPREAD,
    GENES,
    allocate,
    genes_of,
    layout,
    mutate,
    newborn,
    random_genes,
)
from weightbook.plasticity.rules import Rule

Advance = Callable[[np.ndarray, np.ndarray, Config, np.uint64, int, int], tuple[int, int]]
FORMAT, FORMAT_1 = "weightbook world 2", "weightbook world 1"
COUNTERS = ("tick", "organism_ticks", "births", "refused_births")
MAX_STRIDE = 20  # ticks between two chances to stop


@contextmanager
def _interrupts_held() -> Iterator[list[Any]]:
    """Ctrl-C is noted in the list, and takes effect when the block ends."""
    held: list[Any] = []
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield held
        return
    signal.signal(signal.SIGINT, lambda *arguments: held.append(arguments))
    try:
        yield held
    finally:
        signal.signal(signal.SIGINT, handler)
    if held:
        handler(*held[0])


class World:
    """`seed` fixes the land and the founders. `stream` picks one of many independent futures for them.

    `genes` (n, 2100) replaces the random founders; they are used in turn until there are `config.founders`.
    A rule's own genes follow in further columns, and are drawn at random if those are left out.
    `tick` is the time on the clock when the founders are born.
    """

    def __init__(
        self, config: Config, seed: int = 0, stream: int = 0, genes: np.ndarray | None = None, tick: int = 0
    ):
        self.config = config
        self.seed = whole_number("seed", seed, 0, 2**63)
        self.stream = whole_number("stream", stream, 0, 2**32 - 1)
        self.tick = whole_number("tick", tick, 0, 10**9)
        self.population = self.organism_ticks = self.births = self.refused_births = 0
        self.key = np.random.SeedSequence([seed, 1, stream]).generate_state(1, np.uint64)[0]
        own = tuple(config.learning_rule.genes)
        self._slots, self._mid_tick = allocate(config.capacity, layout(own)), False
        rng = np.random.default_rng([seed, 0])
        self.land = make_land(config, rng)
        places = rng.integers(config.side, size=(2, config.founders))
        if genes is None:
            genes = random_genes(config.founders, rng)
        genes = np.asarray(genes, np.float32)
        widths = sorted({GENES, GENES + len(own)})
        if (
            genes.ndim != 2
            or genes.shape[1] not in widths
            or not len(genes)
            or not (np.abs(genes) < 1e6).all()
        ):
            raise WeightbookError(
                f"genes must be rows of {' or '.join(map(str, widths))} numbers, each within ±1e6."
            )
        genes = genes[np.arange(config.founders) % len(genes)]
        drawn = rng.spawn(1)[0].normal(0, FOUNDER_SPREAD["genes"], (len(genes), widths[-1] - genes.shape[1]))
        founders = newborn(np.hstack([genes, drawn], dtype=np.float32), config, rng)
        founders["x"], founders["y"] = places
        founders["energy"] = founders["store"] / 2
        self._add(founders)
        self._swap_poison()

    @property
    def organisms(self) -> np.ndarray:
        """The living, as a view of records. Their order changes as others die; `id` does not."""
        return self._slots[: self.population]

    def run(self, ticks: int, advance: Advance | None = None) -> "World":
        """Move on by `ticks`. An interrupt stops it between two ticks, from where it can go on.

        `advance` is the kernel or, under `WEIGHTBOOK_PLAIN=1`, the definition `stages.advance`.
        """
        end = self.tick + whole_number("ticks", ticks, 0, 10**9)
        advance = advance or (stages.advance if devices.plain() else kernel.advance)
        self._refuse_mid_tick()
        while self.tick < end:
            with _interrupts_held() as held:
                while self.tick < end and not held:
                    self._stride(end, advance)
        return self

    def save(self, path: str | Path) -> None:
        """Write all that `load` needs to go on exactly as this world would. Of your own rule, only a hash."""
        self._refuse_mid_tick()
        state = {
            name: getattr(self, name) for name in ("config", "seed", "stream", "land", "organisms", *COUNTERS)
        }
        if isinstance(rule := self.config.rule, Rule):
            state |= {"config": replace(self.config, rule="plain"), "rule": [repr(rule), rule.fingerprint()]}
        store.save(path, {"format": FORMAT, **state})

    @classmethod
    def load(cls, path: str | Path, rule: Rule | None = None) -> "World":
        """A saved world. The file holds no code, so one that ran on your own rule needs that `rule` again."""
        state = store.load(path)
        if not isinstance(state, dict) or state.get("format") not in (FORMAT, FORMAT_1):
            raise WeightbookError(f"{path} is not a saved world of the format {FORMAT!r}.")
        config, o = state["config"], state["organisms"]
        if not isinstance(config, Config) or not isinstance(config.rule, str):
            raise WeightbookError(f"{path} is damaged: it does not hold a world's constants.")
        name, fingerprint = state.get("rule", [config.rule, config.learning_rule.fingerprint()])
        if rule is None and "rule" in state:
            raise WeightbookError(
                f"{path} ran on the rule {name}. Define it, and use World.load(path, rule={name})."
            )
        if (
            rule is not None
            and (config := replace(config, rule=rule)).learning_rule.fingerprint() != fingerprint
        ):
            raise WeightbookError(
                f"{path} ran on the rule {name}, and the one given has other arithmetic, constants or genes."
            )
        world = cls(config, state["seed"], state["stream"])
        record = world._slots.dtype
        later = {"padding", "gut", "rule_genome"} if state["format"] == FORMAT_1 else {"padding"}
        fields = [name for name in record.names or () if name not in later]
        fits = (
            all(name in o.dtype.names and o.dtype[name] == record[name] for name in fields)
            and len(o) <= config.capacity
            and state["land"].shape == world.land.shape
        )
        # The kernel indexes the land by these three without checking.
        if not (fits and all(((o[n] >= 0) & (o[n] < config.side)).all() for n in ("x", "y", "reach"))):
            raise WeightbookError(f"{path} is damaged: its organisms do not fit its world.")
        world.population, world.land[:] = len(o), state["land"]
        world.organisms[fields] = o[fields]
        vars(world).update({name: state[name] for name in COUNTERS})
        return world

    def _refuse_mid_tick(self) -> None:
        if self._mid_tick:
            raise WeightbookError(
                "An error stopped this world in the middle of a tick. Make or load it again."
            )

    def _stride(self, end: int, advance: Advance) -> None:
        """Run to the next births or swap of the poison, and carry those out."""
        config, self._mid_tick = self.config, True
        periods = [period for period in (config.breed_every, config.switch) if isinstance(period, int)]
        stop = min(end, self.tick + MAX_STRIDE, *((self.tick // period + 1) * period for period in periods))
        self.population, work = advance(self.organisms, self.land, config, self.key, self.tick, stop)
        self.tick = stop
        self.organism_ticks += work
        if stop % config.breed_every == 0 and not config.assay:
            self._breed()
        self._swap_poison()
        self._mid_tick = False

    def _swap_poison(self) -> None:
        if (switch := self.config.switch) != "birth":
            self.organisms["toxic_kind"] = self.tick // switch % 2 if isinstance(switch, int) else 0

    def _breed(self) -> None:
        o = self.organisms
        able = (o["age"] >= o["maturity"]) & (o["energy"] >= 2 * o["endowment"])
        willing = np.flatnonzero(able & (o["action"][:, stages.COURT] > 0))
        if not len(willing):
            return
        rng = np.random.default_rng([self.seed, 2, self.stream, self.tick])
        chosen = rng.permutation(willing)[: self.config.capacity - self.population]
        self.refused_births += len(willing) - len(chosen)
        parents = o[chosen]
        genes, mutation = genes_of(parents), (parents["mutation_rate"], parents["mutation_size"])
        genes[:, :GENES] = mutate(genes[:, :GENES], *mutation, rng)
        if genes.shape[1] > GENES:  # from a stream of their own, so that having them changes no other draw
            genes[:, GENES:] = mutate(genes[:, GENES:], *mutation, rng.spawn(1)[0])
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

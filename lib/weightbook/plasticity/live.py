"""The live world: play, pause, step, and click an organism to see what it has learnt."""

import base64
import copy
import time
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import anywidget
import numpy as np

from weightbook.common.errors import whole_number
from weightbook.plasticity.figures import FRUITS, LEGEND, paint
from weightbook.plasticity.land import KIND, RIPENESS, WATER
from weightbook.plasticity.measures import census, probe
from weightbook.plasticity.organism import ACTIONS, CHANGES, NEURAL
from weightbook.plasticity.rules import LEARNING_GENES
from weightbook.plasticity.world import World
from weightbook.workbook import standalone

MAX_TICKS = 100  # in a frame
CHECKPOINT_EVERY = 0.25  # seconds of simulation; Pause replays about this much
MAX_RECORDED = 240  # ticks, in a page with no kernel


def _find(world: World, organism_id: int | None) -> np.ndarray:
    return np.flatnonzero(world.organisms["id"] == organism_id)


def _on_fruit(world: World, o: np.ndarray) -> np.ndarray:
    return world.land[RIPENESS, o["y"], o["x"]] >= 1


def inspect(world: World, organism_id: int | None) -> dict[str, Any] | None:
    """An organism's poison, surroundings and learning genes, and its outputs. None if it is not alive."""
    if not len(who := _find(world, organism_id)):
        return None
    o, probed, config = world.organisms[who[0]], probe(world, who), world.config
    here = world.land[:, o["y"], o["x"]]
    toxic = config.toxin > 0 and here[KIND] == o["toxic_kind"]
    fruit = f"{FRUITS[int(here[KIND])]} fruit ({'poison' if toxic else 'food'})"
    facts: dict[str, Any] = {
        "its poison": f"{FRUITS[o['toxic_kind']]} fruit" if config.toxin else "none",
        "underfoot": (fruit if _on_fruit(world, o) else "no ripe fruit") + ", water" * bool(here[WATER]),
        "rule": str(config.rule) if config.plastic else "plasticity is off",
    }
    names = ("age", "generation", "health", *LEARNING_GENES, *config.learning_rule.genes)
    numbers = {name.replace("_", " "): o[name] for name in names}
    numbers |= {f"reinforced by {name}": w for name, w in zip(CHANGES, o["reinforcement"], strict=True)}
    numbers["acquired weights, distance from 0"] = probed["magnitude"][0]
    facts |= {name: f"{n:,}" if n.dtype.kind == "i" else f"{n:.3g}" for name, n in numbers.items()}
    columns = (probed[name][0].tolist() for name in ("with", "without", "flipped"))
    return {
        "id": int(o["id"]),
        "tick": world.tick,
        "place": [int(o["x"]), int(o["y"])],
        "facts": list(facts.items()),
        "outputs": [list(row) for row in zip(ACTIONS, *columns, strict=True)],
    }


def _charts(world: World) -> dict[str, list[tuple[str, str, float, float]]]:
    """Each chart's lines: label, name in the census, and the two values that are drawn as 0 and 1."""
    own = world.config.learning_rule.genes
    charts = {
        "Population": [("alive", "population", 0.0, 1.0)],
        "Learning genes, share of range": [(n.split("_")[1], n, *NEURAL[n][:2]) for n in LEARNING_GENES],
        "Reinforcement weights": [(name, name, 0.0, 1.0) for name in CHANGES],
        "The rule's own genes, share of range": [(name, name, *own[name]) for name in own],
    }
    return {title: lines for title, lines in charts.items() if lines}


def _encode(array: np.ndarray) -> str:
    return base64.b64encode(array.tobytes()).decode()


class Checkpoint(NamedTuple):
    attributes: dict[str, Any]  # the clock and the counters
    land: np.ndarray
    organisms: np.ndarray


class LiveWorld(anywidget.AnyWidget):
    """Runs `world` in place. The page asks for a few frames at a time, and only as it draws them.

    In play the world is therefore ahead of the picture. Pause takes it back to the tick on show, by
    replaying from a checkpoint, which gives the same history bit for bit.
    """

    _esm = Path(__file__).with_name("live.js").read_text("utf-8")

    def __init__(self, world: World):
        super().__init__()
        self.world = world
        self._checkpoints: dict[int, Checkpoint] = {}  # by tick
        self._left_at, self._since_checkpoint = world.tick, 0.0
        self.on_msg(self._answer)

    def _answer(self, _: object, request: dict[str, Any], buffers: object) -> None:
        self.send({"view": request["view"], "frames": self.frames(request), "charts": _charts(self.world)})

    def frames(self, request: dict[str, Any]) -> list[dict[str, Any]]:
        """The answer to one request of the page."""
        world, saved, selected = self.world, self._checkpoints, request["selected"]
        if world.tick != self._left_at:  # a cell has run it, which we must not undo
            saved.clear()
        for tick in [tick for tick in saved if tick <= request["shown"]][:-1]:
            del saved[tick]
        if saved and request["rewind"]:
            attributes, world.land[:], organisms = saved[min(saved)]
            vars(world).update(attributes)
            world.organisms[:] = organisms
            world.run(max(0, min(request["shown"], self._left_at) - world.tick))
        if request["rewind"] or not request["playing"]:
            saved.clear()
        if request["playing"] and (not saved or self._since_checkpoint > CHECKPOINT_EVERY):
            saved[world.tick] = Checkpoint(dict(vars(world)), world.land.copy(), world.organisms.copy())
            self._since_checkpoint = 0.0
        if request["seek"]:
            self._seek_fruit(selected)
        start = time.perf_counter()
        count = whole_number("frames", request["frames"], 1, 16)
        frames = [self.frame(request["ticks"], selected) for _ in range(count)]
        self._since_checkpoint += time.perf_counter() - start
        self._left_at = world.tick
        return frames

    def _seek_fruit(self, selected: int | None) -> None:
        """Run until this organism next stands on a ripe fruit, or dies."""
        for _ in range(MAX_TICKS):
            if _on_fruit(self.world.run(1), self.world.organisms[_find(self.world, selected)]).all():
                return

    def frame(self, ticks: int = 0, selected: int | None = None) -> dict[str, Any]:
        world = self.world.run(whole_number("ticks", ticks, 0, MAX_TICKS))
        o = world.organisms
        return {
            "side": world.config.side,
            "legend": LEGEND,
            "land": _encode(paint(world)),
            "organisms": _encode(np.column_stack([o["x"], o["y"], o["id"]]).astype("<u4")),
            "census": {name: None if np.isnan(value) else value for name, value in census(world).items()},
            "selected": selected,
            "inspection": inspect(world, selected),
        }


@standalone.fragment.register
def recorded(live: LiveWorld) -> str:
    """The next ticks of a copy of the world, following its healthiest organism, for a page with no kernel."""
    twin, on_fruit, size = LiveWorld(copy.deepcopy(live.world)), [], 0.0
    frames: list[dict[str, Any]] = []
    world, selected = twin.world, None
    while len(frames) < MAX_RECORDED and size < standalone.MAX_BYTES:
        if world.population and not len(_find(world, selected)):
            selected = int(world.organisms["id"][world.organisms["health"].argmax()])
        frames.append(twin.frame(0, selected))
        on_fruit.append(bool(_on_fruit(world, world.organisms[_find(world, selected)]).any()))
        size += len(zlib.compress(str(frames[-1]).encode(), 1)) * 4 / 3
        world.run(1)
    note = (
        f"This is a recording of {len(frames)} ticks that follows one organism. With a kernel, in Jupyter or "
        "Colab, the world runs on, and you can click any organism."
    )
    recording = {"frames": frames, "on_fruit": on_fruit, "charts": _charts(world)}
    return standalone.module(live, note, recording=recording)

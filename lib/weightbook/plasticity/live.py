"""The live world: play, pause, step, and click an organism to see what it has learnt."""

import base64
from pathlib import Path
from typing import Any

import anywidget
import numpy as np

from weightbook.common.errors import whole_number
from weightbook.plasticity.figures import LEGEND, paint
from weightbook.plasticity.measures import census, probe
from weightbook.plasticity.organism import ACTIONS, CHANGES
from weightbook.plasticity.world import World


def inspect(world: World, organism_id: int) -> dict[str, Any] | None:
    """An organism's learning genes, and its outputs on this tick. None if it is not alive."""
    who = np.flatnonzero(world.organisms["id"] == organism_id)
    if not len(who):
        return None
    o, probed = world.organisms[who[0]], probe(world, who)
    facts = {
        name: o[name] for name in ("age", "generation", "learning_rate", "plasticity_scale", "trace_decay")
    }
    facts |= {f"reinforced by {name}": w for name, w in zip(CHANGES, o["reinforcement"], strict=True)}
    facts["acquired weights, distance from 0"] = probed["magnitude"][0]
    columns = (probed[name][0].tolist() for name in ("with", "without", "flipped"))
    return {
        "place": [int(o["x"]), int(o["y"])],
        "facts": [[name.replace("_", " "), value.item()] for name, value in facts.items()],
        "outputs": [list(row) for row in zip(ACTIONS, *columns, strict=True)],
    }


def _encode(array: np.ndarray) -> str:
    return base64.b64encode(array.tobytes()).decode()


class LiveWorld(anywidget.AnyWidget):
    """Runs `world` in place. The page asks for a few frames at a time, and only as it draws them."""

    _esm = Path(__file__).with_name("live.js").read_text("utf-8")

    def __init__(self, world: World):
        super().__init__()
        self.world = world
        self.on_msg(self._answer)

    def _answer(self, _: object, request: dict[str, Any], buffers: object) -> None:
        count = whole_number("frames", request["frames"], 1, 16)
        frames = [self.frame(request["ticks"], request["selected"]) for _ in range(count)]
        self.send({"view": request["view"], "frames": frames})

    def frame(self, ticks: int = 0, selected: int | None = None) -> dict[str, Any]:
        world = self.world.run(whole_number("ticks", ticks, 0, 100))
        o = world.organisms
        return {
            "side": world.config.side,
            "legend": LEGEND,
            "land": _encode(paint(world)),
            "organisms": _encode(np.column_stack([o["x"], o["y"], o["id"]]).astype("<u4")),
            "census": {name: None if np.isnan(value) else value for name, value in census(world).items()},
            "selected": selected,
            "inspection": None if selected is None else inspect(world, selected),
        }

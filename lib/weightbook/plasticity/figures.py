"""Figures of a world, and of its history."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from weightbook.plasticity.land import CLIMATE, KIND, RIPENESS, WATER
from weightbook.plasticity.world import World
from weightbook.workbook.plots import BLUE, GREEN, ORANGE

FRUITS = ("green", "orange")  # by kind, as `paint` colours them
LEGEND = "green and orange: the two fruits; blue: water; darker ground: warmer; black: organisms"


def paint(world: World) -> np.ndarray:
    """The land as (side, side, 3) bytes."""
    layers = world.land[..., None]
    ground = np.where(layers[WATER] > 0, to_rgb("#B5DCF2"), 0.93 - layers[CLIMATE] * [0.04, 0.07, 0.11])
    fruit = np.where(layers[KIND] > 0, to_rgb(ORANGE), to_rgb(GREEN))
    return (255 * np.where(layers[RIPENESS] >= 1, 0.3 * ground + 0.7 * fruit, ground).clip(0, 1)).astype(
        np.uint8
    )


def land(ax: Axes, world: World) -> None:
    ax.imshow(paint(world))
    ax.scatter(world.organisms["x"], world.organisms["y"], s=(220 / world.config.side) ** 2, c="k", lw=0)
    title = f"Tick {world.tick:,}: {world.population:,} alive"
    ax.set(title=title, xlabel="x, cells", ylabel="y, cells")


def history(ax: Axes, results: Sequence[Mapping], name: str, colour: str = BLUE, label: str = "") -> None:
    """One line a seed, from results of `observe`. The line of a gene ends where its world died out."""
    for number, r in enumerate(results):
        line = r["history_tick"], r[f"history_{name}"]
        ax.plot(*line, color=colour, lw=0.9, alpha=0.6, label="" if number else label)
    ax.set(xlabel="tick", ylabel=name.replace("_", " "))

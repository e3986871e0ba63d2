"""Figures of worlds and of paired results."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from numpy.typing import ArrayLike

from weightbook.workbook.plots import BLUE, GREEN, GREY, ORANGE

from .land import CLIMATE, KIND, RIPENESS, WATER
from .stats import mean_interval
from .world import World

LEGEND = "green and orange: the two fruits; blue: water; darker ground: warmer; black: organisms"


def paint(world: World) -> np.ndarray:
    """The land as (side, side, 3) bytes."""
    land = world.land[..., None]
    ground = np.where(land[WATER] > 0, to_rgb("#B5DCF2"), 0.93 - land[CLIMATE] * [0.04, 0.07, 0.11])
    fruit = np.where(land[KIND] > 0, to_rgb(ORANGE), to_rgb(GREEN))
    return (255 * np.where(land[RIPENESS] >= 1, 0.3 * ground + 0.7 * fruit, ground).clip(0, 1)).astype(
        np.uint8
    )


def draw_world(ax: Axes, world: World) -> None:
    ax.imshow(paint(world))
    ax.scatter(world.organisms["x"], world.organisms["y"], s=(220 / world.config.side) ** 2, c="k", lw=0)
    title = f"Tick {world.tick:,}: {world.population:,} alive"
    ax.set(title=title, xlabel="x, cells", ylabel="y, cells")


def draw_history(
    ax: Axes, results: Sequence[Mapping], name: str, colour: str = BLUE, label: str = ""
) -> None:
    """One line a seed, from results of `observe`. The line of a gene ends where its world died out."""
    for number, r in enumerate(results):
        line = r["history_tick"], r[f"history_{name}"]
        ax.plot(*line, color=colour, lw=0.9, alpha=0.6, label="" if number else label)
    ax.set(xlabel="tick", ylabel=name.replace("_", " "))


def draw_seeds(ax: Axes, groups: Mapping[str, ArrayLike], xlabel: str, level: float = 0.95) -> None:
    """A row for each group: a dot a seed, and the mean with its interval."""
    for row, values in enumerate(map(np.asarray, groups.values())):
        mean, low, high = mean_interval(values, level)
        ax.scatter(values, row + np.linspace(0.12, 0.32, len(values)), s=10, color=BLUE, alpha=0.6, lw=0)
        ax.errorbar(mean, row, xerr=(high - low) / 2, fmt="o", color="k", ms=4, capsize=3)
    ax.axvline(0, color=GREY, lw=0.8)
    ax.set_yticks(range(len(groups)), list(groups))
    ax.set(xlabel=f"{xlabel}\n(dots: seeds; bars: {level:.0%} intervals)", ylim=(len(groups) - 0.4, -0.5))

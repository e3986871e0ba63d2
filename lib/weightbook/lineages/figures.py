"""Figures of lineages and books. A bar or a band is a 95% interval over the tournament seeds."""

import itertools
from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from weightbook.lineages import books
from weightbook.lineages.tournament import Family, ranked
from weightbook.workbook.intervals import student
from weightbook.workbook.plots import BLUE, COLOURS, GREY, ORANGE, RED

MARKERS = "os^Dv<P"


def panels(title: str, count: int = 1, height: float = 3.2, share_y: bool = False) -> list[Axes]:
    figure, axes = plt.subplots(1, count, figsize=(9, height), squeeze=False, sharey=share_y)
    figure.suptitle(title)
    return list(axes[0])


def _error(values: pd.Series) -> float:
    mean, _, high = student(values)
    return high - mean


def band(ax: Axes, curves: np.ndarray, name: str) -> None:
    """The mean of curves (seeds, steps) and its interval, averaged into at most 20 points."""
    bins = np.array_split(np.arange(curves.shape[1]), min(20, curves.shape[1]))
    table = pd.DataFrame({steps.mean(): curves[:, steps].mean(1) for steps in bins})
    mean, error = table.mean(), table.apply(_error)
    (line,) = ax.plot(mean, marker=MARKERS[len(ax.lines) % len(MARKERS)], markersize=3, label=name)
    ax.fill_between(mean.index, mean - error, mean + error, color=line.get_color(), alpha=0.12, linewidth=0)


def generations(ax: Axes, values: pd.Series, names: Sequence[str], label: str, legend: bool = True) -> None:
    """A line for each named lineage. `values` is indexed by lineage, generation and tournament."""
    for number, (name, marker) in enumerate(zip(names, itertools.cycle(MARKERS))):
        seeds = values[name].dropna().groupby("generation")
        x = seeds.mean().index + 0.03 * (number - len(names) / 2)
        ax.errorbar(
            x, seeds.mean(), seeds.apply(_error), marker=marker, markersize=4, linewidth=1.2, label=name
        )
    ax.set(xlabel="generation", ylabel=label, xticks=values[list(names)].index.unique("generation"))
    if legend:
        ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))


def family_tree(family: Family, generation: int, place: int) -> Figure:
    """A family up to `generation`, with one member ringed, and that member's curve among its peers'."""
    chosen = family[generation][place]
    tree, curves = panels(
        f"{chosen.lineage}: who descends from whom, and how the ringed member learnt", 2, 3.4
    )
    for members in family[: generation + 1]:
        for member in members:
            at, heir = (member.generation, member.place), member.role == "heir"
            for order, parent in enumerate(member.parents):
                colour = RED if parent < 0 else GREY
                tree.plot(
                    [at[0] - 1, at[0]], [parent, at[1]], ":" if order else "-", color=colour, linewidth=0.9
                )
            tree.plot(*at, "o" if heir else "s", color=BLUE if heir else ORANGE, markersize=10, zorder=3)
            tree.annotate(
                f"{member.trained.valid:.3f}",
                at,
                (0, -18),
                textcoords="offset points",
                ha="center",
                fontsize=8,
                fontweight="bold" if member is ranked(members)[0] else "normal",
                bbox={"color": "white", "pad": 0.5},
            )
    tree.plot(generation, place, "o", markersize=17, fillstyle="none", color="black")
    tree.set(xlabel="generation", xticks=range(len(family)), xlim=(-0.4, len(family) - 0.6))
    tree.set(ylabel="member", yticks=range(len(family[0])), ylim=(len(family[0]) - 0.3, -0.5))
    tree.set_title("■ founder  ● heir  — best parent  ··· other; validation bits", fontsize=9)
    for member in family[generation]:
        curve = pd.Series(member.trained.curve)
        colour = "black" if member is chosen else BLUE if member.role == "heir" else ORANGE
        smooth = curve.rolling(max(1, len(curve) // 20), min_periods=1, center=True).mean()
        curves.plot(
            smooth, label=f"{member.place}: {member.role}", color=colour, zorder=2 + (member is chosen)
        )
    curves.set(xlabel="step", ylabel="training bits per byte, smoothed")
    curves.legend()
    return plt.gcf()


def alignment(rounds: Sequence[np.ndarray], step: int) -> Figure:
    """The books after `step` rounds of `gpa`, in two planes, and their distance after each round."""
    *planes, progress = panels(
        f"Round {step}: matching rows of the books, joined by lines, draw together", 3, 3
    )
    for ax, (x, y) in zip(planes, ((0, 1), (-2, -1)), strict=True):
        joins = list(rounds[step][..., [x, y]].swapaxes(0, 1))
        ax.add_collection(LineCollection(joins, color=GREY, linewidth=0.4, alpha=0.5))
        for book, colour, marker in zip(rounds[step], itertools.cycle(COLOURS), itertools.cycle(MARKERS)):
            ax.plot(book[:, x], book[:, y], marker, color=colour, markersize=3)
        names = [f"coordinate {axis % rounds[0].shape[-1] + 1}" for axis in (x, y)]
        ax.set(xlim=(-1.05, 1.05), ylim=(-1.05, 1.05), aspect="equal", xlabel=names[0], ylabel=names[1])
    apart = [np.mean([books.drift(book, each[0]) for book in each[1:]] or [0]) for each in rounds]
    progress.plot(apart, "o-", color=GREY)
    progress.plot(step, apart[step], "o", color="black", markersize=12, fillstyle="none")
    progress.set(xlabel="round", ylabel="mean angle to the first book (rad)", ylim=(0, None))
    progress.locator_params("x", integer=True)
    return plt.gcf()

"""Figures of lineages and books. A bar or a band is a 95% interval over the tournament seeds."""

import itertools
from collections.abc import Mapping, Sequence

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import SymLogNorm
from matplotlib.figure import Figure

from weightbook.lineages import books
from weightbook.lineages.tournament import Family, ranked
from weightbook.workbook.intervals import student
from weightbook.workbook.plots import BLUE, COLOURS, GREEN, GREY, ORANGE, PURPLE, RED

MARKERS = "os^Dv<P"
PLACES = (BLUE, GREEN, PURPLE, ORANGE)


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


def generations(ax: Axes, lines: Mapping[str, pd.Series], label: str, legend: bool = True) -> None:
    """A line for each series, which is indexed by generation and tournament."""
    for number, ((name, values), marker) in enumerate(zip(lines.items(), itertools.cycle(MARKERS))):
        seeds = values.dropna().groupby("generation")
        x = seeds.mean().index + 0.03 * (number - len(lines) / 2)
        ax.errorbar(
            x, seeds.mean(), seeds.apply(_error), marker=marker, markersize=4, linewidth=1.2, label=name
        )
    ax.set(xlabel="generation", ylabel=label)
    ax.locator_params("x", integer=True)
    if legend:
        ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))


def verdicts(table: pd.DataFrame) -> None:
    """The table from `readings.together`: each column of marks is one whole reading, spelt out below it."""
    choices = [choice for gap in table.index.names for choice in table.index.unique(gap)]
    heights = [len(table.columns), len(choices)]
    figure, (top, key) = plt.subplots(
        2, figsize=(9, 1 + 0.22 * sum(heights)), sharex=True, height_ratios=heights
    )
    figure.suptitle("Does one reading give every finding? Look for a column of blue dots")
    for word, marker, colour in (
        ("reproduced", "o", BLUE),
        ("differs", "X", RED),
        ("inconclusive", ".", GREY),
    ):
        top.plot(*np.nonzero(table.to_numpy() == word), marker, color=colour, label=word)
    key.plot(
        *np.nonzero([[choice in reading for choice in choices] for reading in table.index]),
        "ks",
        markersize=4,
    )
    for ax, names in ((top, table.columns), (key, choices)):
        ax.set_yticks(range(len(names)), names)
        ax.set(ylim=(len(names) - 0.4, -0.6), xticks=[])
    key.set_xlabel(f"the {len(table)} readings")
    top.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3)


def help_and_harm(harm: pd.DataFrame, lead: pd.Series) -> None:
    """Distillation's cost (a column for each α) and the teachers' lead, by teachers and tournament."""
    lines, field = panels(
        "When does distillation hurt? Above zero on the left, and in red on the right", 2, 3.4
    )
    x = lead.groupby(level=0).mean().sort_values()
    mean, error = (harm.groupby(level=0).agg(how).loc[x.index] for how in ("mean", _error))
    for alpha, marker in zip(harm, itertools.cycle(MARKERS)):
        lines.errorbar(x, mean[alpha], error[alpha], marker=marker, markersize=4, label=f"α = {alpha}")
    lines.axhline(0, color=GREY, linewidth=0.8, linestyle=":")
    lines.legend()
    cost = "student's bits, less its twin's"
    lines.set(xlabel=(label := "the better teacher's lead, in bits"), ylabel=cost)
    limit = np.abs(mean.to_numpy()).max()
    colours = SymLogNorm(0.01, vmin=-limit, vmax=limit)
    mesh = field.pcolormesh(x, harm.columns, mean.T, cmap="RdBu_r", norm=colours, shading="gouraud")
    if crosses := mean.min(axis=None) < 0 < mean.max(axis=None):
        field.contour(x, harm.columns, mean.T, [0], colors="black")
    field.set(xlabel=label, ylabel="α", yticks=harm.columns)
    field.locator_params("x", nbins=5)
    field.set_title("black: the line between help and harm" if crosses else "the effect never changes sign")
    field.figure.colorbar(mesh, label=cost, format="%g")


def family_tree(family: Family, generation: int, place: int) -> Figure:
    """A family up to `generation`, with one member ringed, and that member's curve among its peers'."""
    chosen = family[generation][place]
    tree, curves = panels(f"{chosen.lineage}: who descends from whom", 2, 3.4)
    rows = [*range(-any(-1 in member.parents for members in family for member in members), len(family[0]))]
    for members in family[: generation + 1]:
        for member in members:
            at, heir = (member.generation, member.place), member.role == "heir"
            for order, parent in enumerate(member.parents):
                colour = RED if parent < 0 else GREY
                tree.plot(
                    [at[0] - 1, at[0]], [parent, at[1]], ":" if order else "-", color=colour, linewidth=0.9
                )
                if parent < 0:
                    tree.plot(at[0] - 1, parent, "X", color=RED, markersize=10)
            tree.plot(*at, "o" if heir else "s", color=PLACES[member.place], markersize=10, zorder=3)
            tree.annotate(
                f"{member.trained.valid:.3f}",
                at,
                (0, -17),
                textcoords="offset points",
                ha="center",
                fontsize=8,
                fontweight="bold" if member is ranked(members)[0] else "normal",
                bbox={"color": "white", "pad": 0.5},
            )
    tree.plot(generation, place, "o", markersize=17, fillstyle="none", color="black")
    tree.set(xlabel="generation", xticks=range(len(family)), xlim=(-0.4, len(family) - 0.6))
    tree.set_yticks(rows, ["stranger" if row < 0 else f"member {row}" for row in rows])
    tree.set_ylim(rows[-1] + 0.7, rows[0] - 0.5)
    tree.set_title("■ founder  ● heir  — best parent  ··· other; validation bits", fontsize=9)
    for member in family[generation]:
        curve = pd.Series(member.trained.curve)
        smooth = curve.rolling(max(1, len(curve) // 20), min_periods=1, center=True).mean()
        label, width = f"member {member.place}: {member.role}", 2.6 if member is chosen else 1
        curves.plot(smooth, label=label, color=PLACES[member.place], linewidth=width)
    curves.set(xlabel="step", ylabel="training bits per byte, smoothed")
    curves.set_title(f"How generation {generation} learnt; the ringed member is thick", fontsize=9)
    curves.legend()
    return plt.gcf()


def alignment(rounds: Sequence[np.ndarray], step: int) -> Figure:
    """The books after `step` rounds of `gpa`, in two planes, and their distance after each round."""
    *planes, progress = panels(
        f"Round {step}: matching rows of the books, joined by lines, draw together", 3, 3.3
    )
    for ax, (x, y) in zip(planes, ((0, 1), (-2, -1)), strict=True):
        joins = list(rounds[step][..., [x, y]].swapaxes(0, 1))
        ax.add_collection(LineCollection(joins, color=GREY, linewidth=0.4, alpha=0.5))
        looks = zip(rounds[step], itertools.cycle(COLOURS), itertools.cycle(MARKERS))
        for number, (book, colour, marker) in enumerate(looks, 1):
            ax.plot(book[:, x], book[:, y], marker, color=colour, markersize=3, label=f"book {number}")
        names = [f"coordinate {axis % rounds[0].shape[-1] + 1}" for axis in (x, y)]
        ax.set(xlim=(-1.05, 1.05), ylim=(-1.05, 1.05), aspect="equal", xlabel=names[0], ylabel=names[1])
    apart = [np.mean([books.drift(book, each[0]) for book in each[1:]] or [0]) for each in rounds]
    progress.plot(apart, "o-", color=GREY)
    progress.plot(step, apart[step], "o", color="black", markersize=12, fillstyle="none")
    progress.set(xlabel="round", ylabel="mean angle to book 1 (rad)", ylim=(0, None))
    progress.locator_params("x", integer=True)
    plt.gcf().legend(handles=list(planes[0].lines), loc="outside lower center", ncols=8, markerscale=2)
    return plt.gcf()

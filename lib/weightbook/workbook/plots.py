"""One look for every figure and table."""

import html
import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from cycler import cycler
from IPython import get_ipython
from IPython.display import HTML
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from weightbook.workbook.claims import LOWER, UPPER, Claim
from weightbook.workbook.intervals import number, student

# Okabe and Ito's palette, which survives colour blindness.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY, GREY = COLOURS = (
    "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#666666",
)  # fmt: skip


def describe(figure: Figure) -> str:
    """A figure in words, for a reader who cannot see it: its titles, and what its axes measure."""
    parts = [figure.get_suptitle()]
    for ax in figure.axes[:6]:
        parts += [ax.get_title(), " against ".join(filter(None, [ax.get_ylabel(), ax.get_xlabel()]))]
    return ". ".join(dict.fromkeys(" ".join(part.split()).rstrip(".") for part in parts if part))


def use_style() -> None:
    if shell := get_ipython():
        text = shell.display_formatter.formatters["text/plain"]
        text.for_type(Figure, lambda figure, printer, _: printer.text(describe(figure)))
    mpl.rcParams.update(
        {
            "axes.prop_cycle": cycler(color=COLOURS),
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.titlesize": 10,
            "figure.constrained_layout.use": True,
            "figure.dpi": 96,
            "figure.figsize": (8, 3.2),
            "figure.titlesize": 11,
            "figure.titleweight": "bold",
            "font.size": 9.5,
            "image.interpolation": "nearest",
            "legend.frameon": False,
        }
    )


def dots(ax: Axes, groups: Any, xlabel: str, line: float | None = 0, level: float = 0.95) -> None:
    """A row for each group, or each column of a table: a dot a seed, and the mean with its interval."""
    for row, name in enumerate(groups):
        values = np.asarray(groups[name], float)
        mean, low, high = student(values[~np.isnan(values)], level)
        ax.scatter(values, row + np.linspace(0.14, 0.3, len(values)), s=12, color=GREY, alpha=0.7, lw=0)
        ax.errorbar(mean, row, xerr=(high - low) / 2, fmt="o", color=BLUE, markersize=5, capsize=3)
    if line is not None:
        ax.axvline(line, color=GREY, linewidth=0.8, linestyle=":")
    ax.set_yticks(range(count := len(list(groups))), map(str, groups))
    ax.set(xlabel=f"{xlabel}\n(dots: seeds; bars: {level:.0%} intervals)", ylim=(count - 0.4, -0.6))
    ax.locator_params("x", nbins=5)


def readings(claim: Claim) -> None:
    """One claim under each of its readings, against its rule and the report's figure."""
    _, ax = plt.subplots(figsize=(8, 1.5 + 0.32 * len(claim.readings)))
    looks = dict.fromkeys(["reproduced", "held"], ("o", BLUE)) | dict.fromkeys(
        ["differs", "failed"], ("X", RED)
    )
    for row, reading in enumerate(claim.readings):
        marker, colour = looks.get(reading.verdict or "", ("s", GREY))
        ax.plot(np.array(reading.interval or [], float), [row, row] if reading.interval else [], color=colour)
        ax.plot(np.array([reading.measured], float), [row], marker, color=colour)
        ax.text(
            1.01, row, reading.verdict or "", color=colour, va="center", transform=ax.get_yaxis_transform()
        )
    if isinstance(claim.reported, int | float):
        ax.axvline(claim.reported, color=ORANGE, linestyle="--", label="reported")
    bounds = {name: at for name, at in claim.bounds.items() if not isinstance(at, str)}
    for at in bounds.values():
        ax.axvline(at, color=GREY, linewidth=0.8, linestyle=":")
    left, right = ax.get_xlim()
    if set(bounds) & {*LOWER, *UPPER}:
        low, high = (
            bounds.get("above", bounds.get("at_least", left)),
            bounds.get("below", bounds.get("at_most", right)),
        )
        ax.axvspan(low, high, color=SKY, alpha=0.15, lw=0, label="meets the rule")
    ax.set_yticks(range(len(claim.readings)), [textwrap.fill(reading.name, 44) for reading in claim.readings])
    ax.set(xlim=(left, right), ylim=(len(claim.readings) - 0.4, -0.6), xlabel=textwrap.fill(claim.rule, 70))
    ax.locator_params("x", nbins=6)
    ax.figure.suptitle(
        textwrap.fill(claim.statement.rstrip(".") + f": {claim.verdict}" * bool(claim.verdict), 84)
    )
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderaxespad=0)


def table(rows: pd.DataFrame | Iterable[Mapping[str, Any]], caption: str = "") -> HTML:
    """A table that is never cut short, and whose text stays text."""
    frame = rows if isinstance(rows, pd.DataFrame) else pd.DataFrame(list(rows))
    with pd.option_context("display.max_colwidth", None):
        text = frame.to_html(index=False, border=0, na_rep="–", float_format=number, justify="left")
    text = text.replace("<td>", '<td style="text-align:left">').replace(
        "<th>", '<th style="text-align:left">'
    )
    return HTML(f"{text}<p>{html.escape(caption)}</p>")

"""One look for every figure and table."""

import html
from collections.abc import Iterable, Mapping
from typing import Any

import matplotlib as mpl
import pandas as pd
from cycler import cycler
from IPython.display import HTML

# Okabe and Ito's palette, which survives colour blindness.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY, GREY = COLOURS = (
    "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#666666",
)  # fmt: skip


def use_style() -> None:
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


def table(rows: pd.DataFrame | Iterable[Mapping[str, Any]], caption: str = "") -> HTML:
    """A table that is never cut short, and whose text stays text."""
    frame = rows if isinstance(rows, pd.DataFrame) else pd.DataFrame(list(rows))
    with pd.option_context("display.max_colwidth", None):
        text = frame.to_html(index=False, border=0, na_rep="–", float_format="{:.3g}".format, justify="left")
    text = text.replace("<td>", '<td style="text-align:left">').replace(
        "<th>", '<th style="text-align:left">'
    )
    return HTML(f"{text}<p>{html.escape(caption)}</p>")

"""Figures and tables of sizes and scores."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from IPython.display import HTML
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from weightbook.workbook import plots


def summary(rows: pd.DataFrame, *by: str) -> HTML:
    """The mean of each column for each group, with its standard deviation where seeds differ."""

    def cell(values: pd.Series) -> str:
        form = "{:,.0f}" if values.mean() >= 100 else "{:.3f}"
        shown = [values.mean(), values.std()] if values.std() > 1e-9 else [values.mean()]
        return " ± ".join(map(form.format, shown))

    groups = rows.groupby(list(by), sort=False)
    count = groups.size().max()
    table = groups.agg(cell).reset_index().replace({0: "–"})
    return plots.table(table, f"Mean ± standard deviation over {count} seeds." if count > 1 else "")


def parts(rows: Mapping[str, Mapping[str, int]], limit: int, title: str) -> None:
    """Stacked bytes. Bars are cut a little past the limit, and labelled with their whole length."""
    table, end = pd.DataFrame(rows).T.iloc[::-1, ::-1], 1.25 * limit
    axes = table.plot.barh(stacked=True, width=0.7, figsize=(8, 1.3 + 0.35 * len(rows)), xlim=(0, end))
    for row, total in enumerate(table.sum(axis=1)):
        axes.text(1.01 * end, row, f"{'→ ' * int(total > end)}{total:,}", va="center")
    axes.axvline(limit, color="black", linestyle="--", linewidth=1, label="the report's limit")
    axes.get_legend().remove()
    axes.set_xlabel("bytes")
    plt.figlegend(loc="outside lower center", ncols=5, columnspacing=1, handlelength=1.4)
    plt.suptitle(title)


def growth(totals: pd.DataFrame, limit: int, title: str) -> None:
    styles = ["-", "-", "--", "-", "-", "-"]
    axes = totals[1:].plot(loglog=True, style=styles, xlabel="episodes", ylabel="bytes", figsize=(8, 3.6))
    axes.axhline(limit, color="black", linestyle="--", linewidth=1, label="the report's limit")
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    plt.suptitle(title)


def _band(axes: Axes, x: Any, runs: Any, label: str = "") -> None:
    """The mean of `runs` (seeds, x), and their range."""
    [line] = axes.plot(x, np.mean(runs, axis=0), label=label)
    axes.fill_between(x, np.min(runs, axis=0), np.max(runs, axis=0), color=line.get_color(), alpha=0.2, lw=0)


def losses(arms: Mapping[str, np.ndarray], guesses: Mapping[str, np.ndarray], train: int, title: str) -> None:
    figure, panels = plt.subplots(1, 2, sharey=True)
    for axes, (name, part) in zip(
        panels, [("Training", np.s_[:train]), ("Held-out", np.s_[train:])], strict=True
    ):
        for arm, errors in arms.items():
            _band(axes, np.arange(len(errors)), errors[..., part].mean(axis=2).T, arm)
        for (guess, errors), style in zip(guesses.items(), ("--", ":"), strict=True):
            axes.axhline(errors[part].mean(), color="black", linestyle=style, label=f"predict {guess}")
        axes.set(title=f"{name} episodes (mean and range of seeds)", xlabel="epoch")
    panels[0].set(ylabel="mean squared error", ylim=(0, None))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.suptitle(title)


def frontier(scores: pd.DataFrame, peers: Mapping[str, list[dict]], marks: Sequence[int], title: str) -> None:
    """Accuracy against bytes: a line for a method with budgets, and a point for one without."""
    figure, axes = plt.subplots(figsize=(9, 4.6))
    markers = iter("sDpx*")
    for method, rows in scores.groupby("method", sort=False):
        budgets = rows.groupby("budget")
        size, accuracy = budgets.bytes.mean(), budgets.accuracy.agg(["mean", "min", "max"])
        spread = accuracy[["min", "max"]].sub(accuracy["mean"], axis=0).abs().T
        look: dict[str, Any] = {"fmt": ".-"} if len(size) > 1 else {"fmt": next(markers), "color": "black"}
        axes.errorbar(size, accuracy["mean"], spread, label=method, markerfacecolor="none", **look)
    for (name, points), colour in zip(peers.items(), plots.COLOURS[4:], strict=False):
        axes.plot(
            "bytes", "accuracy", "^--", data=pd.DataFrame(points), color=colour, label=name, markersize=4
        )
    for mark in marks:
        axes.axvline(mark, color=plots.GREY, linestyle=":", linewidth=1)
        axes.text(mark, 1.01, f"{mark:,}", ha="center")
    axes.set(
        xscale="log", xlabel="stored bytes", ylabel="test accuracy (mean and range of seeds)", ylim=(-0.02, 1)
    )
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside right center")
    figure.suptitle(title)


def strain(
    ages: pd.DataFrame,
    renamings: pd.DataFrame,
    sureness: Sequence[np.ndarray],
    titles: Sequence[str],
    title: str,
) -> None:
    figure, panels = plt.subplots(1, 3, figsize=(9, 3.2))
    across = "fifth of the labels, in teaching order", "corrections for each new name"
    for axes, runs, xlabel in zip(panels, (ages, renamings), across, strict=False):
        _band(axes, runs.columns, runs.to_numpy())
        axes.set(xlabel=xlabel, ylabel="accuracy (mean and range)", ylim=(0, 1))
    for values, name in zip(sureness, ("in scope", "out of scope"), strict=True):
        panels[2].ecdf(values, label=name)
    panels[2].set(xlabel="confidence", ylabel="share below it (first seed)", xlim=(0, 1))
    panels[2].legend(loc="center", bbox_to_anchor=(0.6, 0.5), handlelength=1)
    for axes, heading in zip(panels, titles, strict=True):
        axes.set_title(heading)
    figure.suptitle(title)

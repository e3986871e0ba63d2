"""Figures and tables of sizes and scores."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from IPython.display import HTML
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from weightbook.memory import reader, trials
from weightbook.workbook import intervals, plots


def summary(rows: pd.DataFrame, *by: str) -> HTML:
    """The mean of each column for each group, with its standard deviation where seeds differ."""

    def cell(values: pd.Series) -> str:
        form = "{:,.0f}" if values.mean() >= 100 or (values == np.rint(values.mean())).all() else "{:.3f}"
        shown = [values.mean(), values.std()] if values.std() > 1e-9 else [values.mean()]
        return " ± ".join(map(form.format, shown))

    groups = rows.groupby(list(by), sort=False)
    count = groups.size().max()
    table = groups.agg(cell).reset_index()
    return plots.table(table, f"Mean ± standard deviation over {count} seeds." if count > 1 else "")


def parts(rows: Mapping[str, Mapping[str, int]], limit: int, title: str) -> None:
    """Stacked bytes. Bars are cut a little past the limit, and labelled with their whole length."""
    table, end = pd.DataFrame(rows).T.iloc[::-1], 1.25 * limit
    axes = table.plot.barh(stacked=True, width=0.7, figsize=(8, 1.3 + 0.35 * len(rows)), xlim=(0, end))
    for row, total in enumerate(table.sum(axis=1)):
        axes.text(1.01 * end, row, f"{'→ ' * int(total > end)}{total:,}", va="center")
    axes.axvline(limit, color="black", linestyle="--", linewidth=1, label="the report's limit")
    axes.get_legend().remove()
    axes.set_xlabel("bytes")
    plt.figlegend(loc="outside lower center", ncols=5, columnspacing=1, handlelength=1.4)
    plt.suptitle(title)


def growth(totals: pd.DataFrame, limit: int, title: str) -> None:
    styles = ["-", "-", "--", "-", "-"]
    axes = totals[1:].plot(loglog=True, style=styles, xlabel="episodes", ylabel="bytes", figsize=(8, 3.6))
    axes.axhline(limit, color="black", linestyle="--", linewidth=1, label="the report's limit")
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    plt.suptitle(title)


def _band(axes: Axes, x: Any, runs: Any, label: str = "") -> None:
    """The mean of `runs` (seeds, x), and their range."""
    [line] = axes.plot(x, np.mean(runs, axis=0), label=label)
    axes.fill_between(x, np.min(runs, axis=0), np.max(runs, axis=0), color=line.get_color(), alpha=0.2, lw=0)


def losses(readings: Mapping[str, Mapping[str, np.ndarray]], title: str) -> None:
    """A panel for each reading. An arm has errors (epochs, seeds); a guess needing no training has one."""
    figure, panels = plt.subplots(1, len(readings), sharey=True, figsize=(9, 3.2))
    for axes, (name, arms) in zip(panels, readings.items(), strict=True):
        for arm, errors in arms.items():
            if np.ndim(errors):
                _band(axes, np.arange(len(errors)), errors.T, arm)
            else:
                axes.axhline(float(errors), color="black", linestyle="--", linewidth=1, label=arm)
        axes.set(title=name.replace(", ", ",\n"), xlabel="epoch")
    panels[0].set(ylabel="training error (mean, range)", ylim=(0, None))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.suptitle(title)


def _accuracy_by_bytes(axes: Axes, xlabel: str, ylabel: str) -> None:
    axes.set(xscale="log", xlabel=xlabel, ylabel=ylabel, ylim=(-0.02, 1.02))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.tick_params("x", which="minor", labelbottom=False)


def by_budget(found: trials.Assessment) -> None:
    """Held-out accuracy at each budget that was tried, with the memory's own marked."""
    if found.right is None:
        return
    shares = [intervals.estimate(marks) for marks in found.rights.values()]
    figure, axes = plt.subplots()
    axes.plot(found.budgets, [share.value for share in shares], ".-", label="a trial memory")
    axes.fill_between(
        found.budgets, *np.transpose([share.interval or () for share in shares]), alpha=0.2, lw=0
    )
    axes.plot(
        found.memory.budget_bytes, found.right.mean(), "o", color=plots.RED, markersize=9, label="BUDGET"
    )
    axes.axvline(found.least, color=plots.GREY, linestyle=":", label="least that keeps every label")
    axes.axhline(
        found.stream.majority_share, color="black", linestyle="--", lw=1, label="the commonest label"
    )
    _accuracy_by_bytes(axes, "budget in bytes", "held-out accuracy (95% interval)")
    figure.legend(loc="outside lower center", ncols=4)
    figure.suptitle(found.headline, parse_math=False)


def votes(explanations: Sequence[reader.Explanation], caption: str) -> HTML:
    """A table, which shows every script, where a figure's font would not."""
    rows = [
        {"label": label, "score": f"{score:.2f}", "votes": " + ".join(f"{w} {v:.2f}" for w, v in own.items())}
        for label, score, own in explanations
    ]
    return plots.table(rows, caption)


def frontier(scores: pd.DataFrame, peers: Mapping[str, list[dict]], marks: Sequence[int], title: str) -> None:
    """Accuracy against bytes: a solid line for each method that ran here, and a dashed one for each peer."""
    figure, axes = plt.subplots(figsize=(9, 4.6))
    for method, rows in scores.groupby("method", sort=False):
        budgets = rows.groupby("budget")
        size, accuracy = budgets.bytes.mean(), budgets.accuracy.agg(["mean", "min", "max"])
        spread = accuracy[["min", "max"]].sub(accuracy["mean"], axis=0).abs().T
        axes.errorbar(size, accuracy["mean"], spread, fmt=".-", label=method)
    for (name, points), marker in zip(peers.items(), cycle("^sxD")):
        axes.plot(
            "bytes", "accuracy", f"{marker}--k", data=pd.DataFrame(points), label=name, lw=0.8, mfc="w", ms=5
        )
    for mark in marks:
        axes.axvline(mark, color=plots.GREY, linestyle=":", linewidth=1)
        axes.text(mark, 1.03, f"{mark:,}", ha="center")
    _accuracy_by_bytes(axes, "stored bytes", "test accuracy (mean and range of seeds)")
    figure.legend(loc="outside right center")
    figure.suptitle(title, parse_math=False)


def retention(rows: pd.DataFrame, panels: Mapping[str, tuple[str, str]], title: str) -> None:
    """`rows` have a learner, a seed, an x and a column for each of `panels`: {column: (title, x label)}."""
    figure, each = plt.subplots(1, len(panels), sharey=True, figsize=(9, 3.6))
    for axes, (column, (heading, xlabel)) in zip(each, panels.items(), strict=True):
        for learner, own in rows.groupby("learner", sort=False):
            runs = own.pivot(index="seed", columns="x", values=column).dropna(axis=1)
            _band(axes, runs.columns, runs.to_numpy(), str(learner))
        axes.set(title=heading, xlabel=xlabel, ylim=(-0.02, 1.02))
        axes.locator_params("x", integer=True)
    each[0].set_ylabel("answered rightly (mean and range)")
    each[0].yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(*each[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    figure.suptitle(title, parse_math=False)


def strain(
    ages: pd.DataFrame,
    renamings: pd.DataFrame,
    sureness: Sequence[np.ndarray],
    titles: Sequence[str],
    title: str,
) -> None:
    figure, panels = plt.subplots(1, 3, figsize=(9, 3.2))
    across = "fifth of the labels, in teaching order", "corrections for each new label"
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

"""The map of notebook 10, as a figure and as a widget."""

import html
from collections.abc import Callable, Sequence
from typing import Any

import ipywidgets as ui
import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, to_hex

from weightbook.plasticity.live import LiveWorld
from weightbook.plasticity.stats import mean_interval
from weightbook.plasticity.when import ORDINARY, Design, Point
from weightbook.plasticity.world import World

Measure = Callable[[Point], np.ndarray]  # one number a seed; NaN for a lost world
COLOURS = mpl.colormaps["PuOr"]
CHANGES = "how often the poison changes"


def column_name(switch: str | int) -> str:
    words = {"birth": "each\nbirth", ORDINARY: "ordinary\nworld"}
    return words.get(switch, switch) if isinstance(switch, str) else f"every\n{switch}"


def _cell(values: np.ndarray, limit: float, form: str) -> tuple[str, str, str]:
    """The text, its colour, and the colour behind it. A star marks a 95% interval that excludes 0."""
    mean, low, high = mean_interval(values)
    if np.isnan(mean):
        return "–", "black", "#DDDDDD"
    text = format(mean, form) + "*" * (low > 0 or high < 0)
    return text, "white" if abs(mean) > 0.55 * limit else "black", to_hex(COLOURS(0.5 + mean / (2 * limit)))


def _cells(design: Design, rule: str) -> dict[tuple[int, int], Point]:
    """Points by (column, row). The ordinary world stands to the left of `never`, in the row of no delay."""
    columns = [ORDINARY, *design.switches]
    return {
        (columns.index(p.switch), design.delays.index(p.delay)): p for p in design.points if p.rule == rule
    }


def heat(axes: Sequence[Axes], design: Design, measure: Measure, label: str, limit: float, form: str) -> None:
    """A map for each rule, coloured within ± `limit`."""
    for ax, rule in zip(axes, design.rules, strict=True):
        for (x, y), point in _cells(design, rule).items():
            text, ink, ground = _cell(measure(point), limit, form)
            edge = "black" if point.switch == ORDINARY else "white"
            ax.add_patch(mpl.patches.Rectangle((x - 0.47, y - 0.47), 0.94, 0.94, fc=ground, ec=edge))
            ax.text(x, y, text, color=ink, ha="center", va="center", size=8)
        ax.set_xticks(range(len(design.switches) + 1), map(column_name, [ORDINARY, *design.switches]), size=8)
        ax.set_yticks(range(len(design.delays)), map(str, design.delays))
        ax.set(xlim=(-0.5, len(design.switches) + 0.5), ylim=(-0.5, len(design.delays) - 0.5))
        ax.set(title=f"{rule} rule", xlabel=f"{CHANGES}, in ticks")
    axes[0].set_ylabel("delay, ticks")
    scale = mpl.cm.ScalarMappable(Normalize(-limit, limit), COLOURS)
    axes[0].figure.colorbar(scale, ax=list(axes), label=label, pad=0.01)


def line(ax: Axes, names: Sequence[Any], values: Sequence[np.ndarray], **style: Any) -> None:
    """Means over seeds with 95% intervals, at evenly spaced `names`. Each line is set a little aside."""
    mean, _, high = np.transpose([mean_interval(seeds) for seeds in values])
    places = np.arange(len(names))
    ax.errorbar(places + 0.06 * len(ax.containers), mean, high - mean, marker="o", ms=4, capsize=2, **style)
    ax.set_xticks(places, map(str, names))


def explorer(design: Design, measure: Measure, first: Point, limit: float) -> ui.VBox:
    """The map as buttons. Choosing one evolves that point's first seed again, and shows the world live."""
    rule = ui.ToggleButtons(options=list(design.rules), value=first.rule)
    caption, view, chosen = ui.HTML(), ui.Box(), [first]
    buttons = {place: ui.Button(layout={"width": "auto"}) for place in _cells(design, first.rule)}

    def show(point: Point) -> None:
        chosen[0] = point
        for place, other in _cells(design, point.rule).items():
            button = buttons[place]
            button.description, _, button.style.button_color = _cell(measure(other), limit, "+.2f")
            button.style.button_color += "80"  # pale enough for dark text
            button.layout.border = "2px solid " + ("black" if other == point else "transparent")
        where = f"poison changes: {column_name(point.switch)}; delay: {point.delay}"
        title = html.escape(
            f"{point.rule} rule; " + ("the ordinary world" if point.switch == ORDINARY else where)
        )
        caption.value = f"<b>{title}.</b> Evolving…"
        world = World(design.config(point), design.seeds[0]).run(design.ticks)
        for old in view.children:
            old.close()
        view.children = [LiveWorld(world)]
        caption.value = f"<b>{title}.</b> Seed {world.seed}, after {world.tick:,} ticks."

    for place, button in buttons.items():
        button.on_click(lambda _, place=place: show(_cells(design, rule.value)[place]))
    rule.observe(lambda _: show(chosen[0]._replace(rule=rule.value)), "value")
    columns = [ORDINARY, *design.switches]
    cells: list[ui.Widget] = []
    for y, delay in reversed(list(enumerate(design.delays))):
        cells += [ui.Label(f"delay {delay}"), *(buttons.get((x, y), ui.Label()) for x in range(len(columns)))]
    cells += [
        ui.Label("changes:"),
        *(ui.HTML(f"<center>{column_name(switch)}</center>") for switch in columns),
    ]
    grid = ui.GridBox(cells, layout={"grid_template_columns": f"70px repeat({len(columns)}, 105px)"})
    show(first)
    return ui.VBox([rule, grid, caption, view])

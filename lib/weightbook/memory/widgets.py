"""Step through a memory's growth, choose its budget, and teach it."""

import html
from collections.abc import Callable, Mapping, Sequence

import ipywidgets as ui

from weightbook.common.errors import WeightbookError
from weightbook.memory.bounded import BoundedMemory
from weightbook.workbook import controls
from weightbook.workbook.plots import COLOURS

Parts = Mapping[str, int]  # bytes by part
WIDE = {"layout": {"width": "640px", "max_width": "98%"}, "style": {"description_width": "70px"}}


def _bars(rows: Mapping[str, Parts], full: int, line: int) -> str:
    """A stacked bar for each row, `full` bytes wide, with a rule at `line` bytes."""
    colours = dict(zip(dict.fromkeys(name for row in rows.values() for name in row), COLOURS, strict=False))

    def box(part: str, width: str) -> str:
        return (
            f'<span style="display:inline-block;height:13px;width:{width};background:{colours[part]}"></span>'
        )

    rule = f'<i style="position:absolute;left:{line / full:.1%};top:0;bottom:0;border-left:2px dashed"></i>'
    lines = [
        f'<tr><td>{html.escape(name)}</td><td style="text-align:right;width:110px">{sum(parts.values()):,} '
        'bytes&nbsp;</td><td style="width:400px;max-width:400px;position:relative;white-space:nowrap;'
        f'overflow:hidden">{"".join(box(part, f"{size / full:.2%}") for part, size in parts.items())}{rule}'
        "</td></tr>"
        for name, parts in rows.items()
    ]
    key = " &nbsp; ".join(f"{box(part, '13px')} {html.escape(part)}" for part in colours)
    return f"<table>{''.join(lines)}</table>{key} &nbsp; ┆ {line:,} bytes"


def _slider(name: str, values: Sequence[int], value: int, draw: Callable[[int], str], live: bool) -> ui.VBox:
    options = [(f"{value:,}", value) for value in values]
    slider = ui.SelectionSlider(
        options=options, value=value, description=name, continuous_update=live, **WIDE
    )
    return controls.page([[slider]], draw)


def watch_bytes(
    history: Mapping[str, Mapping[int, Parts]], examples: Sequence[tuple[str, str]], threshold: int
) -> ui.VBox:
    """Step through `history[condition][episodes]`. Bars are cut at twice the threshold."""

    def draw(episodes: int) -> str:
        latest = "“{}” → {}".format(*examples[episodes - 1]) if episodes else "Nothing has been learnt."
        rows = {name: sizes[episodes] for name, sizes in history.items()}
        return f"<div>{html.escape(latest)}</div>{_bars(rows, 2 * threshold, threshold)}"

    steps = list(next(iter(history.values())))
    return _slider("episodes", steps, steps[0], draw, live=True)


def choose_budget(
    budgets: Sequence[int], first: int, trial: Callable[[int], tuple[BoundedMemory, float]]
) -> ui.VBox:
    """`trial(budget)` gives a trained memory and its accuracy."""

    def draw(budget: int) -> str:
        memory, accuracy = trial(budget)
        status = memory.status()
        held = "with {labels:,} labels and {links:,} links".format(**status)
        bars = _bars({"file": status["parts"]}, round(1.02 * budget), budget)
        return f"<div><b>{accuracy:.1%}</b> right on the test, {held}</div>{bars}"

    return _slider("budget", budgets, first, draw, live=False)


def teach(memory: BoundedMemory, query: str = "") -> ui.VBox:
    """Ask, correct and ask again. The corrections go into `memory` itself."""
    text = ui.Text(query, description="query", **WIDE)
    label = ui.Text(description="it means", placeholder="a label, old or new", **WIDE)
    ask, correct, view = ui.Button(description="Ask"), ui.Button(description="Correct"), ui.HTML()

    def respond(button: ui.Button) -> None:
        try:
            if button is correct:
                memory.correct(text.value, label.value.strip())
            [answer], [confidence] = memory.answers([text.value])
            said = (
                f"<b>{html.escape(answer)}</b>, with confidence {confidence:.2f}" if answer else "no answer"
            )
            said = f"{'Learnt. Now: ' if button is correct else 'Answer: '}{said}"
        except WeightbookError as error:
            said = html.escape(str(error))
        view.value = f"<div>{said}</div>{html.escape(repr(memory)[1:-1])}"

    ask.on_click(respond)
    correct.on_click(respond)
    respond(ask)
    return ui.VBox([ui.HBox([text, ask]), ui.HBox([label, correct]), view])

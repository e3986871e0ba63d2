"""Widgets where there is no kernel: in the pages of `weightbook run`, and in a notebook that is reopened.

Under `weightbook run`, a displayed widget also gives an HTML fragment that needs nothing else, as the type
`MIME`. The command puts it in the page and keeps it out of the notebook, since it may hold published data.
"""

import base64
import gzip
import html
import json
import os
from dataclasses import dataclass, field
from functools import singledispatch
from itertools import product
from pathlib import Path
from typing import Any
from urllib.parse import quote

import anywidget
import ipywidgets as ui
import numpy as np
from IPython import get_ipython
from IPython.display import display

from weightbook.workbook import controls, folders, inputs, transfer
from weightbook.workbook.folders import MIME, WIDGET

MAX_SECONDS, MAX_BYTES = 1, 1_000_000  # of one widget's recording
MIN_STATES, MAX_STATES = 5, 2000
Options = list[tuple[str, Any]]  # a control's labels and values
BOX = """<div class="standalone">{body}<p class="kernel">{note}</p>{script}</div><style>
.standalone, .standalone [data-view] {{ max-width: 100%; overflow-x: auto }}
.standalone [data-view] img {{ max-width: max(100%, 40rem) !important }} /* on a phone it scrolls */
.standalone :is(td, th) {{ padding: 0.1rem 0.4rem; vertical-align: middle }}
.standalone .kernel {{ font-size: 0.875em; opacity: 0.8; margin: 0.4em 0 }}
</style>"""
SCRIPT = '<script type="application/gzip">{data}</script><script>(() => {{\n{code}}})()</script>'
ROW = '<div style="display:flex;flex-wrap:wrap;gap:6px 16px;align-items:center;margin:4px 0">{}</div>'
GRID = '<div style="display:grid;gap:4px;grid-template-columns:{}">{}</div>'
LABEL = '<label style="display:flex;gap:8px;align-items:center;max-width:100%;flex:{grow}">{text}</label>'
# JupyterLab marks the output of a widget whose kernel is gone with this class, and leaves only text in it.
LOST = """<style>
.jp-OutputArea-output.jupyter-widgets:not(:has(*)) { visibility: hidden }
.jp-OutputArea-output.jupyter-widgets:not(:has(*))::before { visibility: visible; display: block; height: 0;
  content: "Run the notebook to use this widget."; font-style: italic }
</style>"""


@dataclass(frozen=True)
class Fragment:
    """HTML that runs by itself, to show in a notebook."""

    markup: str = field(repr=False)

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        kind = MIME if folders.STAGE in os.environ else "text/html"
        return {kind: self.markup, "text/plain": folders.NO_KERNEL}


def enable() -> None:
    """From now on, each widget that this kernel displays carries its fragment."""

    def show(widget: ui.Widget) -> None:
        view = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
        display({WIDGET: view, MIME: fragment(widget), "text/plain": type(widget).__name__}, raw=True)

    if shell := get_ipython():  # ipywidgets 7 and 8 display by different methods, and this precedes both
        shell.display_formatter.ipython_display_formatter.for_type(ui.DOMWidget, show)


def explain_lost_widgets() -> None:
    """Have JupyterLab say what to do, in place of "model not found", when this notebook is reopened."""
    if get_ipython():
        display({"text/html": LOST, "text/plain": ""}, raw=True)


@singledispatch
def fragment(widget: ui.Widget) -> str:
    """What a page shows of a widget. By default, a still of its present state."""
    if not any(map(_is_control, _leaves(widget))):
        return "".join(map(fragment, widget.children)) if isinstance(widget, ui.Box) else _still(widget)
    return _box(_still(widget), "The controls that are greyed out need a kernel, in Jupyter or Colab.")


@fragment.register
def _(chooser: inputs.Chooser) -> str:
    return ""


@fragment.register
def _(downloads: transfer.Downloads) -> str:
    """Links to the files that lie beside the page."""
    folder = Path(os.environ.get(folders.STAGE, "")).resolve()
    beside = (path.resolve() for path in downloads.paths if path.resolve().is_relative_to(folder))
    return transfer.links({path: quote(path.relative_to(folder).as_posix()) for path in beside})


@fragment.register
def module(widget: anywidget.AnyWidget, note: str = "", **data: Any) -> str:
    """The widget's own JavaScript, on a stand-in model that holds its traits and `data`."""
    traits = {name: value for name, value in widget.get_state().items() if not name.startswith("_")}
    code = {"esm": str(widget._esm), "css": str(getattr(widget, "_css", "")), "state": traits | data}
    return _box("<div></div>", note or "Whatever this asks of Python needs a kernel.", code)


@fragment.register
def _(panel: controls.Panel) -> str:
    """Every state of as many controls as the limits allow. The rest are fixed."""
    swept, states, note = _affordable(panel), [], ""
    try:
        states = _sweep(panel, swept)
    except Exception as error:  # a setting that nobody has chosen must not cost the run
        swept, note = {}, f"One of its settings fails, with {error!r}. "
    if any(len(swept.get(control, [None])) != len(_options(control)) for control in panel.controls):
        note += "With a kernel, in Jupyter or Colab, you can choose any setting."
    rows = "".join(_still(row, swept) for row in panel.children[: -len(panel.views) or None])
    labels = [[label for label, _ in swept[control]] for control in panel.controls if control in swept]
    body = f"{rows}<div data-view>{_view(panel)}</div>"
    return _box(body, note, {"labels": labels, "states": states} if swept else None)


def _view(panel: controls.Panel) -> str:
    return "".join(map(_still, panel.views))


def _affordable(panel: controls.Panel) -> dict[ui.Widget, Options]:
    """The controls to sweep, with their options: sliders first, and later controls before earlier ones."""
    size = len(gzip.compress(_view(panel).encode())) * 4 / 3
    room = max(MIN_STATES, int(min(MAX_SECONDS / (panel.seconds + 1e-6), MAX_BYTES / size, MAX_STATES)))
    swept: dict[ui.Widget, Options] = {}
    last_first = panel.controls[::-1]
    for control in sorted(last_first, key=lambda control: not isinstance(control, controls.SLIDERS)):
        options = _options(control)
        if not swept and isinstance(control, controls.SLIDERS) and len(options) > room:
            kept = np.linspace(0, len(options) - 1, room - 1).round()
            options = [option for i, option in enumerate(options) if i in kept or option[1] == control.value]
        if 1 < len(options) <= room:
            swept[control], room = options, room // len(options)
    return swept


def _sweep(panel: controls.Panel, swept: dict[ui.Widget, Options]) -> list[str]:
    """The views' HTML for each combination, the last control moving fastest. The panel ends as it began."""
    start, states = tuple(control.value for control in panel.controls), []
    present = _view(panel)
    ranges = [[value for _, value in swept.get(c, [("", c.value)])] for c in panel.controls]
    try:
        for values in product(*ranges):
            if values != start:
                panel.move(values)
            states.append(present if values == start else _view(panel))
    finally:
        if swept:
            panel.move(start)
    return states


def _options(control: ui.Widget) -> Options:
    """All that a control can be set to, or nothing if that has no end."""
    if hasattr(control, "_options_values") and not isinstance(control.value, tuple | list):
        return list(zip(control._options_labels, control._options_values, strict=True))
    if isinstance(control, ui.IntSlider) and control.max - control.min < 100 * MAX_STATES * control.step:
        values = {*range(control.min, control.max + 1, control.step), control.value}
        return [(str(value), value) for value in sorted(values)]
    return [("no", False), ("yes", True)] if isinstance(control, ui.Checkbox | ui.ToggleButton) else []


def _leaves(widget: ui.Widget) -> list[ui.Widget]:
    return (
        [x for child in widget.children for x in _leaves(child)] if isinstance(widget, ui.Box) else [widget]
    )


def _is_control(widget: ui.Widget) -> bool:
    return widget.has_trait("disabled") and not isinstance(widget, ui.HTML | ui.Label)


def _still(widget: ui.Widget, swept: dict[ui.Widget, Options] | None = None) -> str:
    """A widget as plain HTML. Only the `swept` controls are enabled."""
    if isinstance(widget, ui.Box):
        parts = "".join(_still(child, swept) for child in widget.children)
        if isinstance(widget, ui.GridBox):
            return GRID.format(html.escape(widget.layout.grid_template_columns or "auto"), parts)
        return ROW.format(parts) if isinstance(widget, ui.HBox) else parts
    if isinstance(widget, anywidget.AnyWidget):
        return fragment(widget)
    if isinstance(widget, ui.HTML | ui.Label):
        return f"<div>{widget.value if isinstance(widget, ui.HTML) else html.escape(widget.value)}</div>"
    if not _is_control(widget):
        return "<p>Run the notebook in Jupyter or Colab to use this widget.</p>"
    name = html.escape(widget.description)
    if not widget.has_trait("value"):
        return f"<button disabled>{name}</button>"
    if not swept or widget not in swept:
        value = html.escape(str(getattr(widget, "label", widget.value) or ""))
        return f'<span style="opacity:0.8">{name} <b>{value}</b></span>' if value.strip() else ""
    labels, values = zip(*swept[widget], strict=True)
    at = values.index(widget.value)
    if isinstance(widget, controls.SLIDERS):
        slider = f'<input type="range" max="{len(labels) - 1}" value="{at}" style="flex:1;min-width:0">'
        return LABEL.format(grow="0 1 28em", text=f"{name}{slider}<output>{html.escape(labels[at])}</output>")
    menu = "".join(
        f'<option value="{i}"{" selected" * (i == at)}>{html.escape(label)}</option>'
        for i, label in enumerate(labels)
    )
    select = f'<select aria-label="{name or "choice"}" style="font:inherit;min-width:0">{menu}</select>'
    return LABEL.format(grow="none", text=name + select)


def _box(body: str, note: str, data: dict[str, Any] | None = None) -> str:
    script = ""
    if data:
        packed = base64.b64encode(gzip.compress(json.dumps(data, default=str).encode(), 6, mtime=0)).decode()
        script = SCRIPT.format(data=packed, code=Path(__file__).with_name("standalone.js").read_text("utf-8"))
    return BOX.format(body=body, note=html.escape(note.strip()), script=script)

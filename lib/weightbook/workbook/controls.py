"""What the studies' widgets are built from."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import ipywidgets as ui

SLIDERS = (ui.IntSlider, ui.FloatSlider, ui.FloatLogSlider, ui.SelectionSlider)


def row(widgets: Sequence[ui.Widget]) -> ui.HBox:
    """Controls side by side, or on several lines where the screen is narrow.

    Its sliders report every move: under Colab's widget manager, one that waits for the end of a drag misses
    arrow keys and clicks on its track. The browser sends one move at a time, so slow work does not pile up.
    """
    for widget in widgets:
        if isinstance(widget, SLIDERS):
            widget.continuous_update = True
    return ui.HBox(list(widgets), layout={"flex_flow": "row wrap"})


class Panel(ui.VBox):
    """Rows of controls above `views`. What the views show must follow from the controls' values alone."""

    def __init__(
        self, rows: Sequence[Sequence[ui.ValueWidget]], update: Callable[..., None], *views: ui.Widget
    ) -> None:
        super().__init__([*map(row, rows), *views])
        self.controls, self.views = [control for each in rows for control in each], views
        self._update, self._held = update, False
        for control in self.controls:
            control.observe(self._refresh, "value")
        self._refresh()

    def _refresh(self, _: object = None) -> None:
        if not self._held:
            began = time.process_time()
            self._update(*(control.value for control in self.controls))
            self.seconds = time.process_time() - began  # of the last update

    def move(self, values: Sequence[Any]) -> None:
        """Set every control, and update once."""
        self._held = True
        try:
            for control, value in zip(self.controls, values, strict=True):
                control.value = value
        finally:
            self._held = False
        self._refresh()


def panel(rows: Sequence[Sequence[ui.ValueWidget]], update: Callable[..., None], *views: ui.Widget) -> Panel:
    """Rows of controls above `views`, in one output. `update` gets every control's value when one changes."""
    return Panel(rows, update, *views)


def page(rows: Sequence[Sequence[ui.ValueWidget]], draw: Callable[..., str]) -> Panel:
    """A panel whose one view is the HTML that `draw` makes of the values."""
    view = ui.HTML()
    return panel(rows, lambda *values: setattr(view, "value", draw(*values)), view)

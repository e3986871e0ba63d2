"""What the studies' widgets are built from."""

from collections.abc import Callable, Sequence

import ipywidgets as ui


def panel(
    rows: Sequence[Sequence[ui.ValueWidget]], update: Callable[..., None], *views: ui.Widget
) -> ui.VBox:
    """Rows of controls above `views`, in one output. `update` gets every control's value when one changes."""
    controls = [control for row in rows for control in row]

    def refresh(_: object = None) -> None:
        update(*(control.value for control in controls))

    for control in controls:
        control.observe(refresh, "value")
    refresh()
    return ui.VBox([*map(ui.HBox, rows), *views])


def page(rows: Sequence[Sequence[ui.ValueWidget]], draw: Callable[..., str]) -> ui.VBox:
    """A panel whose one view is the HTML that `draw` makes of the values."""
    view = ui.HTML()
    return panel(rows, lambda *values: setattr(view, "value", draw(*values)), view)

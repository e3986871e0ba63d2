"""A film of growth that plays in the browser."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import anywidget
import numpy as np
import traitlets

from weightbook.nca.figures import to_image
from weightbook.workbook.transfer import data_url


def png_url(colours: np.ndarray) -> str:
    to_image(colours).save(buffer := io.BytesIO(), "PNG", compress_level=1)
    return data_url(buffer.getvalue(), "image/png")


class Player(anywidget.AnyWidget):
    _esm = Path(__file__).with_name("player.js").read_text("utf-8")
    film: Any = traitlets.Dict().tag(sync=True)

    def show(self, panels: Mapping[str, np.ndarray], steps: Sequence[int]) -> None:
        """Each panel is colours (time, rows, columns, 3)."""
        sheet = np.concatenate(np.concatenate(list(panels.values()), axis=2))
        self.film = {"sheet": png_url(sheet), "labels": list(panels), "steps": list(steps)}

"""A film of growth that plays in the browser."""

import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import anywidget
import numpy as np
import traitlets
from PIL import Image

from weightbook.nca.figures import to_bytes
from weightbook.workbook.transfer import data_url


def png_url(pixels: np.ndarray) -> str:
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "PNG", compress_level=1)
    return data_url(buffer.getvalue(), "image/png")


class Player(anywidget.AnyWidget):
    _esm = Path(__file__).with_name("player.js").read_text("utf-8")
    film: Any = traitlets.Dict().tag(sync=True)

    def show(self, panels: Mapping[str, Iterable[np.ndarray]], steps: Sequence[int]) -> None:
        """Each panel is colours (rows, columns, 3) for each step."""
        sheet = np.hstack([np.vstack(list(map(to_bytes, frames))) for frames in panels.values()])
        self.film = {"sheet": png_url(sheet), "labels": list(panels), "steps": list(steps)}

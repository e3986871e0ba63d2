"""Files for the reader's browser. They travel as base64, since Colab can drop binary buffers."""

import base64
import html
from collections.abc import Mapping, Sequence
from pathlib import Path

import ipywidgets as ui


def data_url(content: bytes, kind: str = "application/octet-stream") -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def links(urls: Mapping[Path, str]) -> str:
    return " · ".join(
        f'<a download="{html.escape(path.name)}" href="{url}" style="text-decoration:underline">'
        f"{html.escape(path.name)}</a>"
        for path, url in urls.items()
    )


class Downloads(ui.HTML):
    def __init__(self, paths: Sequence[Path]) -> None:
        super().__init__(links({path: data_url(path.read_bytes()) for path in paths}))
        self.paths = paths


def downloads(*paths: Path) -> Downloads:
    """Links that save these files on the reader's own computer."""
    return Downloads(paths)

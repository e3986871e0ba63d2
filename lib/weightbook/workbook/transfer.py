"""Files for the reader's browser. They travel as base64, since Colab can drop binary buffers."""

import base64
import html
from pathlib import Path

import ipywidgets as ui


def data_url(content: bytes, kind: str = "application/octet-stream") -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def downloads(*paths: Path) -> ui.HTML:
    """Links that save these files on the reader's own computer."""
    links = ((html.escape(path.name), data_url(path.read_bytes())) for path in paths)
    style = "text-decoration:underline"
    return ui.HTML(
        " · ".join(f'<a download="{name}" href="{url}" style="{style}">{name}</a>' for name, url in links)
    )

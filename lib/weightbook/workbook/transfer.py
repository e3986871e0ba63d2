"""Files to and from the reader's browser. They travel as base64, since Colab can drop binary buffers."""

import base64
import html
from pathlib import Path, PureWindowsPath
from typing import Any

import anywidget
import ipywidgets as ui
import traitlets

from weightbook.common import files

MOST_BYTES = 128 * 2**20


def data_url(content: bytes, kind: str = "application/octet-stream") -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def downloads(*paths: Path) -> ui.HTML:
    """Links that save these files on the reader's own computer."""
    links = ((html.escape(path.name), data_url(path.read_bytes())) for path in paths)
    style = "text-decoration:underline"
    return ui.HTML(
        " · ".join(f'<a download="{name}" href="{url}" style="{style}">{name}</a>' for name, url in links)
    )


class Upload(anywidget.AnyWidget):
    """A file chooser. The chosen file is copied into `folder`, and `path` is the copy."""

    _esm = Path(__file__).with_name("upload.js").read_text("utf-8")
    label: Any = traitlets.Unicode().tag(sync=True)
    status: Any = traitlets.Unicode().tag(sync=True)
    most_bytes: Any = traitlets.Int(MOST_BYTES).tag(sync=True)

    def __init__(self, label: str, folder: Path) -> None:
        super().__init__(label=label)
        self.folder, self._parts = folder, bytearray()
        self.path: Path | None = None
        self.on_msg(self._receive)

    def _receive(self, _: object, message: dict[str, Any], buffers: object) -> None:
        self._parts[message["offset"] :] = base64.b64decode(message["part"])
        if len(self._parts) == message["size"]:
            self.path = files.write(self.folder / PureWindowsPath(message["name"]).name, bytes(self._parts))
            self.status = f"{self.path.name} is here. Run the cells below."

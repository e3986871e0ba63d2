"""A reader's own files, given as a path or uploaded. An upload is kept on disk until it is forgotten."""

import base64
import os
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

import anywidget
import ipywidgets as ui
import traitlets

from weightbook.common import files
from weightbook.common.errors import WeightbookError
from weightbook.workbook import folders, settings

MAX_BYTES = 128 * 2**20
CHOICE = ".chosen"  # holds the name of the upload in use; the others stay beside it


def _folder(notebook: str, variables: Mapping[str, Any], parameter: str) -> Path:
    out = settings.Settings.read({name: variables[name] for name in ["OUT"] if name in variables}).OUT
    return Path(out).expanduser() / notebook / folders.UPLOADS / parameter


def _chosen(folder: Path) -> Path | None:
    name = (folder / CHOICE).read_text("utf-8") if (folder / CHOICE).is_file() else ""
    return folder / name if name else None


def uploaded(notebook: str, variables: Mapping[str, Any], parameter: str) -> Path | None:
    """The upload that stands in for an empty parameter. `weightbook run` goes by its command line alone."""
    if variables.get(parameter) or folders.STAGE in os.environ:
        return None
    return _chosen(_folder(notebook, variables, parameter))


class Chooser(anywidget.AnyWidget):
    """Takes a file from the browser, in parts of base64, since Colab can drop binary buffers."""

    _esm = Path(__file__).with_name("chooser.js").read_text("utf-8")
    label: Any = traitlets.Unicode().tag(sync=True)
    status: Any = traitlets.Unicode().tag(sync=True)
    chosen: Any = traitlets.Bool().tag(sync=True)
    max_bytes: Any = traitlets.Int(MAX_BYTES).tag(sync=True)

    def __init__(self, label: str, notebook: str, variables: Mapping[str, Any], parameter: str) -> None:
        super().__init__(label=label)
        self._place, self._parts = (notebook, variables, parameter), bytearray()
        self.on_msg(self._receive)
        self._show()

    def _show(self, advice: str = "") -> None:
        _, variables, parameter = self._place
        path = _chosen(_folder(*self._place))
        self.chosen = bool(path)
        using = f"Using {path.name}." if path else "No file."
        self.status = (
            f"Using {parameter}, {variables[parameter]}." if variables.get(parameter) else using + advice
        )

    def _receive(self, _: object, message: dict[str, Any], buffers: object) -> None:
        try:
            self._take(message)
        except WeightbookError as error:
            self.status = str(error)

    def _take(self, message: dict[str, Any]) -> None:
        _, variables, parameter = self._place
        folder, name = _folder(*self._place), PureWindowsPath(message.get("name", "")).name.lstrip(".")
        if "part" in message:  # without one, it asks to forget
            self._parts[message["offset"] :] = base64.b64decode(message["part"])
            if len(self._parts) < message["size"]:
                return
            if variables.get(parameter):
                raise WeightbookError(
                    f"{name} was not taken, since {parameter} is set. Empty it, and run that cell."
                )
            files.write(folder / name, bytes(self._parts))
            self._parts.clear()
        files.write(folder / CHOICE, name)
        self._show(" Run the cells below.")


def chooser(notebook: str, variables: Mapping[str, Any], **labels: str) -> ui.VBox:
    """A file chooser for each of these parameters. Show it just above the cell with `notebook.start`."""
    settings.mount_drive([variables.get("OUT")])
    return ui.VBox([Chooser(label, notebook, variables, parameter) for parameter, label in labels.items()])

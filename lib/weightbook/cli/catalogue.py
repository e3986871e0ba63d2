"""The notebooks that ship with the package."""

from collections.abc import Sequence
from pathlib import Path

import nbformat

from weightbook.common.errors import WeightbookError
from weightbook.common.files import shipped


def find(prefixes: Sequence[str] = ()) -> list[Path]:
    """The notebooks whose names start with any of `prefixes`, in order; by default, all."""
    everything = sorted(shipped("notebooks").glob("[0-9]*.ipynb"))
    starts = tuple(Path(prefix).name for prefix in prefixes) or ("",)
    for start in starts:
        if not any(path.name.startswith(start) for path in everything):
            names = ", ".join(path.stem for path in everything)
            raise WeightbookError(f"No notebook's name starts with {start!r}. There are {names}.")
    return [path for path in everything if path.name.startswith(starts)]


def read(path: Path) -> nbformat.NotebookNode:
    return nbformat.read(path, as_version=4)


def tagged(notebook: nbformat.NotebookNode, tag: str) -> nbformat.NotebookNode:
    return next(cell for cell in notebook.cells if tag in cell.metadata.get("tags", ()))

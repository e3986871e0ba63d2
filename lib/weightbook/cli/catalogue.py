"""Finding and reading notebooks: those that ship with the package, and a reader's own."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import nbformat

from weightbook.common import files
from weightbook.common.errors import WeightbookError
from weightbook.common.files import shipped
from weightbook.workbook.settings import Settings, assigned

MAX_BYTES = 256 * 2**20


def find(names: Sequence[str] = ()) -> list[Path]:
    """The shipped notebooks whose names start with any of `names`, in order, and then any given by path."""
    everything = sorted(shipped("notebooks").glob("[0-9]*.ipynb"))
    paths = {name: Path(name).expanduser() for name in names}
    given = {name: path for name, path in paths.items() if path.suffix.lower() == ".ipynb" and path.is_file()}
    starts = tuple(name for name in names if name not in given) if names else ("",)
    for start in starts:
        if not any(path.name.startswith(start) for path in everything):
            there = ", ".join(path.stem for path in everything)
            raise WeightbookError(
                f"There is no such file, and no notebook's name starts with {start!r}: {there}."
            )
    return [*(path for path in everything if path.name.startswith(starts)), *given.values()]


def is_shipped(path: Path) -> bool:
    return path.resolve().parent == shipped("notebooks").resolve()


def read(path: Path) -> nbformat.NotebookNode:
    try:
        return nbformat.reads(files.read(path, MAX_BYTES).decode("utf-8-sig"), as_version=4)
    except WeightbookError:
        raise
    except (ValueError, TypeError, AttributeError, nbformat.ValidationError):
        raise WeightbookError(f"{path} is not a Jupyter notebook.") from None


def tagged(notebook: nbformat.NotebookNode, tag: str) -> Any:
    return next((cell for cell in notebook.cells if tag in cell.metadata.get("tags", ())), None)


def parameters(notebook: nbformat.NotebookNode) -> Any:
    """The cell with that tag, or else the first that sets a usual parameter. Colab cannot tag a cell."""
    code = (cell for cell in notebook.cells if cell.cell_type == "code")
    return tagged(notebook, "parameters") or next(
        (c for c in code if set(assigned(c.source)) & set(Settings.model_fields)), None
    )
